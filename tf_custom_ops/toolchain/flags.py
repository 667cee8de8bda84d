"""The flags that every op needs, and the flags that no op may have. See BUILD_NOTES.md."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Sequence

from ..base.errors import BuildError
from .installation import CC_LIBRARY, FRAMEWORK_LIBRARY, Installation
from .package import HEADERS

_ABI_BREAKERS = {
    r"-stdlib=libc\+\+": "TensorFlow uses libstdc++",
    r"-D_GLIBCXX_DEBUG(=.*)?": "it changes the layout of standard containers",
    r"-UNDEBUG": "TensorFlow was built with NDEBUG, and its inline code must match",
    r"-fno-rtti": "TensorFlow tells resource and variant types apart by their RTTI names",
    r"-fshort-enums|-fpack-struct(=.*)?": "it changes the layout of TensorFlow's classes",
    r"-m32|-mx32": "TensorFlow is a 64-bit library",
}
_OPTIMIZATION = (
    "-O2",
    "-falign-functions=64",
    "-ffp-contract=off",
    "-fno-tree-slp-vectorize",
    "-fno-semantic-interposition",
)
# Only the builder adds these, because it also checks what g++ has made of the loops.
FOR_PLAIN_LOOPS = ("-O3", "-DTFOPS_WIDEST")
# The package's own code has its vector loops written out, and its users wait for it to compile.
# Its tests compare the bits on each instruction set, so it can use flags that authors' code cannot.
FOR_OWN_CODE = (
    "-O2",
    "-UTFOPS_WIDEST",
    "-ftree-slp-vectorize",
    "-fno-trapping-math",
    "--param=max-inline-insns-single=70",
    "--param=max-inline-insns-auto=15",
)
_STANDARD = re.compile(r"--?std=(?:c|gnu)\+\+(\w\w)")
_DRAFT_NAMES = {"0x": "11", "1y": "14", "1z": "17", "2a": "20", "2b": "23", "2c": "26"}


def compile_flags(tensorflow: Installation) -> list[str]:
    # As system headers, TensorFlow's own warnings stay out of the user's output.
    includes = [f"-isystem{flag[2:]}" for flag in tensorflow.compile_flags if flag.startswith("-I")]
    return [*includes, f"-I{HEADERS}", *tensorflow.abi_flags, "-DNDEBUG", "-fPIC", *_OPTIMIZATION]


def link_flags(tensorflow: Installation) -> list[str]:
    return [
        "-Wl,-Bsymbolic-functions",
        "-Wl,--push-state,--no-as-needed",
        *tensorflow.link_flags,
        "-Wl,--pop-state",
        f"-Wl,--defsym={tensorflow.stamp}=1",
    ]


def c_api_flags(tensorflow: Installation) -> tuple[list[str], list[str]]:
    """Returns the compiler's and the linker's flags for a program that uses TensorFlow's C API."""
    folder = tensorflow.library_dir
    # -Wl would split a path at its commas.
    search = [f"-L{folder}", "-Xlinker", "-rpath", "-Xlinker", folder]
    return [f"-isystem{tensorflow.include_dir}"], [
        *search,
        f"-l:{CC_LIBRARY}",
        f"-l:{FRAMEWORK_LIBRARY}",
    ]


def option_values(flags: Sequence[str], *options: str) -> Iterator[tuple[str, str]]:
    """Yields (option, value) for each use of `options`, written as `-Ivalue` or `-I value`."""
    remaining = iter(flags)
    for flag in remaining:
        for option in options:
            if flag.startswith(option):
                yield option, flag[len(option) :] or next(remaining, "")
                break


def check_user_flags(flags: Sequence[str], origin: str, tensorflow: Installation) -> None:
    """Refuses flags that would compile, and then fail to load or corrupt memory."""
    macros = [option + value for option, value in option_values(flags, "-D", "-U")]
    for flag in [*macros, *flags]:
        if reason := _contradiction(flag, origin, tensorflow):
            raise BuildError(
                f"{flag} (from {origin}) contradicts TensorFlow {tensorflow.version}: {reason}. "
                "Remove the flag."
            )


def _contradiction(flag: str, origin: str, tensorflow: Installation) -> str | None:
    for pattern, reason in _ABI_BREAKERS.items():
        if re.fullmatch(pattern, flag):
            return reason
    for required in tensorflow.abi_flags:
        if required.startswith("-D"):
            name = required[2:].partition("=")[0]
            spelled_out = flag if "=" in flag else f"{flag}=1"
            if re.match(rf"-[DU]{name}=", spelled_out) and spelled_out != required:
                return f"its ABI requires {required}"
        elif (needed := _standard_year(required)) and (chosen := _standard_year(flag)):
            if chosen < needed:
                return f"its headers need the C++ standard {required}"
            if chosen > needed:
                warnings.warn(
                    f"{flag} (from {origin}) is newer than TensorFlow's {required}; "
                    "its headers may then declare symbols that it does not export",
                    stacklevel=2,
                )
    return None


def standard_year(flags: Sequence[str]) -> int:
    """Returns the year of the C++ standard that these flags choose."""
    return next(filter(None, map(_standard_year, reversed(flags))), 2017)


def _standard_year(flag: str) -> int | None:
    match = _STANDARD.fullmatch("-std=c++98" if flag == "-ansi" else flag)
    year = _DRAFT_NAMES.get(match[1], match[1]) if match else ""
    return int(year) + (1900 if year == "98" else 2000) if year.isdigit() else None
