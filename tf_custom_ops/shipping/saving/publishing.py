"""Replacing a model's files, and no others, so that a crash at any point leaves a whole model.

The new model is written to a hidden folder inside the destination. Each of the model's files then
becomes a symbolic link through `.tfops-current`, which leads to a copy of the earlier model. One
rename points that at the new model, and the links become ordinary files again.

Without symbolic links, `.tfops-current` is a file that names the hidden folder. `restore` reads the
model there while the files are copied. TensorFlow's own loader finds no graph until the end.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from .folders import BUNDLE, GRAPH, files_under, is_local, locked, read, write

_CURRENT = ".tfops-current"
_HIDDEN = re.compile(r"\.tfops-[0-9a-f]{16}")


@contextlib.contextmanager
def replacing(folder: str) -> Iterator[str]:
    """Yields a folder whose files take their places in `folder`, unless the block raises."""
    is_new, staged = not tf.io.gfile.exists(folder), _hidden_in(folder)
    with contextlib.ExitStack() as stack:
        tf.io.gfile.makedirs(folder)
        with locked(folder, fcntl.LOCK_EX):
            tf.io.gfile.makedirs(staged)
            stack.enter_context(locked(staged, fcntl.LOCK_EX))
        try:
            yield staged
            with locked(folder, fcntl.LOCK_EX):
                _publish(staged, folder)
        finally:
            if whole_model_in(folder) != staged and not _is_current(folder, staged):
                _remove(staged)
            if is_new and is_local(folder):
                with contextlib.suppress(OSError):  # This succeeds only after a failed save.
                    os.rmdir(folder)


def whole_model_in(folder: str) -> str:
    """The folder itself, or a hidden one if a save was interrupted while it copied files."""
    pointer = os.path.join(folder, _CURRENT)
    if os.path.islink(pointer) or not tf.io.gfile.exists(pointer):
        return folder
    name = read(pointer).decode(errors="replace")
    return os.path.join(folder, name) if _HIDDEN.fullmatch(name) else folder


def _publish(staged: str, folder: str) -> None:
    unfinished = whole_model_in(folder)
    earlier_bundle = [f"{BUNDLE}/{name}" for name in files_under(f"{folder}/{BUNDLE}")]
    names = sorted({*files_under(staged), *earlier_bundle})
    for name in ("assets", "variables"):
        tf.io.gfile.makedirs(os.path.join(folder, name))
    if is_local(folder):
        _flush(Path(staged))
    if is_local(folder) and unfinished == folder and _supports_links(Path(staged)):
        _switch_links(Path(staged), Path(folder), names)
    else:
        _copy_over(staged, folder, names)
        if unfinished != folder:
            _remove(unfinished)
    if is_local(folder):
        _remove_leftovers(Path(folder))


def _switch_links(staged: Path, folder: Path, names: list[str]) -> None:
    _turn_links_into_files(folder)
    earlier = Path(_hidden_in(str(folder)))
    try:
        earlier.mkdir()
        for name in names:
            if (folder / name).is_file():
                (earlier / name).parent.mkdir(parents=True, exist_ok=True)
                _link_or_copy(folder / name, earlier / name)
        _replace_by_link(folder / _CURRENT, earlier.name)
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            _replace_by_link(folder / name, _through_current(folder, name))
        _replace_by_link(folder / _CURRENT, staged.name)
    finally:
        _turn_links_into_files(folder)
        _remove(str(earlier))


def _turn_links_into_files(folder: Path) -> None:
    """Replaces each link through `.tfops-current` by its target, and removes dangling links."""
    if not (folder / _CURRENT).is_symlink():
        return
    hidden = [path for path in folder.iterdir() if _HIDDEN.fullmatch(path.name)]
    for name in sorted({name for path in hidden for name in files_under(str(path))}):
        path = folder / name
        if path.is_symlink() and os.readlink(path) == _through_current(folder, name):
            if path.exists():
                _link_or_copy(path, _temporary_for(path))
                os.replace(_temporary_for(path), path)
            else:
                path.unlink()
    (folder / _CURRENT).unlink()


def _copy_over(staged: str, folder: str, names: list[str]) -> None:
    def path_of(name: str) -> str:
        return os.path.join(folder, name)

    write(path_of(f"{_CURRENT}.partial"), os.path.basename(staged).encode())
    tf.io.gfile.rename(path_of(f"{_CURRENT}.partial"), path_of(_CURRENT), overwrite=True)
    new = set(files_under(staged))
    for name in (GRAPH, *(set(names) - new)):
        with contextlib.suppress(tf.errors.NotFoundError):
            tf.io.gfile.remove(path_of(name))
    for name in sorted(new, key=lambda name: name == GRAPH):
        partial = path_of(f"{name}.tfops-partial")
        tf.io.gfile.makedirs(os.path.dirname(partial))
        tf.io.gfile.copy(os.path.join(staged, name), partial, overwrite=True)
        tf.io.gfile.rename(partial, path_of(name), overwrite=True)
    tf.io.gfile.remove(path_of(_CURRENT))


def _remove_leftovers(folder: Path) -> None:
    """Removes what killed saves left behind, and the emptied folders of earlier sources."""
    for path in folder.iterdir():
        if _HIDDEN.fullmatch(path.name):
            with locked(str(path), fcntl.LOCK_EX | fcntl.LOCK_NB) as is_abandoned:
                if is_abandoned:
                    _remove(str(path))
    for parent, _, _ in os.walk(folder / BUNDLE, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(parent)


def _hidden_in(folder: str) -> str:
    return os.path.join(folder, f".tfops-{secrets.token_hex(8)}")


def _is_current(folder: str, hidden: str) -> bool:
    pointer = os.path.join(folder, _CURRENT)
    return os.path.islink(pointer) and os.readlink(pointer) == os.path.basename(hidden)


def _remove(hidden: str) -> None:
    with contextlib.suppress(tf.errors.OpError):
        tf.io.gfile.rmtree(hidden)


def _through_current(folder: Path, name: str) -> str:
    return os.path.relpath(folder.resolve() / _CURRENT / name, (folder / name).parent.resolve())


def _temporary_for(path: Path) -> Path:
    return path.with_name(".tfops-partial")


def _supports_links(folder: Path) -> bool:
    try:
        (folder / _CURRENT).symlink_to(".")
    except OSError:
        return False
    (folder / _CURRENT).unlink()
    return True


def _replace_by_link(path: Path, target: str) -> None:
    _temporary_for(path).unlink(missing_ok=True)
    _temporary_for(path).symlink_to(target)
    os.replace(_temporary_for(path), path)


def _link_or_copy(source: Path, destination: Path) -> None:
    destination.unlink(missing_ok=True)
    try:
        os.link(source.resolve(), destination)
    except OSError:
        shutil.copy2(source, destination)


def _flush(folder: Path) -> None:
    for path in [*folder.rglob("*"), folder]:
        descriptor = os.open(path, os.O_RDONLY)
        with contextlib.suppress(OSError):
            os.fsync(descriptor)
        os.close(descriptor)
