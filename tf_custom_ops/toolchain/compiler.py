"""Finding the C++ compiler."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from dataclasses import dataclass, replace

from ..base.errors import BuildError
from ..base.files import digest_file, digest_values
from . import response_files
from .programs import ask

DEFAULT_COMPILERS = ("g++", "clang++", "c++")
# The keys are texts in the output of --version. BUILD_NOTES.md gives the reasons for the flags.
_OWN_FLAGS = {
    "clang version": ["-Qunused-arguments"],
    "Free Software Foundation": [
        "-fno-gnu-unique",
        "--param=ggc-min-heapsize=600000",
        "--param=max-inline-insns-single=1000",
        "--param=max-inline-insns-auto=500",
    ],
}
_COMPILER_NAME = re.compile(r"\+\+|gcc|clang|icpx")
_MOST_SCRIPT_BYTES = 64 << 10
# clang must ignore the header's date, which the cache changes on each use.
_CLANG_PRECOMPILE_FLAGS = ["-Xclang", "-fno-pch-timestamp", "-fpch-instantiate-templates"]


@dataclass(frozen=True)
class Compiler:
    command: list[str]
    own_flags: list[str]  # These suit only this family of compilers.
    is_clang: bool
    is_gcc: bool
    version: str  # The first line of its --version.
    fingerprint: str

    @property
    def arguments(self) -> list[str]:
        """The flags in `CXX`. Words before the compiler's name are a launcher's, such as ccache."""
        names = [os.path.basename(word) for word in self.command]
        start = next((i for i, name in enumerate(names) if _COMPILER_NAME.search(name)), 0)
        flags = (i for i, word in enumerate(self.command) if i > start and word.startswith("-"))
        return self.command[next(flags, len(self.command)) :]

    def with_arguments(self, arguments: list[str]) -> Compiler:
        program = self.command[: len(self.command) - len(self.arguments)]
        return replace(self, command=[*program, *arguments])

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
    return response_files.expand(split_flags(os.environ.get(variable, ""), variable))


def find_compiler(chosen: str | None = None, origin: str = "CXX") -> Compiler:
    """`chosen` is a command to use in place of `CXX`, and `origin` is what errors call it."""
    command = _default_command() if chosen is None else _command_of(chosen, origin)
    try:
        # This runs every time, since no file shows a change of compiler behind ccache or a script.
        version = ask([*command, "--version"], environment={**os.environ, "LC_ALL": "C"})
    except OSError as error:
        raise BuildError(f"Cannot run the C++ compiler {shlex.join(command)}: {error}") from None
    if version.returncode != 0:
        raise BuildError(
            f"{shlex.join(command)} is no working C++ compiler: --version ended with status "
            f"{version.returncode}\n{version.stderr}".strip()
        )
    return Compiler(
        command=command,
        own_flags=next((f for mark, f in _OWN_FLAGS.items() if mark in version.stdout), []),
        is_clang="clang version" in version.stdout,
        is_gcc="Free Software Foundation" in version.stdout,
        version=version.stdout.partition("\n")[0],
        fingerprint=digest_values(
            version.stdout, *filter(None, map(_identity_of_program, command))
        ),
    )


def _identity_of_program(word: str) -> object:
    """A wrapper script can add flags, so its text counts. A compiler is too large to hash."""
    path = shutil.which(word) or word
    if not os.path.isfile(path):
        return None
    status = os.stat(path)
    is_script = status.st_size <= _MOST_SCRIPT_BYTES
    return digest_file(path) if is_script else [status.st_size, int(status.st_mtime)]


def target_machine(compiler: Compiler) -> str:
    """The architecture that the compiler builds for, such as aarch64."""
    return ask([*compiler.command, "-dumpmachine"]).stdout.strip().partition("-")[0]


def _default_command() -> list[str]:
    chosen = os.environ.get("CXX", "").strip()
    if not chosen:
        for name in DEFAULT_COMPILERS:
            if program := shutil.which(name):
                return [program]
        raise BuildError(
            f"No C++ compiler found: none of {', '.join(DEFAULT_COMPILERS)} is on PATH. "
            "Install one (on Debian and Ubuntu: apt install g++), or set CXX."
        )
    return _command_of(chosen, "CXX")


def _command_of(chosen: str, origin: str) -> list[str]:
    # It is either one path, spaces and all, or a command such as "ccache g++".
    words = [chosen] if shutil.which(chosen) else response_files.expand(split_flags(chosen, origin))
    name, *arguments = words or [""]
    if program := shutil.which(name):
        return [os.path.abspath(program), *arguments]
    raise BuildError(f"C++ compiler not found: {origin} is {chosen!r}, and {name!r} is no program")
