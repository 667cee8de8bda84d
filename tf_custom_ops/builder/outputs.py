"""The files that are written outside the cache, at the user's request."""

from __future__ import annotations

import json
import os
from dataclasses import replace
from pathlib import Path

from ..base.errors import BuildError, Error
from ..base.files import StrPath, write_atomically
from .plan import Plan
from .sources import as_paths


def checked_output(output: StrPath, sources: list[Path]) -> Path:
    """Finds mistakes before the compiler has run."""
    (path,) = as_paths([output], "output")
    _refuse_special(path)
    if path.exists() and any(path.samefile(source) for source in sources):
        raise BuildError(f"The output {path} is one of the sources")
    return path


def write_compile_commands(plan: Plan, location: StrPath) -> None:
    # Editors parse with clang whatever the compiler is, and report g++'s own flags as errors.
    neutral = replace(plan, compiler=replace(plan.compiler, own_flags=[]))
    entries = [
        {"directory": os.getcwd(), "file": str(file), "arguments": neutral.compile_command(file)}
        for file in plan.sources
    ]
    (path,) = as_paths([location], "compile_commands")
    destination = path / "compile_commands.json" if path.is_dir() else path
    write_output(destination, json.dumps(entries, indent=2).encode() + b"\n")


def write_output(
    path: Path, data: bytes, mode: int = 0o666, failure: type[Error] = BuildError
) -> None:
    _refuse_special(path, failure)
    try:
        write_atomically(path, data, mode)
    except OSError as error:
        raise failure(f"Cannot write {path}: {error.strerror}") from error


def _refuse_special(path: Path, failure: type[Error] = BuildError) -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        raise failure(f"Cannot write {path}: it is a folder or a device; name a file")
