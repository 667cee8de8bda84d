"""The flags that a build takes from the environment, and those that travel with its sources."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from .compiler import environment_flags

# These say where this machine's tools are. They decide nothing about what the code means.
_LOCATES_TOOLS = re.compile(
    r"(-B|--sysroot|-isysroot|--gcc-toolchain|--gcc-install-dir|--target|-target|-fuse-ld"
    r"|--ld-path|-f(file|debug|macro)-prefix-map)(=?.*)"
)
_DECIDES_CUDA_CODE = re.compile(r"-[DU].+|--?(use_fast_math|(fmad|ftz|prec-div|prec-sqrt)=.*)")


def separate_tool_locations(flags: Sequence[str]) -> tuple[list[str], list[str]]:
    """Returns the flags that locate this machine's tools, and the rest."""
    locations: list[str] = []
    rest: list[str] = []
    remaining = iter(flags)
    for flag in remaining:
        if match := _LOCATES_TOOLS.fullmatch(flag):
            locations += [flag] if match[3] else [flag, next(remaining, "")]
        else:
            rest.append(flag)
    return locations, rest


def include_path_flags() -> list[str]:
    """Returns `CPATH` and `CPLUS_INCLUDE_PATH` as flags, which must follow all others."""
    return [
        f"{option}{folder or '.'}"
        for variable, option in (("CPATH", "-I"), ("CPLUS_INCLUDE_PATH", "-isystem"))
        if os.environ.get(variable)
        for folder in os.environ[variable].split(os.pathsep)
    ]


def deciding_nvcc_flags(variable: str) -> list[str]:
    return list(filter(_DECIDES_CUDA_CODE.fullmatch, environment_flags(variable)))
