"""The doctor's checks of CUDA. They only warn, because CPU kernels do not need CUDA."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator

from ...base.errors import Error
from ...base.files import digest_file
from ...builder.recipe import Recipe
from ...inspection import inspect_library
from ...loading.building import build_recipe
from ...toolchain import architectures, cuda
from ...toolchain.driver import Driver, find_driver
from ...toolchain.installation import Installation
from ...toolchain.package import TINY_KERNEL
from .findings import Finding

_USUAL_HOME = "/usr/local/cuda"


def examine_cuda(tensorflow: Installation) -> Iterator[Finding]:
    toolkit, driver = None, find_driver()
    try:
        toolkit = cuda.find_toolkit()
    except Error as error:
        yield Finding("CUDA", "warning", str(error), "Set CUDA_HOME to a complete toolkit.")
    else:
        yield _toolkit(tensorflow, toolkit, driver)
    yield _driver(tensorflow, toolkit, driver)
    if toolkit:
        yield _architectures(tensorflow, toolkit)


def _toolkit(
    tensorflow: Installation, toolkit: cuda.Toolkit | None, driver: Driver | None
) -> Finding:
    wanted = cuda.tensorflows_version(tensorflow)
    built = f"TensorFlow was built with CUDA {wanted}" if wanted else "TensorFlow is for CPUs only"
    if toolkit is None:
        message = f"{built}; {cuda.NOT_FOUND}. CPU kernels do not need it."
        if shutil.which(f"{_USUAL_HOME}/bin/nvcc"):
            return Finding("CUDA", "warning", message, f"Set CUDA_HOME to {_USUAL_HOME}.")
        if driver and driver.gpus:
            return Finding("CUDA", "warning", message, "Install CUDA, and set CUDA_HOME to it.")
        return Finding("CUDA", "ok", message)

    message = f"{built}; {toolkit.nvcc} is {toolkit.version}."
    home = os.environ.get("CUDA_HOME")
    if home and not shutil.which(f"{home}/bin/nvcc"):
        message += f" CUDA_HOME is {home}, which has no bin/nvcc."
        return Finding("CUDA", "warning", message, "Correct or unset CUDA_HOME.")
    if wanted and (mismatch := cuda.helper_mismatch(tensorflow, toolkit)):
        message += " Plain CUDA files build, but those with gpu_kernel_helper.h are refused."
        return Finding("CUDA", "warning", message, mismatch[1])
    return Finding("CUDA", "ok", message)


def _driver(
    tensorflow: Installation, toolkit: cuda.Toolkit | None, driver: Driver | None
) -> Finding:
    name = "GPU driver"
    if driver is None:
        return Finding(name, "ok", "none, so GPU kernels cannot run here")
    if driver.failure:
        fix = "Check nvidia-smi. A driver that was updated needs a reboot."
        return Finding(name, "warning", f"It does not work: {driver.failure}.", fix)
    message = (
        f"for CUDA up to {driver.version}, with {', '.join(map(str, driver.gpus)) or 'no GPU'}"
    )
    wanted = cuda.tensorflows_version(tensorflow)
    if driver.gpus and not wanted:
        fix = "Install tensorflow[and-cuda] in its place."
        return Finding(name, "warning", f"{message}. This TensorFlow cannot use a GPU.", fix)
    for user, version in [("TensorFlow", wanted), ("nvcc", toolkit and toolkit.version)]:
        if version and version.major > driver.version.major:
            other = f", or set CUDA_HOME to CUDA {driver.version.major}" * (user == "nvcc")
            message += f". That is too old for {user}'s CUDA {version}."
            return Finding(name, "warning", message, f"Update the driver{other}.")
    return Finding(name, "ok", message)


def _architectures(tensorflow: Installation, toolkit: cuda.Toolkit) -> Finding:
    """Builds a tiny kernel as a user's would be built, and compares its code with the GPUs."""
    name = "GPU code"
    try:
        library = build_recipe(Recipe([TINY_KERNEL], {"cuda": True})).checked().path
        found = inspect_library(library, digest_file(library), tensorflow)
    except Error as error:
        fix = "Check CUDA_HOME and TFOPS_CUDA_ARCHS, and that CXX is a compiler that nvcc supports."
        return Finding(name, "warning", f"A tiny kernel does not build: {error}", fix)
    if misfit := found.gpu_misfit():
        message = f"A tiny kernel {misfit.message} {architectures.describe_range(toolkit)}."
        fix = "Unset TFOPS_CUDA_ARCHS, and use a toolkit that knows the GPU and suits the driver."
        return Finding(name, "warning", message, fix)
    return Finding(name, "ok", f"a tiny kernel builds, to {', '.join(found.gpu_codes)}")
