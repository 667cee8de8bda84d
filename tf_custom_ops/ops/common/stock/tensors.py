"""Small operations that give the same values in TensorFlow, ONNX Runtime and LiteRT."""

from __future__ import annotations

from typing import Any

import tensorflow as tf


def with_rank(tensor: tf.Tensor, rank: int) -> tf.Tensor:
    return tensor if tensor.shape.rank == rank else tf.ensure_shape(tensor, [None] * rank)


def dimensions(tensor: tf.Tensor, rank: int) -> list[Any]:
    """Returns an integer for each dimension that the graph knows, and a tensor for each other."""
    tensor = with_rank(tensor, rank)
    known = tensor.shape.as_list()
    return [tf.shape(tensor)[axis] if size is None else size for axis, size in enumerate(known)]


def widened(tensor: tf.Tensor) -> tf.Tensor:
    """The kernels compute the 16-bit types in float32."""
    return tensor if tensor.dtype == tf.float64 else tf.cast(tensor, tf.float32)


def new_axes(tensor: tf.Tensor, *axes: int) -> tf.Tensor:
    """Inserts axes of size 1. LiteRT cannot index with `None` if two dimensions are unknown."""
    for axis in axes:
        tensor = tf.expand_dims(tensor, axis)
    return tensor


def count_up(count: Any, dtype: tf.DType) -> tf.Tensor:
    return tf.cast(tf.range(count), dtype)


def clip(values: tf.Tensor, lowest: Any, highest: Any) -> tf.Tensor:
    """Unlike in `tf.clip_by_value`, the limits broadcast, and `lowest` wins where they cross."""
    return tf.maximum(tf.minimum(values, highest), lowest)


def divide(values: tf.Tensor, divisor: int) -> tf.Tensor:
    """Divides by a positive number, which is made to depend on the values so that it stays one."""
    return values / tf.maximum(tf.minimum(values, 0), divisor)


def with_zero_row(*matrices: tf.Tensor) -> tf.Tensor:
    """Joins tensors along their first axis, and adds a last row of zeros."""
    row = dimensions(matrices[0], matrices[0].shape.rank)[1:]
    return tf.concat([*matrices, tf.zeros([1, *row], matrices[0].dtype)], 0)
