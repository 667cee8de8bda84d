"""Loading a library into this process, once it is known to be harmless."""

from __future__ import annotations

import ctypes
import os
import threading
import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf

from ..errors import LoadError
from ..files import StrPath, digest_file
from ..inspection.symbols import with_search_hint
from ..inspection.trial import Registrations, inspect_library
from ..toolchain.installation import find_tensorflow
from . import batching, tf_private
from .clashes import check_registrations, kernels_by_op
from .library import Library
from .wrappers import BAD_DOC_ADVICE, wrappers_in


@dataclass
class Loaded:
    library: Library
    digest: str
    origins: set[str]  # The sources that it came from, if they are known.
    ops: list[str]  # By the names in its source, like the next.
    ops_with_kernels: list[str]
    kernels: dict[str, list[Any]]  # By registered name.
    is_replaced: bool = False  # By a reload, in any part.
    recipe: Any = None  # How it was built, if that is known. Only the caller reads it.
    is_restored: bool = False  # From a saved model, so a build of any sources may replace it.

    def describe(self) -> str:
        return f"{self.library.path}" + (f" (from {min(self.origins)})" if self.origins else "")


_lock = threading.Lock()
_loaded: list[Loaded] = []


def has_loaded(origins: Collection[str]) -> bool:
    return any(entry.origins.intersection(origins) for entry in _loaded)


def replaced_count() -> int:
    """It grows with each reload. It takes no lock, which a load holds for long."""
    return sum(entry.is_replaced for entry in _loaded)


def loaded() -> list[Loaded]:
    """In the order of loading."""
    with _lock:
        return list(_loaded)


def load_library(
    location: StrPath,
    origins: Collection[str] = (),
    build_reloader: Callable[[], Path] | None = None,
    recipe: Any = None,
) -> Library:
    """With `build_reloader`, it may replace what a library from one of `origins` registered."""
    path = Path(location).absolute()
    if not os.path.isfile(path):
        problem = "is not a regular file" if os.path.exists(path) else "not found"
        raise LoadError(f"Library {problem}: {path}")
    with _lock:
        try:
            digest = digest_file(path)
        except OSError as error:
            raise LoadError(f"Cannot read {path}: {error.strerror}") from error
        entry = next((e for e in _loaded if e.digest == digest and not e.is_replaced), None)
        is_new = entry is None
        if entry is None:
            entry = _load_new(path, digest, origins, build_reloader)
            _loaded.append(entry)
        entry.origins.update(origins)
        entry.recipe = recipe or entry.recipe
    if is_new:
        _warn_of_temporary_names(entry)
    return entry.library


def _load_new(
    path: Path, digest: str, origins: Collection[str], build_reloader: Callable[[], Path] | None
) -> Loaded:
    found = inspect_library(path, digest, find_tensorflow())
    kernels = kernels_by_op(found)
    with_kernels = list(kernels)
    touched = {*found.ops, *kernels}
    earlier = [
        entry
        for entry in _loaded
        if (entry.is_restored or entry.origins.intersection(origins))
        and touched.intersection(entry.ops + entry.ops_with_kernels)
    ]
    owners = {op: entry.describe() for entry in _loaded for op in entry.ops}
    if not (earlier and build_reloader):
        library = _load_plainly(path, found, kernels, owners)
        batching.add_rules(tf_private.definitions_in(os.fsencode(path)))
        return Loaded(library, digest, set(), found.ops, with_kernels, kernels)

    from . import xla  # A first load has no use for these.
    from .reloading import reload_library

    replaced_ops = {op for entry in earlier for op in entry.ops}
    replaced_kernels = {op for entry in earlier for op in entry.ops_with_kernels}
    check_registrations(path, found, kernels, owners, replaced_ops, replaced_kernels)
    # Each version covered the kernels of the one before, so the last for each name wins.
    uncovered = {name: listed for entry in earlier for name, listed in entry.kernels.items()}
    library, kernels = reload_library(path, found, uncovered, _is_open(path), build_reloader)
    for entry in earlier:
        entry.is_replaced = True
        entry.origins.update(origins if entry.is_restored else ())
    xla.follow_reload([name for entry in earlier for name in entry.library.op_names], library)
    return Loaded(library, digest, set(), found.ops, with_kernels, kernels)


def _load_plainly(
    path: Path, found: Registrations, kernels: dict[str, list[Any]], owners: dict[str, str]
) -> Library:
    same_path = [entry for entry in _loaded if entry.library.path == path]
    if not _is_open(path):
        check_registrations(path, found, kernels, owners)
    elif same_path and all(entry.is_replaced for entry in same_path):
        raise LoadError(f"A reload has replaced {path}. To go back to it, call tfops.load.")
    elif same_path or not _is_mapped(path):
        raise LoadError(
            f"{path} has changed since this process loaded it, and the old code would keep "
            "running. Restart Python, or load the sources with tfops.load, which can reload."
        )
    # Otherwise tf.load_op_library has loaded this very file, and will hand back its ops.

    try:
        # Bytes reach dlopen unchanged, whatever the path's encoding.
        wrappers = wrappers_in(tf.load_op_library(os.fsencode(path)))
    except (SyntaxError, ValueError) as error:
        raise LoadError(
            f"TensorFlow registered the ops of {path}, but the Python that it generated for them "
            f"is invalid: {error}. {BAD_DOC_ADVICE}, then restart Python."
        ) from error
    except tf.errors.OpError as error:
        reason = with_search_hint(str(error))
        raise LoadError(f"TensorFlow could not load {path}: {reason}") from error
    if missing := set(found.ops) - set(map(tf_private.op_name_of, wrappers.values())):
        raise LoadError(
            f"TensorFlow made no Python function for {', '.join(sorted(missing))} in {path}. "
            "Is the name a Python keyword, or was the library loaded before, under another path?"
        )
    return Library(path, found.ops, wrappers)


def _warn_of_temporary_names(entry: Loaded) -> None:
    for declared, name in zip(entry.ops, entry.library.op_names):
        if name != declared:
            warnings.warn(
                f"The inputs, outputs, dtypes or attributes of {declared} have changed, so in this "
                f"process it is registered as {name}. Its Python name is the same. A model saved "
                "with it would not load anywhere else: restart Python before saving. Functions "
                "traced before the change keep their version, as a Keras model does until you "
                "compile it again.",
                stacklevel=6,
            )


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
