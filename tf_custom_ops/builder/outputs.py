"""The files that are written outside the cache, at the user's request."""

from __future__ import annotations

import os
from pathlib import Path

from ..base.errors import BuildError, Error
from ..base.files import StrPath, write_atomically
from .sources import as_paths


def checked_output(output: StrPath, sources: list[Path]) -> Path:
    """Finds mistakes before the compiler has run."""
    (path,) = as_paths([output], "output")
    _refuse_special(path)
    if path.exists() and any(path.samefile(source) for source in sources):
        raise BuildError(f"The output {path} is one of the sources")
    return path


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
