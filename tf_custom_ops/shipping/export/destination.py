"""Where an export goes, and publishing it there so that no reader sees a part of it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from ...base.errors import ExportError
from ...base.files import digest_bytes, write_atomically
from ..saving import folders, publishing
from .formats import Format


def as_path(given: Any) -> str:
    path = folders.as_folder(given, ExportError, "path")
    if not folders.is_local(path):
        raise ExportError(f"Export to a local path, and then copy the result to {path}.")
    return path


def check(path: str, format: Format, model: object) -> None:
    """Refuses a wrong path before the slow steps."""
    if format.runtime and (os.path.isdir(path) or path.endswith("/")):
        example = os.path.join(path, f"model{format.suffix}")
        raise ExportError(f"{path} is a folder. Give the name of a file, such as {example}.")
    if os.path.isfile(path) and os.path.getsize(path) and not path.endswith(format.suffix):
        raise ExportError(
            f"{path} exists, and may be no {format.title} model. Give a path that ends in "
            f"{format.suffix}, or delete that file."
        )
    existing = next(
        p for p in (Path(path), *Path(path).parents)[bool(format.runtime) :] if p.exists()
    )
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        raise ExportError(
            f"Cannot export to {path}, since {existing} is no folder that can be written."
        )
    if isinstance(model, (str, os.PathLike)) and os.path.realpath(model) == os.path.realpath(path):
        raise ExportError(f"The export would replace the model in {path}. Give another folder.")


def publish(model: Path, path: str, libraries: Mapping[str, Path]) -> list[Path]:
    """Returns the paths of the libraries, which are given by their labels.

    A library is named by its content and written first. So whichever model is at the path, even
    after a crash, its libraries are beside it.
    """
    contents = {label: library.read_bytes() for label, library in libraries.items()}
    files = {
        Path(path).with_name(f"lib{label.split('.')[1]}-{digest_bytes(data)[:12]}.so"): data
        for label, data in contents.items()
    }
    new = [file for file in files if not file.exists()]
    try:
        for file, data in files.items():
            write_atomically(file, data, 0o777)
        if model.is_dir():
            with publishing.replacing(path) as staged:
                folders.copy_files(str(model), staged)
        else:
            write_atomically(Path(path), model.read_bytes())
    except (OSError, tf.errors.OpError) as error:
        for file in new:
            with contextlib.suppress(OSError):
                file.unlink()
        raise ExportError(f"Cannot export to {path}: {error}") from error
    return [*files]
