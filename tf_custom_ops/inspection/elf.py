"""Checks on a library that need only its bytes."""

from __future__ import annotations

import re
import sys
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from ..errors import LoadError
from ..toolchain.installation import STAMP_PREFIX, Installation


def check_file(path: Path, tensorflow: Installation) -> None:
    """Raises LoadError unless `path` is a whole shared library that may fit `tensorflow`."""
    try:
        with open(path, "rb") as file, open(sys.executable, "rb") as python:
            library = ELFFile(file)
            built_for, running_on = library.get_machine_arch(), ELFFile(python).get_machine_arch()
            if library["e_type"] != "ET_DYN":
                raise LoadError(f"{path} is not a shared library; link it with -shared")
            if built_for != running_on:
                raise LoadError(f"{path} was built for {built_for}, and this is {running_on}")
            # dlopen would map the missing part, and touching that is a bus error.
            ends = [part["p_offset"] + part["p_filesz"] for part in library.iter_segments()]
            if max(ends, default=0) > path.stat().st_size:
                raise ELFError("it ends before its last segment")
            stamp = _read_stamp(library)
    except (ELFError, ValueError, OverflowError) as error:
        raise LoadError(f"{path} is not a shared library, or is truncated: {error}") from None

    if stamp and stamp != tensorflow.stamp:
        raise LoadError(
            f"{path} was built for TensorFlow {_describe(stamp)}, and this is TensorFlow "
            f"{_describe(tensorflow.stamp)}. A library fits one TensorFlow only: rebuild it."
        )


def calls_tensorflow(path: Path) -> bool:
    try:
        with open(path, "rb") as file:
            return bool(re.search(rb"N10tensorflow|TF_RegisterOp", _symbol_names(ELFFile(file))))
    except (ELFError, ValueError, OverflowError):
        return False


def _symbol_names(library: ELFFile) -> bytes:
    section = library.get_section_by_name(".dynstr")
    return bytes(section.data()) if section else b""


def _read_stamp(library: ELFFile) -> str | None:
    for name in _symbol_names(library).split(b"\0"):
        if name.startswith(STAMP_PREFIX.encode()):
            return str(name.decode(errors="replace"))
    return None


def _describe(stamp: str) -> str:
    version, _, build = stamp.removeprefix(STAMP_PREFIX).rpartition("_")
    return f"{version} (build {build})"
