"""A SavedModel's folder, which may be local or in any file system that TensorFlow knows."""

from __future__ import annotations

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from ...base.errors import Error
from ...base.files import StrPath

BUNDLE = "assets.extra/tfops"  # TensorFlow reserves assets.extra for other tools.
GRAPH = "saved_model.pb"


def as_folder(given: StrPath, error: type[Error], name: str = "folder") -> str:
    try:
        text = os.fsdecode(given)
    except TypeError:
        raise error(f"{name} must be a path, not {given!r}") from None
    if "\0" in text or not text:
        raise error(f"{name} must be a path, not {text!r}")
    text = text.removeprefix("file://")
    return os.path.join(os.getcwd(), text) if is_local(text) and not os.path.isabs(text) else text


def is_local(folder: str) -> bool:
    return "://" not in folder


def files_under(folder: str) -> list[str]:
    """The paths of all files below the folder, relative to it."""
    walk = os.walk if is_local(folder) else tf.io.gfile.walk
    paths = [os.path.join(parent, name) for parent, _, names in walk(folder) for name in names]
    if not is_local(folder):  # In ram://, "assets.extra" is also listed as ".extra" in "assets".
        paths = [*filter(tf.io.gfile.exists, paths)]
    return sorted(path[len(folder.rstrip("/")) + 1 :] for path in paths)


def copy_files(source: str, destination: str) -> None:
    for name in files_under(source):
        write(os.path.join(destination, name), read(os.path.join(source, name)))


def read(path: str) -> bytes:
    with tf.io.gfile.GFile(path, "rb") as file:
        return bytes(file.read())


def write(path: str, data: bytes) -> None:
    tf.io.gfile.makedirs(os.path.dirname(path))
    with contextlib.suppress(tf.errors.NotFoundError):  # In ram://, TensorFlow 2.15 would append.
        tf.io.gfile.remove(path)
    with tf.io.gfile.GFile(path, "wb") as file:
        file.write(data)


@contextlib.contextmanager
def on_this_machine(folder: str) -> Iterator[Path]:
    """Yields a local folder as it is, and any other as a temporary copy."""
    if is_local(folder):
        yield Path(folder)
        return
    with tempfile.TemporaryDirectory() as copy:
        copy_files(folder, copy)
        yield Path(copy)


@contextlib.contextmanager
def locked(folder: str, how: int) -> Iterator[bool]:
    """Yields whether it got the lock. On a file system without locks, the block still runs."""
    with contextlib.ExitStack() as stack:
        try:
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, how)
            # Closing alone would not unlock it if a forked child has inherited the descriptor.
            stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
            has_lock = True
        except OSError:
            has_lock = False
        yield has_lock
