"""The public functions that choose fewer points to stand for a cloud."""

from __future__ import annotations

from typing import Any, NamedTuple

import tensorflow as tf

from ...runtime.functions import builtin_function
from ..common.arguments import as_setting, int_attr
from ..common.refusals import refuse
from .clouds import as_clouds, as_features_of
from .library import LIBRARY


class Voxels(NamedTuple):
    """The occupied voxels of each cloud.

    Attributes:
        points: Ragged `[clouds, voxels, dimensions]`, the mean of each voxel's points.
        features: Ragged `[clouds, voxels, channels]`, the mean of their features. It has no
            channels if no features were given.
        indices: int32 `[clouds, points]`, each input point's voxel. It is ragged if the input was.
        counts: Ragged int32 `[clouds, voxels]`, the number of points in each voxel.
    """

    points: tf.RaggedTensor
    features: tf.RaggedTensor
    indices: tf.Tensor | tf.RaggedTensor
    counts: tf.RaggedTensor


@builtin_function
def farthest_point_sample(points: Any, count: Any, *, name: str | None = None) -> Any:
    """Picks point 0 of each cloud, and then always the point farthest from those picked so far.

    The lowest index wins a tie. No index repeats while a cloud has points that were not picked,
    even if they are duplicates. After that, its indices start again in the same order.

    Args:
        points: `[clouds, points, dimensions]`, dense or ragged. The coordinates must be finite,
            and no cloud may be empty unless `count` is 0.
        count: How many points to pick from each cloud, as an integer or a scalar tensor.
        name: A name for the operation.

    Returns:
        int32 `[clouds, count]`, for `tf.gather(points, indices, batch_dims=1)`.
    """
    (clouds,) = as_clouds({"points": points})
    return LIBRARY.load().TfOps_FarthestPointSample(
        **clouds.without_gradient().inputs("points"), count=_as_count(count), name=name
    )


@builtin_function
def voxel_subsample(
    points: Any, voxel_size: Any, features: Any = None, *, name: str | None = None
) -> Voxels:
    """Replaces the points in each voxel of a grid by their mean.

    A point `p` lies in the voxel `floor(p / voxel_size)`, computed in the points' dtype. A cloud's
    voxels are sorted by their first axis, then by the second, and so on. Gradients go to the points
    and the features. XLA cannot compile this function, because its shapes depend on the data.

    Args:
        points: `[clouds, points, dimensions]`, dense or ragged. The coordinates must be finite.
        voxel_size: A voxel's side, or one side for each axis. It may be a tensor.
        features: `[clouds, points, channels]`, with a row for each point.
        name: A name for the operations.

    Returns:
        The tuple `(points, features, indices, counts)`. See `Voxels`.
    """
    (clouds,) = as_clouds({"points": points})
    library = LIBRARY.load()
    with tf.name_scope(name or "voxel_subsample"):
        voxels, members, counts, row_splits = library.TfOps_VoxelGroups(
            **clouds.without_gradient().inputs("points"),
            voxel_size=_as_sides(voxel_size, clouds.values),
        )
        means = library.tf_ops_voxel_mean(clouds.values, members, counts)
        if features is None:
            mean_features = tf.zeros([tf.shape(counts, tf.int64)[0], 0], means.dtype)
        else:
            rows = as_features_of(clouds, features)
            mean_features = library.tf_ops_voxel_mean(rows.values, members, counts)
        means, mean_features, counts = (
            clouds.ragged(values, row_splits) for values in (means, mean_features, counts)
        )
        return Voxels(means, mean_features, clouds.batched(voxels), counts)


def _as_count(count: Any) -> tf.Tensor:
    if not (tf.is_tensor(count) or hasattr(count, "__tf_tensor__")):
        return tf.constant(int_attr(count, "count", "from 0 to 2^31 - 1"), tf.int64)
    count = tf.convert_to_tensor(count)
    if not count.dtype.is_integer:
        raise TypeError(f"count must be an integer, not {count.dtype.name}")
    return tf.cast(count, tf.int64)


def _as_sides(voxel_size: Any, points: tf.Tensor) -> tf.Tensor:
    """Returns a side for each axis, in the points' dtype."""
    sides = tf.stop_gradient(as_setting(voxel_size, points, "voxel_size"))
    if sides.shape.rank not in (None, 0, 1):
        refuse(f"voxel_size must be a number or one for each axis, but has the shape {sides.shape}")
    return sides if sides.shape.rank == 1 else tf.broadcast_to(sides, tf.shape(points)[1:])
