"""From what users pass to what the ops take."""

from __future__ import annotations

import operator
from typing import Any

import tensorflow as tf

_BOX_TYPES = {
    tf.float32: tf.float32,
    tf.float64: tf.float64,
    tf.float16: tf.float32,
    tf.bfloat16: tf.float32,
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


def as_box_type(value: Any, features: tf.Tensor) -> tf.Tensor:
    dtype = _BOX_TYPES[features.dtype]
    if isinstance(value, float):
        return tf.constant(value, dtype)
    if not isinstance(value, tf.Tensor):
        value = tf.convert_to_tensor(value, dtype_hint=dtype)
    return value if value.dtype is dtype else tf.cast(value, dtype)


def pair(value: Any, name: str) -> tuple[int, int]:
    try:
        try:
            height = width = operator.index(value)
        except TypeError:
            height, width = map(operator.index, value)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be an integer or a pair of integers, not {value!r}") from None
    return height, width
