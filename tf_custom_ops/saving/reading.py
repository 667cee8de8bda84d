"""Restoring a model, after the libraries that it carries."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

import tensorflow as tf

from .. import builtin, ops
from ..bundles import choosing
from ..bundles.manifest import Bundle, Entry
from ..bundles.present import same_library
from ..compiling import enable_ops
from ..errors import BuildError, LoadError
from ..files import DIGEST_LENGTH, StrPath
from ..isolation import libraries
from ..recipes import BUILTIN_NAME
from ..runtime import loader, tf_private
from ..runtime.library import Library
from . import folders


def restore(given: StrPath, tags: Any, options: Any) -> Any:
    folder = _model_folder(given)
    restore_ops(folder)
    try:
        model = tf.saved_model.load(str(folder), tags, options)
    except (OSError, tf.errors.OpError) as error:
        raise LoadError(f"Cannot load the model in {folder}: {error}") from error
    if not callable(model) and callable(getattr(model, "serve", None)):
        # Keras's name for the forward pass. Each restored object has a class of its own.
        type(model).__call__ = lambda self, *args, **kwargs: self.serve(*args, **kwargs)
    return model


def restore_ops(given: StrPath) -> dict[str, Library]:
    folder = _model_folder(given)
    if not (folder / folders.BUNDLE).resolve().is_relative_to(folder):
        raise LoadError(f"{folder / folders.BUNDLE} is a link that leads outside the model")
    bundle = Bundle.read(folder / folders.BUNDLE)
    # Nothing can be unloaded, so nothing is loaded from a damaged folder.
    for build in (build for entry in bundle.entries for build in entry.builds):
        bundle.content(bundle.path(build.file), build.sha256)

    loaded = {}
    for entry in bundle.entries:
        if library := (_load_own if entry.is_own else _load_users)(bundle, entry):
            loaded[entry.name] = library
    try:
        enable_ops([*filter(tf_private.op_definition, bundle.xla_ops)])
    except BuildError as error:
        warnings.warn(f"The model's compiled functions will fail. {error}", stacklevel=4)
    return loaded


def _model_folder(given: StrPath) -> Path:
    folder = folders.whole_model_for(folders.local_folder(given, LoadError))
    if not (folder / folders.GRAPH).is_file():
        problem = f"it has no {folders.GRAPH}" if folder.exists() else "it does not exist"
        raise LoadError(f"{folder} is no SavedModel: {problem}")
    if not (folder / folders.BUNDLE).exists():
        raise LoadError(
            f"{folder} has no {folders.BUNDLE}, so tfops.save did not write it, or it was not "
            "copied whole. Load its ops yourself, and then call tf.saved_model.load."
        )
    return folder


def _load_own(bundle: Bundle, entry: Entry) -> Library | None:
    """The installed package's sources are the ones to rebuild: they know later TensorFlows."""
    if entry.name not in builtin.RECIPES:
        raise LoadError(f"The model needs {entry.name}, of a later tf_custom_ops. Upgrade it.")
    path, reasons = choosing.choose(bundle, entry, copy=True)
    if path:
        builtin.offer(entry.name, path)
    if entry.name == builtin.BRIDGE_NAME:
        return None
    try:
        return ops.load() if entry.name == BUILTIN_NAME else builtin.RECIPES[entry.name]({}).load()
    except BuildError as error:
        raise choosing.nothing_fits(bundle, entry, reasons, error) from error


def _load_users(bundle: Bundle, entry: Entry) -> Library:
    if library := same_library(bundle, entry) or _defining_library(entry):
        return library
    library = loader.load_library(choosing.choose_or_rebuild(bundle, entry, copy=True))
    next(loaded for loaded in loader.loaded() if loaded.library is library).is_restored = True
    return library


def _defining_library(entry: Entry) -> Library | None:
    """One that has taken the names of these ops, which no other can then have."""
    if not entry.ops or not all(map(tf_private.op_definition, entry.ops)):
        return None
    loaded = [*libraries.loaded_by_others(), *libraries.loaded_by_toolkit()]
    for library in libraries.serving(entry.ops[0], loaded):
        if library.digest not in [build.sha256[:DIGEST_LENGTH] for build in entry.builds]:
            warnings.warn(
                f"This process has {', '.join(entry.ops)} already, from {library.path}. The model "
                "will run that code, which may differ from the code that it was saved with. "
                "To be sure, restore it in a new process.",
                stacklevel=6,
            )
        known = (found.library for found in loader.loaded() if found.digest == library.digest)
        return next(known, None) or loader.load_library(library.path)
    return None
