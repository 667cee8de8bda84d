"""Dense and ragged batches of point clouds, in the one form that the ops take."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from ..common.arguments import as_coordinates, as_features
from ..common.refusals import checked, refuse
from ..common.stock.tensors import dimensions


@dataclass(frozen=True)
class Clouds:
    """The points of all clouds end to end, or their features.

    Attributes:
        values: `[points, dimensions]`.
        row_splits: int64 `[clouds + 1]`. Cloud i starts at `row_splits[i]`.
        dense_shape: The clouds and the points in each, or None if the batch was ragged.
        splits_type: The type of the row splits that the caller's ragged batch had.
    """

    values: tf.Tensor
    row_splits: tf.Tensor
    dense_shape: tuple[Any, Any] | None
    splits_type: tf.DType = tf.int64

    @classmethod
    def of(cls, batch: tf.Tensor | tf.RaggedTensor, name: str) -> Clouds:
        if batch.shape.rank not in (None, 3):
            refuse(
                f"{name} must be [clouds, points, values of a point], but is {batch.shape}. Pass "
                f"{name}[None] for a single cloud, or {name}[..., None] for one value a point"
            )
        if isinstance(batch, tf.RaggedTensor):
            splits = batch.row_splits
            return cls(
                _as_matrix(batch.values, name), tf.cast(splits, tf.int64), None, splits.dtype
            )
        clouds, points, width = (_int64(size) for size in dimensions(batch, 3))
        if isinstance(clouds, int) and isinstance(points, int):
            row_splits = tf.constant(np.arange(clouds + 1, dtype=np.int64) * points)
        else:
            row_splits = tf.range(clouds + 1, dtype=tf.int64) * points
        return cls(_reshape(batch, [clouds * points, width]), row_splits, (clouds, points))

    def inputs(self, name: str) -> dict[str, tf.Tensor]:
        """The keyword arguments for an op's ragged input, in its raw form such as `TfOps_Name`."""
        return {name: self.values, f"{name}_splits": self.row_splits}

    def without_gradient(self) -> Clouds:
        return replace(self, values=tf.stop_gradient(self.values))

    def ragged(self, values: tf.Tensor, row_splits: tf.Tensor) -> tf.RaggedTensor:
        """TensorFlow refuses to combine ragged tensors whose row splits differ in type."""
        row_splits = tf.cast(row_splits, self.splits_type)
        return tf.RaggedTensor.from_row_splits(values, row_splits, validate=False)

    def batched(self, values: tf.Tensor) -> Any:
        """Splits a row for each point into clouds, which are ragged if these were."""
        if self.dense_shape is None:
            return self.ragged(values, self.row_splits)
        row = map(_int64, dimensions(values, values.shape.rank)[1:])
        return _reshape(values, [*self.dense_shape, *row])


def as_clouds(batches: Mapping[str, Any]) -> list[Clouds]:
    """Converts the named batches of coordinates to one type, which is float32 or float64."""
    for name, batch in batches.items():
        _refuse_uneven_list(batch, name)
    return [Clouds.of(batch, name) for name, batch in zip(batches, as_coordinates(batches))]


def as_features_of(points: Clouds, features: Any) -> Clouds:
    """Converts `[clouds, points, channels]`, which must have a row for each of these points."""
    if isinstance(features, tf.RaggedTensor):
        features = features.with_flat_values(as_features(features.flat_values))
    else:
        features = as_features(features)
    clouds = Clouds.of(features, "features")
    message = "features must have one row for each point of each cloud"
    shapes = points.dense_shape, clouds.dense_shape
    if all(isinstance(size, int) for size in tf.nest.flatten(shapes)):
        if shapes[0] != shapes[1]:
            refuse(f"{message}, but starts with {shapes[1]}, not {shapes[0]}")
        return clouds
    # Joining them both ways round compares them without broadcasting, even if their sizes differ.
    ours, theirs = points.row_splits, clouds.row_splits
    is_same = tf.equal(tf.concat([ours, [-1], theirs], 0), tf.concat([theirs, [-1], ours], 0))
    return replace(clouds, values=checked(clouds.values, tf.reduce_all(is_same), message))


def _refuse_uneven_list(batch: Any, name: str) -> None:
    if not isinstance(batch, (list, tuple)):
        return
    sizes = {len(cloud) for cloud in batch if isinstance(cloud, (list, np.ndarray))}
    sizes |= {
        cloud.shape[0] for cloud in batch if tf.is_tensor(cloud) and cloud.shape.rank == 2
    } - {None}
    if len(sizes) > 1:
        raise TypeError(
            f"{name} is a list of clouds of different sizes. Join them with tf.ragged.stack"
        )


def _int64(size: Any) -> Any:
    """The points of all clouds together may be too many for int32."""
    return size if isinstance(size, int) else tf.cast(size, tf.int64)


def _reshape(tensor: tf.Tensor, shape: list[Any]) -> tf.Tensor:
    if not all(isinstance(size, int) for size in shape):
        return tf.reshape(tensor, tf.stack([tf.cast(size, tf.int64) for size in shape]))
    return tf.reshape(tensor, shape)


def _as_matrix(points: tf.Tensor | tf.RaggedTensor, name: str) -> tf.Tensor:
    """`tf.ragged.constant` makes the last axis ragged too, unless it is told not to."""
    if not isinstance(points, tf.RaggedTensor):
        return points
    widths = points.row_lengths()
    width = tf.maximum(tf.reduce_max(widths), 0) if points.shape[1] is None else points.shape[1]
    message = f"the points of {name} must all have the same number of dimensions"
    count = checked(points.nrows(), tf.reduce_all(tf.equal(widths, width)), message)
    return _reshape(points.values, [count, width])
