"""Whether a build compiles its CUDA files, and how."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..base.errors import BuildError
from ..base.files import digest_values
from ..toolchain import architectures
from ..toolchain.cuda import NOT_FOUND, Toolkit, find_toolkit
from .options import Options, as_flags, switch, wants_fixes
from .sources import is_cuda

_USUAL_FLAGS = ["--expt-relaxed-constexpr", "--extended-lambda", "-Wno-deprecated-gpu-targets"]
_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")  # nvcc reads these itself.
_NAMES_ARCHITECTURES = re.compile(r"-(arch|gencode|-gpu-architecture|-generate-code)\b")
_NEEDS_DEVICE_LINK = re.compile(r"-(dc|-device-c|(rdc|-relocatable-device-code)(=true)?)")
_FOR_A_SHELL = re.compile(r"[^\w +=,.:/@%^\[\]-]")


@dataclass(frozen=True)
class CudaPlan:
    toolkit: Toolkit
    flags: list[str]  # nvcc's own. The rest go straight to the host's compiler.
    is_optional: bool  # Whether the CPU kernels will do, should the CUDA files not build.

    @property
    def key(self) -> str:
        variables = [os.environ.get(name) for name in _VARIABLES]
        return digest_values(self.toolkit.fingerprint, self.flags, variables)


def plan_cuda(sources: Sequence[Path], folders: Sequence[Path], options: Options) -> CudaPlan | str:
    """Or else why the CUDA files among `sources` are left out."""
    wanted, files = switch(options, "cuda"), list(filter(is_cuda, sources))
    if wanted is False:
        return "cuda=False was given"
    names, own_flags = _architectures(options), _own_flags(options)
    # An inherited folder is worth having for its CPU kernels. A new file's error is today's typo.
    is_optional = (wanted is None and wants_fixes(options)) and all(
        any(map(file.is_relative_to, folders)) and b"tfops/" not in file.read_bytes()
        for file in files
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


def _architectures(options: Options) -> list[str]:
    if given := options.get("cuda_archs"):
        return architectures.parse(given, "cuda_archs")
    return architectures.parse(os.environ.get("TFOPS_CUDA_ARCHS", ""), "TFOPS_CUDA_ARCHS")


def _own_flags(options: Options) -> list[str]:
    flags = as_flags(options.get("nvcc_flags"), "nvcc_flags")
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
