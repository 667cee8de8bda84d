"""Replacing a SavedModel's folder so that a reader, or a crash, finds one model whole."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from ..errors import Error
from ..files import StrPath, digest_values

BUNDLE = Path("assets.extra", "tfops")  # TensorFlow leaves assets.extra to other tools.
GRAPH = "saved_model.pb"

_MODELS_OWN = {GRAPH, "saved_model.pbtxt", "fingerprint.pb", "keras_metadata.pb"}
_MODELS_OWN |= {"variables", "assets", "debug", str(BUNDLE)}
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def local_folder(given: StrPath, error: type[Error]) -> Path:
    try:
        text = os.fsdecode(given)
    except TypeError:
        raise error(f"folder must be a path, not {given!r}") from None
    if "://" in text or "\0" in text or not text:
        raise error(f"folder must be a local path, not {text!r}. Copy the model to or from one.")
    return Path(os.path.realpath(text))


def whole_model_for(folder: Path) -> Path:
    """Where two renames had to stand in for an exchange, a crash may have come between them."""
    earlier = _beside(folder, "earlier")
    return earlier if not folder.exists() and earlier.is_dir() else folder


@contextlib.contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Yields a new folder, which takes the place of `folder` unless the block raises."""
    if os.path.lexists(folder) and not (folder.is_dir() and _is_replaceable(folder)):
        raise Error(f"{folder} holds something other than a SavedModel. Choose another folder.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with _locked(folder.parent):
        if (earlier := whole_model_for(folder)) != folder:
            earlier.rename(folder)
        _remove_abandoned(folder)
        partial = _beside(folder, f"{secrets.token_hex(4)}.partial")
        partial.mkdir()
        in_use = _lock(partial, fcntl.LOCK_EX)
    try:
        yield partial
        _keep_others_files(folder, partial)
        _flush(partial)
        with _locked(folder.parent):
            _publish(partial, folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        os.close(in_use)


def _is_replaceable(folder: Path) -> bool:
    names = os.listdir(folder)
    return not names or GRAPH in names or "saved_model.pbtxt" in names


def _beside(folder: Path, ending: str) -> Path:
    return folder.with_name(f".tfops-{digest_values(folder.name)[:8]}.{ending}")


def _lock(folder: Path, how: int) -> int:
    """The lock ends with the descriptor, or with the process."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, how)
    except OSError:
        if how & fcntl.LOCK_NB:  # Otherwise the file system has no locks, and we do without.
            os.close(descriptor)
            raise
    return descriptor


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = _lock(folder, fcntl.LOCK_EX)
    try:
        yield
    finally:
        os.close(descriptor)


def _remove_abandoned(folder: Path) -> None:
    prefix = glob.escape(_beside(folder, "").name)
    for partial in folder.parent.glob(f"{prefix}*.partial"):
        with contextlib.suppress(OSError):
            os.close(_lock(partial, fcntl.LOCK_EX | fcntl.LOCK_NB))
            shutil.rmtree(partial)


def _keep_others_files(old: Path, new: Path) -> None:
    """Such as Serving's warm-up requests, which `tf.saved_model.save` would leave too."""

    def models_own(parent: str, names: list[str]) -> list[str]:
        return [n for n in names if os.path.relpath(Path(parent, n), old) in _MODELS_OWN]

    if old.is_dir():
        shutil.copytree(old, new, symlinks=True, ignore=models_own, dirs_exist_ok=True)


def _flush(folder: Path) -> None:
    for path in [*folder.rglob("*"), folder]:
        if not path.is_symlink():
            descriptor = os.open(path, os.O_RDONLY)
            with contextlib.suppress(OSError):
                os.fsync(descriptor)
            os.close(descriptor)


def _publish(new: Path, folder: Path) -> None:
    if not folder.exists():
        new.rename(folder)
    elif not _exchange(new, folder):
        earlier = _beside(folder, "earlier")
        shutil.rmtree(earlier, ignore_errors=True)
        folder.rename(earlier)
        try:
            new.rename(folder)
        except BaseException:
            earlier.rename(folder)
            raise
        shutil.rmtree(earlier, ignore_errors=True)


def _exchange(first: Path, second: Path) -> bool:
    """NFS, for one, cannot."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None)
    paths = (_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second))
    return renameat2 is not None and renameat2(*paths, _RENAME_EXCHANGE) == 0
