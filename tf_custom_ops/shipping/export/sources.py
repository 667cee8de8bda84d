"""Writing whatever `tfops.export` was given as a SavedModel, with its custom ops still in it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import tensorflow as tf

from ...base.errors import ExportError
from ..saving import models
from ..saving.reading import restore


def write(model: Any, folder: Path, signatures: Any, options: Any, input_signature: Any) -> None:
    if isinstance(model, (str, os.PathLike)):
        if os.fsdecode(model).endswith((".keras", ".h5")):
            raise ExportError(f"Load {model} with keras.saving.load_model, and export the result.")
        model = restore(model)
    offered = getattr(model, "signatures", {})
    if offered and signatures is None and input_signature is None:
        signatures = dict(offered)  # TensorFlow would not save a restored model's signatures again.
    elif isinstance(signatures, str):
        if signatures not in offered:
            listed = ", ".join(offered) or "none"
            raise ExportError(f"The model has no signature {signatures!r}. It has: {listed}")
        signatures = {signatures: offered[signatures]}
    elif signatures is None and not models.is_keras_3_model(model):
        function = _traced(model, input_signature)
        if function is not None:
            model, signatures, input_signature = _owner_of(function, model), function, None
    if not _can_own_variables(model):
        raise ExportError(
            f"Cannot export a {type(model).__name__}. Give a Keras model, a tf.Module, the folder "
            "of a saved model, or a function and its input_signature."
        )
    models.write_model(model, folder, signatures, options, input_signature)


def _traced(model: Any, input_signature: Any) -> Any:
    """The concrete function to export, unless TensorFlow is to look for the model's signatures."""
    if isinstance(model, tf.types.experimental.ConcreteFunction):
        return model
    if input_signature is not None and callable(model):
        models.check_specs(input_signature)
        function = model if hasattr(model, "get_concrete_function") else tf.function(model)
        return function.get_concrete_function(*input_signature)
    is_declared = getattr(model, "input_signature", None) is not None
    return model.get_concrete_function() if is_declared else None


def _owner_of(function: Any, model: Any) -> Any:
    """A SavedModel needs an object that owns the variables, which a function is not."""
    if _can_own_variables(model):
        return model
    owner = tf.Module()
    owner.captured = list(function.variables)
    return owner


def _can_own_variables(model: Any) -> bool:
    is_function = isinstance(model, tf.types.experimental.Callable)
    return isinstance(model, tf.__internal__.tracking.Trackable) and not is_function
