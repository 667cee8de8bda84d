"""A call's arguments as JSON, in which each symbolic tensor is replaced by its number.

Keras's own encoding would lose a NumPy scalar's dtype and bytes that are not UTF-8, and would take
a string for the name of a registered object.
"""

from __future__ import annotations

import base64
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ..runtime.state import State

_USE_A_LAYER = "Call the op in the `call` method of a layer of your own"


def encode(value: Any, label: str, inputs: list[Any]) -> Any:
    """Appends the symbolic tensors to `inputs`. `label` names the argument in an error."""
    if isinstance(value, keras.KerasTensor):
        inputs.append(value)
        return {"input": len(inputs) - 1}
    if isinstance(value, (np.ndarray, np.generic)):
        return {"array": _encode_tensor(tf.convert_to_tensor(value), label)}
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, (list, tuple, range)):
        return [encode(item, label, inputs) for item in value]
    if isinstance(value, bytes):
        return {"bytes": base64.b64encode(value).decode()}
    if isinstance(value, complex):
        return {"complex": [value.real, value.imag]}
    if isinstance(value, tf.TensorShape):
        return {"shape": None if value.rank is None else value.as_list()}
    if isinstance(value, (tf.DType, np.dtype)) or _is_numpy_type(value):
        return {"dtype": tf.as_dtype(value).name}
    if isinstance(value, tf.RaggedTensor):
        return {"ragged": encode([value.values, value.row_splits], label, inputs)}
    if isinstance(value, (tf.Variable, keras.Variable, State)):
        raise _refuse_state(label)
    if isinstance(value, tf.Tensor):
        return {"tensor": _encode_tensor(value, label)}
    raise TypeError(
        f"{label} is a {type(value).__name__}, which a Keras model cannot store. {_USE_A_LAYER}."
    )


def decode(encoded: Any) -> Callable[[Sequence[Any]], Any]:
    """Returns a function that gives the argument, from the tensors that the layer is called on."""
    if isinstance(encoded, list):
        items = [*map(decode, encoded)]
        return lambda inputs: [item(inputs) for item in items]
    if isinstance(encoded, dict) and "input" in encoded:
        return lambda inputs: inputs[encoded["input"]]
    with tf.init_scope():  # The constant outlives any graph that is being traced now.
        constant = _decode_constant(encoded)
    return lambda _: constant


def _decode_constant(encoded: Any) -> Any:
    if not isinstance(encoded, dict):
        return encoded
    ((kind, content),) = encoded.items()
    return _DECODERS[kind](content)


def _is_numpy_type(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, np.generic)


def _refuse_state(label: str) -> TypeError:
    return TypeError(
        f"{label} is a variable or other state, which a functional model would neither train nor "
        f"save. {_USE_A_LAYER}, and let that layer own it, as with add_weight. For a constant, "
        "pass its value as an array."
    )


def _encode_tensor(tensor: tf.Tensor, label: str) -> list[str]:
    if tensor.dtype in (tf.resource, tf.variant):
        raise _refuse_state(label)
    if tf.is_symbolic_tensor(tensor):
        raise TypeError(f"{label} belongs to a graph, so a Keras model cannot store its value.")
    return [tensor.dtype.name, base64.b64encode(tf.io.serialize_tensor(tensor).numpy()).decode()]


def _decode_tensor(content: list[str]) -> tf.Tensor:
    dtype, data = content
    return tf.io.parse_tensor(base64.b64decode(data), tf.as_dtype(dtype))


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "array": lambda content: _decode_tensor(content).numpy(),
    "bytes": base64.b64decode,
    "complex": lambda parts: complex(*parts),
    "dtype": tf.as_dtype,
    "ragged": lambda parts: tf.RaggedTensor.from_row_splits(*map(_decode_constant, parts)),
    "shape": tf.TensorShape,
    "tensor": _decode_tensor,
}
