"""Which GPUs to compile for, and whether compiled code runs on one.

Machine code, such as sm_80, runs on later GPUs of its own generation, 8.x. PTX, such as
compute_80, runs on every later GPU, if the driver is new enough to compile it.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..base.errors import BuildError
from .architecture_names import ALL, number_of
from .cuda import Toolkit, Version
from .driver import Driver, Gpu, find_gpus

_OLDEST = 60  # Older GPUs have no atomicAdd for double.


def gencode_flags(names: Sequence[str], toolkit: Toolkit) -> list[str]:
    gpus = [] if names else find_gpus()
    if list(names) == [ALL] or not (names or gpus):
        return [_for_every_generation(toolkit)]
    for name in names:
        if number_of(name) not in toolkit.architectures:
            raise BuildError(f"{describe_range(toolkit)}, and not for sm_{name}.")
    chosen = list(names) or [*map(str, sorted({_nearest(gpu, toolkit) for gpu in gpus}))]
    flags = [f"-gencode=arch=compute_{name},code=sm_{name}" for name in chosen]
    newest = number_of(chosen[-1])
    return [*flags, f"-gencode=arch=compute_{newest},code=compute_{newest}"]


def describe_range(toolkit: Toolkit) -> str:
    known = ", ".join(map(str, toolkit.architectures))
    return f"nvcc {toolkit.version} compiles for the architectures {known}"


def _for_every_generation(toolkit: Toolkit) -> str:
    """Compiles them all from one PTX, since the slow part of nvcc runs once for each PTX."""
    usable = [number for number in toolkit.architectures if number >= _OLDEST]
    firsts = sorted({number // 10: number for number in reversed(usable)}.values())
    codes = ",".join([*(f"sm_{number}" for number in firsts), f"compute_{firsts[0]}"])
    return f"-gencode=arch=compute_{firsts[0]},code=[{codes}]"


def _nearest(gpu: Gpu, toolkit: Toolkit) -> int:
    if earlier := [number for number in toolkit.architectures if number <= gpu.architecture]:
        return earlier[-1]
    raise BuildError(
        f"{describe_range(toolkit)}, and {gpu} is older. Set CUDA_HOME to an earlier toolkit, "
        "or name other GPUs with cuda_archs."
    )


def misfit(codes: Collection[str], built_with: Version | None, driver: Driver) -> str | None:
    """Returns why a library with these codes cannot run. It completes "The library ..."."""
    if built_with and built_with.major > driver.version.major:
        return f"was built with CUDA {built_with}, and the driver stops at CUDA {driver.version}"
    for gpu in driver.gpus:
        fitting = [code for code in codes if _runs_on(code, gpu)]
        if not fitting:
            return f"has code for {', '.join(codes)}, none of which runs on {gpu}"
        has_only_ptx = all(code.startswith("compute_") for code in fitting)
        if has_only_ptx and built_with and built_with > driver.version:
            return (
                f"has only PTX of CUDA {built_with} for {gpu}, which a driver for CUDA "
                f"{driver.version} cannot compile"
            )
    return None


def _runs_on(code: str, gpu: Gpu) -> bool:
    kind, _, name = code.partition("_")
    if name.endswith("a"):
        return number_of(name) == gpu.architecture
    is_same_generation = number_of(name) // 10 == gpu.architecture // 10
    return number_of(name) <= gpu.architecture and (kind == "compute" or is_same_generation)
