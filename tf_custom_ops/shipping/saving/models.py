"""Writing the SavedModel itself. A Keras 3 model needs an export step for that."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from ...base.errors import Error
from ...base.files import StrPath

KERAS_ENDPOINTS = ("serve", "__call__")  # Both are the same function as the default signature.
_GIVE_SPECS = (
    "Give an input_signature: a list with a tf.TensorSpec, tf.RaggedTensorSpec or "
    "tf.SparseTensorSpec for each argument of the model, nested as that argument is."
)


def write_model(
    model: Any, folder: StrPath, signatures: Any, options: Any, input_signature: Any
) -> None:
    if not (is_keras_3_model(model) and signatures is None):
        if input_signature is not None:
            raise Error("input_signature is for a Keras 3 model, and cannot go with signatures")
        tf.saved_model.save(model, str(folder), signatures, options)
        return

    keras: Any = sys.modules["keras"]
    if input_signature is None:
        input_signature = _declared_signature(keras, model)
    check_specs(input_signature)

    # Keras's own export would guess dtypes, make every input dense and drop the options.
    serve = for_inference(model, input_signature)
    serve.get_concrete_function()
    archive = keras.export.ExportArchive()
    archive.track(model)
    for name in KERAS_ENDPOINTS:
        archive.add_endpoint(name, serve)
    can_be_quiet = "verbose" in inspect.signature(archive.write_out).parameters
    archive.write_out(str(folder), options, **({"verbose": False} if can_be_quiet else {}))


def for_inference(keras_model: Any, input_signature: Any) -> Any:
    """Unless they are told otherwise, layers such as `RandomFlip` behave as in training."""
    return tf.function(
        lambda *inputs: keras_model(*inputs, training=False), input_signature, autograph=False
    )


def is_keras_3_model(model: Any) -> bool:
    keras: Any = sys.modules.get("keras")
    is_keras_3 = keras and int(keras.__version__.partition(".")[0]) >= 3
    return bool(is_keras_3 and isinstance(model, keras.Model))


def check_specs(input_signature: Any) -> None:
    if not isinstance(input_signature, (list, tuple)) or not all(
        isinstance(spec, tf.TypeSpec) for spec in tf.nest.flatten(input_signature)
    ):
        raise Error(f"input_signature is {input_signature!r}. {_GIVE_SPECS}")


def _declared_signature(keras: Any, model: Any) -> Sequence[Any]:
    inputs = tf.nest.flatten(getattr(model, "inputs", None))
    if inputs and all(isinstance(tensor, keras.KerasTensor) for tensor in inputs):
        return [_specs_of(inputs[0] if isinstance(model, keras.Sequential) else model.input)]
    if (declared := getattr(model.call, "input_signature", None)) is not None:
        return list(declared)
    raise Error(
        f"{type(model).__name__} does not declare its inputs with keras.Input, and Keras does not "
        f"remember the dtypes that it was called with. {_GIVE_SPECS}"
    )


def _specs_of(inputs: Any) -> Any:
    """The TypeSpecs of Keras inputs, in plain containers in place of Keras's tracking ones."""
    if isinstance(inputs, Mapping):
        return {key: _specs_of(value) for key, value in inputs.items()}
    if isinstance(inputs, (list, tuple)):
        specs = [_specs_of(value) for value in inputs]
        return tuple(specs) if isinstance(inputs, tuple) else specs

    shape = [None, *inputs.shape[1:]] if inputs.shape else []  # A model takes any batch size.
    if inputs.sparse:
        return tf.SparseTensorSpec(shape, inputs.dtype)
    if getattr(inputs, "ragged", False):
        # Any axis of unknown size may be ragged, so the ragged rank reaches the last one.
        last_unknown = max(axis for axis, size in enumerate(shape) if size is None)
        return tf.RaggedTensorSpec(shape, inputs.dtype, ragged_rank=max(last_unknown, 1))
    return tf.TensorSpec(shape, inputs.dtype, inputs.name)
