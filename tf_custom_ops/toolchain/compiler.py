"""Finding the C++ compiler."""

from __future__ import annotations

import os
import shlex
import shutil
from dataclasses import dataclass

from ..errors import BuildError
from ..files import digest_values
from .programs import ask

DEFAULT_COMPILERS = ("g++", "clang++", "c++")
# By a mark in the output of --version. BUILD_NOTES.md gives the reasons.
_OWN_FLAGS = {
    "clang version": ["-Qunused-arguments"],
    "Free Software Foundation": ["-fno-gnu-unique", "--param=ggc-min-heapsize=600000"],
}
# The cache touches the header's date whenever it is used.
_CLANG_PRECOMPILE_FLAGS = ["-Xclang", "-fno-pch-timestamp", "-fpch-instantiate-templates"]


@dataclass(frozen=True)
class Compiler:
    command: list[str]
    own_flags: list[str]  # For this family of compilers only.
    is_clang: bool
    version: str  # The first line of its --version.
    fingerprint: str

    @property
    def precompile_flags(self) -> list[str]:
        return _CLANG_PRECOMPILE_FLAGS if self.is_clang else []


def split_flags(text: str, origin: str) -> list[str]:
    """Splits at spaces and honours quotes, but expands nothing."""
    try:
        return shlex.split(text)
    except ValueError as error:
        raise BuildError(f"Cannot read {origin}={text!r}: {error}") from None


def environment_flags(variable: str) -> list[str]:
    return split_flags(os.environ.get(variable, ""), variable)


def find_compiler() -> Compiler:
    command = _find_command()
    try:
        # Asked every time: behind ccache or a script, no file shows that the compiler changed.
        version = ask([*command, "--version"], environment={**os.environ, "LC_ALL": "C"})
    except OSError as error:
        raise BuildError(f"Cannot run the C++ compiler {shlex.join(command)}: {error}") from None
    if version.returncode != 0:
        raise BuildError(
            f"{shlex.join(command)} is no working C++ compiler: --version ended with status "
            f"{version.returncode}\n{version.stderr}".strip()
        )
    program = os.stat(command[0])
    return Compiler(
        command=command,
        own_flags=next((f for mark, f in _OWN_FLAGS.items() if mark in version.stdout), []),
        is_clang="clang version" in version.stdout,
        version=version.stdout.partition("\n")[0],
        fingerprint=digest_values(command, version.stdout, program.st_size, int(program.st_mtime)),
    )


def _find_command() -> list[str]:
    chosen = os.environ.get("CXX", "").strip()
    if not chosen:
        for name in DEFAULT_COMPILERS:
            if program := shutil.which(name):
                return [program]
        raise BuildError(
            f"No C++ compiler found: none of {', '.join(DEFAULT_COMPILERS)} is on PATH. "
            "Install one (on Debian and Ubuntu: apt install g++), or set CXX."
        )
    # CXX is either one path, spaces and all, or a command such as "ccache g++".
    name, *arguments = [chosen] if shutil.which(chosen) else environment_flags("CXX")
    if program := shutil.which(name):
        return [os.path.abspath(program), *arguments]
    raise BuildError(f"C++ compiler not found: CXX is {chosen!r}, and {name!r} is no program")
