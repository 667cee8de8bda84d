"""Loading a library into this process, once it is known to be harmless."""

from __future__ import annotations

import ctypes
import os
import threading
from pathlib import Path
from types import ModuleType

import tensorflow as tf

from ..errors import LoadError
from ..files import StrPath, digest_file
from ..inspection.symbols import with_search_hint
from ..inspection.trial import inspect_library
from ..toolchain.installation import find_tensorflow
from . import tf_private
from .clashes import check_registrations
from .library import Library

_lock = threading.Lock()
_loaded_by_digest: dict[str, Library] = {}


def load_library(location: StrPath) -> Library:
    path = Path(location).absolute()
    if not os.path.isfile(path):
        problem = "is not a regular file" if os.path.exists(path) else "not found"
        raise LoadError(f"Library {problem}: {path}")
    with _lock:
        try:
            digest = digest_file(path)
        except OSError as error:
            raise LoadError(f"Cannot read {path}: {error.strerror}") from error
        if digest not in _loaded_by_digest:
            _loaded_by_digest[digest] = _load_new(path, digest)
        return _loaded_by_digest[digest]


def _load_new(path: Path, digest: str) -> Library:
    found = inspect_library(path, digest, find_tensorflow())
    if not _is_open(path):
        owners = {op: lib.path for lib in _loaded_by_digest.values() for op in lib.op_names}
        check_registrations(path, found, owners)
    elif not _is_mapped(path) or any(lib.path == path for lib in _loaded_by_digest.values()):
        raise LoadError(
            f"{path} has changed since this process loaded it, and the old code would keep "
            "running. Restart Python."
        )
    # Otherwise tf.load_op_library has loaded this very file, and will hand back its ops.

    try:
        # Bytes reach dlopen unchanged, whatever the path's encoding.
        module = tf.load_op_library(os.fsencode(path))
    except (SyntaxError, ValueError) as error:
        raise LoadError(
            f"TensorFlow registered the ops of {path}, but the Python that it generated for them "
            f"is invalid: {error}. Remove triple quotes, backslashes and text that is not UTF-8 "
            "from their .Doc(), then restart Python."
        ) from error
    except tf.errors.OpError as error:
        reason = with_search_hint(str(error))
        raise LoadError(f"TensorFlow could not load {path}: {reason}") from error
    return _wrap(path, found.ops, module)


def _wrap(path: Path, op_names: list[str], module: ModuleType) -> Library:
    ops = {name: tf_private.op_name_of(value) for name, value in vars(module).items()}
    if missing := set(op_names) - set(ops.values()):
        raise LoadError(
            f"TensorFlow made no Python function for {', '.join(sorted(missing))} in {path}. "
            "Was the library loaded before, under another path?"
        )
    return Library(path, op_names, {name: vars(module)[name] for name, op in ops.items() if op})


def _is_open(path: Path) -> bool:
    """Whether dlopen would hand back something already loaded, by this name or this inode."""
    try:
        ctypes.CDLL(str(path), mode=os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


def _is_mapped(path: Path) -> bool:
    """A replaced file is listed with "(deleted)" after its name."""
    return b" %s\n" % os.fsencode(path.resolve()) in Path("/proc/self/maps").read_bytes()
