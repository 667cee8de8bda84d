"""Converting the arguments that users pass into the tensors and attributes that the ops take."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ...runtime import tf_private
from .refusals import checked, refuse, refuse_rounded

_BOX_TYPES = {
    tf.float32: tf.float32,
    tf.float64: tf.float64,
    tf.float16: tf.float32,
    tf.bfloat16: tf.float32,
}
BOX_ENUMS = {key.as_datatype_enum: box.as_datatype_enum for key, box in _BOX_TYPES.items()}
_SMALLEST_FLOAT32, _LARGEST_FLOAT32 = (
    float(np.finfo(np.float32).tiny),
    float(np.finfo(np.float32).max),
)
# The ops check these limits, but an integer far beyond them would overflow on its way to the op.
_LIMITS = {
    "output_size": "from 1 to 65536",
    "strides": "from 1 to 65536",
    "dilations": "from 1 to 65536",
    "padding": "from 0 to 65536",
    "sampling_ratio": "-1, or at most 1024",
    "canonical_level": "from -64 to 64",
}


def as_features(features: Any, name: str = "features") -> tf.Tensor:
    if not isinstance(features, tf.Tensor):
        # A hint would also narrow a float64 array, so only Python's own numbers get one.
        hint = None if hasattr(features, "dtype") else tf.float32
        features = tf.convert_to_tensor(features, dtype_hint=hint, name=name)
    if features.dtype not in _BOX_TYPES:
        names = ", ".join(dtype.name for dtype in _BOX_TYPES)
        raise TypeError(f"{name} must be one of {names}, not {features.dtype.name}")
    return features


def like(first: tf.Tensor, first_name: str, value: Any, name: str) -> tf.Tensor:
    """Converts a tensor that must have the type of another."""
    tensor = tf.convert_to_tensor(value, dtype_hint=first.dtype, name=name)
    if tensor.dtype != first.dtype:
        raise TypeError(f"{name} is {tensor.dtype.name}, but {first_name} is {first.dtype.name}")
    return tensor


def box_type(features: tf.Tensor) -> tf.DType:
    return _BOX_TYPES[features.dtype]


def as_box_type(value: Any, features: tf.Tensor, name: str) -> tf.Tensor:
    dtype = box_type(features)
    refuse_rounded(value, name)
    if not isinstance(value, tf.Tensor):
        value = tf.convert_to_tensor(value, dtype_hint=dtype)
    return value if value.dtype is dtype else tf.cast(value, dtype)


def as_coordinates(values: Mapping[str, Any], least: tf.DType = tf.float32) -> list[Any]:
    """Converts the named grids, points or boxes to one type, and refuses those in 16 bits.

    The type is float64 if `least` or any value is, so nothing is narrowed. Ragged values stay so.
    """
    for name, value in values.items():
        refuse_rounded(value, name)
    parts = tf.nest.flatten([*values.values()])
    is_double = any(getattr(part, "dtype", None) == np.float64 for part in parts)
    dtype = tf.float64 if is_double else least
    return [_as_real(value, dtype, name) for name, value in values.items()]


def _as_real(value: Any, dtype: tf.DType, name: str) -> Any:
    if not isinstance(value, (tf.Tensor, tf.RaggedTensor)):
        # Only Python's floats need a hint. With one, integers would be rounded at once.
        has_floats = any(isinstance(part, float) for part in tf.nest.flatten(value))
        value = tf.convert_to_tensor(value, dtype_hint=dtype if has_floats else None, name=name)
    if not (value.dtype.is_floating or value.dtype.is_integer):
        raise TypeError(f"{name} must hold real numbers, not {value.dtype.name}")
    if value.dtype is dtype:
        return value
    if value.dtype.is_floating or value.dtype.size < dtype.size:
        return tf.cast(value, dtype)
    return tf.ragged.map_flat_values(lambda whole: _cast_exactly(whole, dtype, name), value)


def _cast_exactly(integers: tf.Tensor, dtype: tf.DType, name: str) -> tf.Tensor:
    digits, real = np.finfo(dtype.as_numpy_dtype).nmant + 1, tf.cast(integers, dtype)
    message = (
        f"{name} has an integer of 2^{digits} or more, which {dtype.name} would round. "
        "Subtract an origin first" + (", or cast it to float64" if dtype == tf.float32 else "")
    )
    return checked(real, tf.reduce_all(tf.abs(real) < 2.0**digits), message)


def as_setting(value: Any, features: tf.Tensor, name: str) -> tf.Tensor:
    """Converts a scale or an image's size, which is a tensor, a number or a list of numbers."""
    dtype = box_type(features)
    if isinstance(value, float):
        return tf_private.scalar(float_attr(value, name, dtype), dtype)
    refuse_rounded(value, name)
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, (list, tuple)):
        value = [float_attr(part, name, dtype) for part in value]
    return as_box_type(float_attr(value, name, dtype), features, name)


def as_float(value: Any, name: str) -> float:
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"{name} is an integer that does not fit in a float") from None


def is_usual_float(value: Any) -> bool:
    """Whether this is a positive Python float that fits in float32 and float64."""
    return type(value) is float and _SMALLEST_FLOAT32 <= value <= _LARGEST_FLOAT32


def float_attr(value: Any, name: str, dtype: tf.DType = tf.float32) -> Any:
    """Refuses a number that `dtype` would turn into zero or infinity. A tensor passes as it is."""
    if is_usual_float(value) or not isinstance(value, (float, numbers.Real)):
        return value
    value = as_float(value, name)
    limits = np.finfo(dtype.as_numpy_dtype)
    if 0 < abs(value) < float(limits.tiny) or float(limits.max) < abs(value) < math.inf:
        refuse(f"{name} is {value}, which does not fit in {dtype.name}")
    return value


def int_attr(value: Any, name: str, limits: str | None = None) -> int:
    """`limits` says what the op accepts, for an argument that the ROI ops do not have."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if abs(number) >= 2**31:
        refuse(f"{name} is {number}, but must be {limits or _LIMITS[name]}")
    return number


def pair_attr(value: Any, name: str) -> tuple[int, int]:
    if type(value) is int:
        return (int_attr(value, name),) * 2
    height, width = pair(value, name)
    return int_attr(height, name), int_attr(width, name)


def pair(value: Any, name: str) -> tuple[int, int]:
    try:
        try:
            height = width = operator.index(value)
        except TypeError:
            height, width = map(operator.index, value)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be an integer or a pair of integers, not {value!r}") from None
    return height, width
