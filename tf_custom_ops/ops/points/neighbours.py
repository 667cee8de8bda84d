"""The public functions that search for neighbours."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import tensorflow as tf

from ...runtime.functions import builtin_function
from ..common.arguments import as_float, as_setting, int_attr
from .clouds import Clouds, as_clouds, as_features_of
from .library import LIBRARY

_LIMITS_OF_K = "from 1 to 2147483647"


class Neighbours(NamedTuple):
    """The result of `knn`. Both parts are `[clouds, queries, k]`."""

    squared_distances: Any
    indices: Any


class Balls(NamedTuple):
    """The result of `ball_query`: `[clouds, queries, k]` and `[clouds, queries]`."""

    indices: Any
    counts: Any


class ChamferDistances(NamedTuple):
    """The result of `chamfer_distance`: a squared distance for each point of `a` and of `b`."""

    a_to_b: Any
    b_to_a: Any


@builtin_function
def knn(points: Any, queries: Any, k: int, *, name: str | None = None) -> Neighbours:
    """Finds the `k` points that are nearest to each query, exactly.

    The nearest comes first, and the lower index comes first at a tie. If a cloud has fewer than
    `k` points, the other columns repeat the nearest index, with an infinite distance that has no
    gradient. The distances have gradients to `points` and `queries`.

    Args:
        points: `[clouds, points, dimensions]` in float32 or float64, dense or a `tf.RaggedTensor`.
        queries: `[clouds, queries, dimensions]`, likewise. The results are ragged if this is.
        k: How many neighbours each query gets.
        name: A name for the operation.

    Returns:
        The squared distances, and the int32 indices within each cloud.

    Raises:
        tf.errors.InvalidArgumentError: A shape is invalid, a coordinate is not finite, or a cloud
            has queries but no points.
    """
    with tf.name_scope(name or "knn"):
        points, queries = as_clouds({"points": points, "queries": queries})
        indices, distances = _nearest(points, queries, k, with_distances=True)
        return Neighbours(queries.batched(distances), queries.batched(indices))


@builtin_function
def ball_query(points: Any, queries: Any, radius: Any, k: int, *, name: str | None = None) -> Balls:
    """Finds the first `k` points, by index, that are nearer to each query than `radius`.

    As in PointNet++, the first of them fills the rest of the row. An empty ball has the count 0,
    and the index 0 throughout.

    Args:
        points: `[clouds, points, dimensions]` in float32 or float64, dense or a `tf.RaggedTensor`.
        queries: `[clouds, queries, dimensions]`, likewise. The results are ragged if this is.
        radius: A number or a scalar tensor. A point at exactly this distance is outside.
        k: The most points that a query gets.
        name: A name for the operation.

    Returns:
        The int32 indices within each cloud, and how many of them were found, which is at most `k`.

    Raises:
        tf.errors.InvalidArgumentError: A shape is invalid, a coordinate is not finite, the radius
            is negative or NaN, or a cloud has queries but no points.
    """
    with tf.name_scope(name or "ball_query"):
        points, queries = as_clouds({"points": points, "queries": queries})
        found = LIBRARY.load().TfOps_NeighboursInBall(
            **points.without_gradient().inputs("points"),
            **queries.without_gradient().inputs("queries"),
            radius=tf.stop_gradient(as_setting(radius, points.values, "radius")),
            k=int_attr(k, "k", _LIMITS_OF_K),
        )
        return Balls(*map(queries.batched, found))


@builtin_function
def chamfer_distance(a: Any, b: Any, *, name: str | None = None) -> ChamferDistances:
    """Returns each point's squared distance to the nearest point of the other cloud.

    The usual loss is the sum of the two results' means. Gradients go to both clouds, and at a tie
    to the point with the lower index.

    Args:
        a: `[clouds, points, dimensions]` in float32 or float64, dense or a `tf.RaggedTensor`.
        b: Likewise, with its own numbers of points.
        name: A name for the operation.

    Returns:
        `[clouds, points of a]` and `[clouds, points of b]`. Each is ragged if its argument is.

    Raises:
        tf.errors.InvalidArgumentError: A shape is invalid, a coordinate is not finite, or only one
            cloud of a pair is empty.
    """
    with tf.name_scope(name or "chamfer_distance"):
        a, b = as_clouds({"a": a, "b": b})
        in_b, in_a = LIBRARY.load().TfOps_NeighboursBothWays(
            **a.without_gradient().inputs("a"), **b.without_gradient().inputs("b")
        )
        return ChamferDistances(
            a.batched(tf.squeeze(_distances(b, a, in_b), 1)),
            b.batched(tf.squeeze(_distances(a, b, in_a), 1)),
        )


@builtin_function
def knn_interpolate(
    points: Any,
    features: Any,
    queries: Any,
    k: int = 3,
    power: float = 2.0,
    *,
    name: str | None = None,
) -> Any:
    """Gives each query the mean of its `k` nearest points' features, weighted by inverse distance.

    The weights are proportional to `1 / distance**power`, with no epsilon, so the scale of the
    coordinates does not matter. A query on a point gets that point's features, or the mean over
    those neighbours that coincide with it. A cloud with fewer than `k` points uses them all.
    Gradients go to all three tensors.

    Args:
        points: `[clouds, points, dimensions]` in float32 or float64, dense or a `tf.RaggedTensor`.
        features: `[clouds, points, channels]` in float32, float64, float16 or bfloat16, likewise.
        queries: `[clouds, queries, dimensions]`, likewise. The result is ragged if this is.
        k: How many neighbours each query uses.
        power: From 0.5 to 64. PointNet++ and PyTorch Geometric use 2, and MMCV uses 1.
        name: A name for the operation.

    Returns:
        `[clouds, queries, channels]`, in the type of `features`.

    Raises:
        tf.errors.InvalidArgumentError: A shape is invalid, a coordinate is not finite, or a cloud
            has queries but no points.
    """
    with tf.name_scope(name or "knn_interpolate"):
        points, queries = as_clouds({"points": points, "queries": queries})
        features = as_features_of(points, features)
        searched = points.without_gradient(), queries.without_gradient()
        (indices, _), library = _nearest(*searched, k, with_distances=False), LIBRARY.load()
        is_double = tf.float64 in (points.values.dtype, features.values.dtype)
        points, wide_features, queries = (
            replace(part, values=tf.cast(part.values, tf.float64 if is_double else tf.float32))
            for part in (points, features, queries)
        )
        weights = library.TfOps_NeighbourWeights(
            **points.inputs("points"),
            **queries.inputs("queries"),
            indices=indices,
            power=as_float(power, "power"),
        )
        sums = library.TfOps_NeighbourSum(
            **wide_features.inputs("features"),
            **replace(queries, values=weights).inputs("weights"),
            indices=indices,
        )
        return queries.batched(tf.cast(sums, features.values.dtype))


def _nearest(points: Clouds, queries: Clouds, k: Any, with_distances: bool) -> Any:
    return LIBRARY.load().TfOps_NeighboursNearest(
        **points.inputs("points"),
        **queries.inputs("queries"),
        k=int_attr(k, "k", _LIMITS_OF_K),
        with_distances=with_distances,
    )


def _distances(points: Clouds, queries: Clouds, indices: tf.Tensor) -> tf.Tensor:
    return LIBRARY.load().TfOps_NeighbourDistances(
        **points.inputs("points"), **queries.inputs("queries"), indices=indices
    )
