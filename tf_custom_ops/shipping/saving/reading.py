"""`tfops.restore`, which loads the libraries that a model carries, and then the model."""

from __future__ import annotations

import fcntl
import os
from typing import Any

import tensorflow as tf

from ...base import forks
from ...base.errors import LoadError
from ...base.files import StrPath
from ...loading import builtin, own_recipes
from ...loading.bundles.manifest import MANIFEST, Bundle
from ...ops.common import load_families_of
from ...runtime import interfaces, tf_private
from ...runtime.library import Library
from . import folders, graphs, publishing
from .carried import load_carried


@forks.postponed()
def restore(folder: StrPath, tags: Any = None, options: Any = None) -> Any:
    """Loads the ops of a folder from `save`, and then its model, as `tf.saved_model.load` does.

    This runs native code from the folder. Restore only what you would also run as a program.

    Raises:
        LoadError: The folder is damaged, or a library fits neither as it is nor rebuilt.
    """
    folder = folders.as_folder(folder, LoadError)
    with folders.locked(folder, fcntl.LOCK_SH):  # A save to the same folder waits.
        whole = _model_in(folder)
        _load_ops(whole)
        try:
            model = tf.saved_model.load(whole, tags, options)
        except Exception as error:
            _refuse_damaged_variables(whole)
            if isinstance(error, (OSError, tf.errors.OpError)) or "not registered" in str(error):
                raise LoadError(f"Cannot load the model in {folder}: {error}") from error
            raise
    if not callable(model) and callable(getattr(model, "serve", None)):
        # Keras exports the forward pass as `serve`. Each restored object has its own class.
        type(model).__call__ = lambda self, *args, **kwargs: self.serve(*args, **kwargs)
    return model


@forks.postponed()
def restore_ops(folder: StrPath) -> dict[str, Library]:
    """The first half of `restore`. Returns the libraries, each by the stem of its first source."""
    folder = folders.as_folder(folder, LoadError)
    with folders.locked(folder, fcntl.LOCK_SH):
        return _load_ops(_model_in(folder))


def _model_in(folder: str) -> str:
    try:
        whole = publishing.whole_model_in(folder)
        if tf.saved_model.contains_saved_model(whole):
            return whole
        problem = (
            f"it has no {folders.GRAPH}" if tf.io.gfile.exists(folder) else "it does not exist"
        )
    except tf.errors.OpError as error:
        raise LoadError(f"Cannot read {folder}: {error.message}") from None
    raise LoadError(f"{folder} is no SavedModel: {problem}")


def _load_ops(folder: str) -> dict[str, Library]:
    place = os.path.join(folder, folders.BUNDLE)
    try:
        saved_model = tf_private.read_saved_model(folder)
        is_marked = graphs.carries_libraries(saved_model)
        if tf.io.gfile.exists(place):
            with folders.on_this_machine(place) as local:
                bundle = Bundle.read(local)
                # Format 1 has no mark. In later formats, an unmarked graph means that
                # tf.saved_model.save has overwritten the model and left a stale bundle.
                if is_marked or bundle.format == 1:
                    libraries, names = load_carried(bundle)
                    graphs.remember_names((local / MANIFEST).read_bytes(), names)
                    return libraries
    except (OSError, tf.errors.OpError) as error:
        raise LoadError(f"Cannot load the model in {folder}: {error}") from error
    if is_marked:
        raise LoadError(
            f"{folder} has no {folders.BUNDLE}, which held the model's ops. Copy the whole folder."
        )
    used = graphs.ops_in(saved_model)
    for name in sorted(used):
        if interfaces.prefix_of(name) and not tf_private.op_definition(name):
            raise LoadError(
                f"{folder} uses {name}, a name that only the process which saved it knew. Save "
                "the model with tfops.save."
            )
    load_families_of(used)
    if any(name.startswith("TfOps>") and "DeviceProbe" in name for name in used):
        builtin.load_own(own_recipes.device_recipe({}))
    return {}


def _refuse_damaged_variables(folder: str) -> None:
    """TensorFlow's own error for a truncated file names neither the file nor the cause."""
    if set(folder) & set("*?["):
        raise LoadError(f"TensorFlow reads {folder} as a pattern. Use a path without *, ? or [.")
    prefix = os.path.join(folder, "variables", "variables")
    try:
        if tf.io.gfile.exists(f"{prefix}.index"):
            reader = tf.train.load_checkpoint(prefix)
            for name in reader.get_variable_to_shape_map():
                reader.get_tensor(name)
    except ValueError:  # This file system cannot be searched for checkpoints.
        return
    except (tf.errors.OpError, IndexError, RuntimeError) as error:
        raise LoadError(
            f"Cannot load the model in {folder}: the files in its variables folder are truncated, "
            f"damaged or missing ({error}). Copy the model again."
        ) from error
