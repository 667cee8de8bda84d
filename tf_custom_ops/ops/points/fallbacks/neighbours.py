"""The ops that follow a search, in stock TensorFlow ops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ...common.stock.checks import all_of, require, require_equal
from ...common.stock.tensors import dimensions, new_axes, with_zero_row
from .batches import Batch, fold, part_of_each


def _rows_of(points: Batch, queries: Batch, indices: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns each neighbour's row in the table, and whether its cloud has so many points."""
    rows, k = dimensions(indices, 2)
    checks = points.require_clouds_of(queries)
    checks += require_equal([rows], [queries.rows], "indices must have a row for each query")
    clouds = new_axes(part_of_each(queries.starts, tf.shape(queries.table)[0] + checks), 1)
    indices, sizes = with_zero_row(indices), tf.gather(points.lengths, clouds)
    checks = require(all_of(indices >= 0, indices < sizes), "an index is outside its cloud")
    return indices + tf.gather(points.starts, clouds) + checks, tf.range(k) < sizes


class _Pairs:
    """Each query with each of its neighbours."""

    def __init__(self, points: tf.RaggedTensor, queries: tf.RaggedTensor, indices: tf.Tensor):
        self.points, self.queries = Batch(points), Batch(queries)
        self.rows, self.is_found = _rows_of(self.points, self.queries, indices)
        widths = [self.points.width], [self.queries.width]
        self.rows += require_equal(*widths, "both must have the same dimensions")

    def fold(self, step: Callable[..., tf.Tensor]) -> tf.Tensor:
        """`step` gets the result so far, and both points' coordinates on one axis."""
        ours, theirs = tf.transpose(self.queries.table), tf.transpose(self.points.table)

        def add_axis(axis: Any, result: tf.Tensor) -> tf.Tensor:
            neighbours = tf.gather(tf.gather(theirs, axis), self.rows)
            return step(result, new_axes(tf.gather(ours, axis), 1), neighbours)

        return fold(self.points.width, add_axis, tf.zeros([1, 1], ours.dtype))


def distances(
    *, points: tf.RaggedTensor, queries: tf.RaggedTensor, indices: tf.Tensor
) -> tf.Tensor:
    pairs = _Pairs(points, queries, indices)
    sums = pairs.fold(lambda sums, query, point: sums + (query - point) * (query - point))
    infinity = tf.constant(np.inf, sums.dtype)
    return pairs.queries.without_spare(tf.where(pairs.is_found, sums, infinity))


def weights(
    *, points: tf.RaggedTensor, queries: tf.RaggedTensor, indices: tf.Tensor, power: float = 2.0
) -> tf.Tensor:
    pairs = _Pairs(points, queries, indices)

    def step(query: tf.Tensor, point: tf.Tensor) -> tf.Tensor:
        """Halving first keeps a difference from overflowing."""
        return query * 0.5 - point * 0.5

    longest = pairs.fold(lambda most, *ends: tf.maximum(most, tf.abs(step(*ends))))
    coincides = tf.cast(tf.equal(longest, 0), longest.dtype)
    unit = longest + coincides
    far = pairs.fold(lambda sums, *ends: sums + tf.square(step(*ends) / unit))
    near = pairs.fold(
        lambda sums, *ends: sums + tf.square(tf.gather(step(*ends), [0], axis=1) / unit)
    )
    shares = (near + coincides) / (far + coincides)
    shares = (shares if power == 2 else shares ** (power / 2)) * tf.cast(pairs.is_found, far.dtype)
    return pairs.queries.without_spare(shares / tf.reduce_sum(shares, 1, keepdims=True))


def weighted_sum(
    *, features: tf.RaggedTensor, weights: tf.RaggedTensor, indices: tf.Tensor
) -> tf.Tensor:
    points, shares = Batch(features), Batch(weights)
    rows, _ = _rows_of(points, shares, indices)
    # A weight of 0 takes the spare row, since its own features may not be finite.
    rows = tf.where(tf.equal(shares.table, 0), points.rows, rows)

    def add_rank(rank: Any, sums: tf.Tensor) -> tf.Tensor:
        values = tf.gather(points.table, tf.gather(rows, rank, axis=1))
        return sums + new_axes(tf.gather(shares.table, rank, axis=1), 1) * values

    zeros = tf.zeros([shares.rows + 1, points.width], points.table.dtype)
    return shares.without_spare(fold(shares.width, add_rank, zeros))
