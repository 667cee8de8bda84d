"""Whether a build compiles its CUDA files, and how."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..base.errors import BuildError
from ..base.files import digest_values
from ..toolchain import architecture_names, architectures
from ..toolchain.cuda import NOT_FOUND, Toolkit, find_toolkit
from ..toolchain.flags import standard_year

_USUAL_FLAGS = ["--expt-relaxed-constexpr", "--extended-lambda", "-Wno-deprecated-gpu-targets"]
_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")  # nvcc reads these itself.
_NAMES_ARCHITECTURES = re.compile(r"-(arch|gencode|-gpu-architecture|-generate-code)\b")
_NEEDS_DEVICE_LINK = re.compile(r"-(dc|-device-c|(rdc|-relocatable-device-code)(=true)?)")
_FOR_A_SHELL = re.compile(r"[^\w +=,.:/@%^\[\]-]")


@dataclass(frozen=True)
class CudaPlan:
    toolkit: Toolkit
    flags: list[str]  # These are nvcc's own. All others go straight to the host's compiler.
    is_optional: bool  # Whether to build for the CPU alone if the CUDA files do not build.

    @property
    def key(self) -> str:
        variables = [os.environ.get(name) for name in _VARIABLES]
        return digest_values(self.toolkit.fingerprint, self.flags, variables)

    def command(self, host_flags: Sequence[str]) -> list[str]:
        """nvcc gets the same C++ standard as the host's compiler, unless it has its own."""
        standard = f"-std=c++{standard_year(host_flags) % 100}"
        has_own = any(flag.lstrip("-").startswith("std") for flag in self.flags)
        return [self.toolkit.nvcc, *[standard] * (not has_own), *self.flags]


def plan_cuda(options: Mapping[str, Any], is_optional: bool) -> CudaPlan | str:
    """Returns how to compile the CUDA files, or else why they are left out."""
    if (wanted := options.get("cuda")) is False:
        return "cuda=False was given"
    own_flags = _checked(options.get("nvcc_flags", []))
    names = options.get("cuda_archs") or architecture_names.parse(
        os.environ.get("TFOPS_CUDA_ARCHS", ""), "TFOPS_CUDA_ARCHS"
    )
    try:
        toolkit = find_toolkit()
        if toolkit is None:
            if wanted:
                raise BuildError(f"cuda=True was given, but {NOT_FOUND}.")
            return NOT_FOUND
        has_own = any(map(_NAMES_ARCHITECTURES.match, own_flags)) and not options.get("cuda_archs")
        gencode = [] if has_own else architectures.gencode_flags(names, toolkit)
    except BuildError as error:
        if is_optional and not names:
            return str(error).splitlines()[0].rstrip(".")
        raise
    debug = ["-lineinfo"] if options.get("debug") else []
    return CudaPlan(toolkit, [*_USUAL_FLAGS, *gencode, *debug, *own_flags], is_optional)


def _checked(flags: list[str]) -> list[str]:
    for flag in flags:
        if special := _FOR_A_SHELL.search(flag):
            raise BuildError(
                f"nvcc_flags has {flag!r}, and nvcc would hand its {special[0]!r} to a shell. Use "
                "defines, include_dirs or cflags, which reach CUDA files as they are."
            )
        if _NEEDS_DEVICE_LINK.fullmatch(flag):
            raise BuildError(
                f"nvcc_flags has {flag}, but device code is not linked across files. Put the "
                "__device__ functions that they share in a header."
            )
    return flags
