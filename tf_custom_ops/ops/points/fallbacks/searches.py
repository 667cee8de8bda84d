"""The searches in stock TensorFlow ops.

A search compares a chunk of queries with all the points of their cloud. It takes the time of all
pairs, but not their memory.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ...common.stock.checks import all_of, require, require_equal
from ...common.stock.tensors import clip, new_axes
from .batches import RANGES, Batch, fold, require_finite
from .neighbours import distances

_PAIRS_IN_A_CHUNK = 2**18


def _at_three_scales(table: tf.Tensor) -> tf.Tensor:
    """Returns `[dimensions, 3, rows]`, for the tiny, ordinary and huge distances of distance.h."""
    scale, by_axis = RANGES[table.dtype].scale, tf.transpose(table)
    # At a tiny distance, coordinates beyond 1 are equal, so clipping them changes no difference.
    return tf.stack([clip(by_axis, -1, 1) * scale, by_axis, by_axis * (1 / scale)], 1)


def _search(
    points: tf.RaggedTensor,
    queries: tf.RaggedTensor,
    k: int,
    choose: Callable[..., tuple[tf.Tensor, tf.Tensor]],
    checks: Any = 0,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the indices and the counts.

    `choose` gets the `[queries, points]` distances at each scale. It returns the indices of each
    query's best `k`, and how many of those count.
    """
    cloud, asking = Batch(points), Batch(queries)
    checks += cloud.require_clouds_of(asking)
    checks += require_equal([cloud.width], [asking.width], "both must have the same dimensions")
    checks += require_finite(cloud.table) + require_finite(asking.table)
    has_points = cloud.lengths + checks >= tf.minimum(asking.lengths, 1)
    checks += require(all_of(has_points), "a cloud is empty, so it has no neighbour to offer")
    targets, sources = _at_three_scales(cloud.table), _at_three_scales(asking.table)
    # Each chunk copies the results so far, so a smaller budget than their size would waste time.
    budget = tf.maximum(tf.shape(asking.table)[0] * k // 8, _PAIRS_IN_A_CHUNK)

    def add_chunk(done: tf.Tensor, results: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        number = tf.reduce_sum(tf.cast(asking.starts <= done, tf.int32)) - 1
        size = tf.gather(cloud.lengths, number)
        # A cloud of fewer than k points is padded with infinitely distant ones.
        columns = tf.range(tf.maximum(size, k))
        end = tf.gather(asking.starts + asking.lengths, number)
        limit = tf.minimum(done + tf.maximum(budget // tf.size(columns), 1), end)
        places = tf.gather(cloud.starts, number) + tf.minimum(columns, size - 1)
        ours, theirs = (
            tf.gather(sources, tf.range(done, limit), axis=2),
            tf.gather(targets, places, axis=2),
        )

        def add_axis(axis: Any, sums: tf.Tensor) -> tf.Tensor:
            steps = new_axes(tf.gather(ours, axis), 2) - new_axes(tf.gather(theirs, axis), 1)
            return sums + steps * steps

        padding = tf.gather(tf.constant([0, np.inf], ours.dtype), clip(columns + 1 - size, 0, 1))
        sums = fold(cloud.width, add_axis, new_axes(padding, 0, 0))
        indices, counts = choose(*(tf.gather(sums, scale) for scale in range(3)))
        counts = new_axes(tf.minimum(counts, size), 1)
        first = tf.gather(indices, [0], axis=1) * tf.minimum(counts, 1)
        indices = tf.where(tf.range(k) < counts, indices, first)
        return limit, tf.concat([results, tf.concat([indices, counts], 1)], 0)

    # The spare query is searched too, so the loop always runs and the checks are never pruned.
    _, results = tf.while_loop(
        lambda done, _: done <= asking.rows,
        add_chunk,
        (checks, tf.zeros([1, k + 1], tf.int32)),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, k + 1])),
        parallel_iterations=1,
    )
    indices, counts = tf.gather(results, tf.range(k), axis=1), tf.gather(results, k, axis=1)
    return tuple(tf.gather(part, tf.range(asking.rows) + 1) for part in (indices, counts))


def _count(holds: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(holds, tf.int32), 1)


def nearest(
    *, points: tf.RaggedTensor, queries: tf.RaggedTensor, k: int, with_distances: bool = True
) -> tuple[tf.Tensor, tf.Tensor | None]:
    indices = _nearest(points, queries, k)
    if not with_distances:
        return indices, None
    return indices, distances(points=points, queries=queries, indices=indices)


def _nearest(points: tf.RaggedTensor, queries: tf.RaggedTensor, k: int) -> tf.Tensor:
    def choose(tiny: tf.Tensor, plain: tf.Tensor, huge: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        is_tiny, is_finite = plain < RANGES[plain.dtype].least_distance, plain < np.inf
        last = tf.constant(-np.inf, plain.dtype)
        best = [
            tf.math.top_k(tf.where(belongs, -sums, last), k).indices
            for belongs, sums in [(is_tiny, tiny), (~is_tiny, plain), (~is_finite, huge)]
        ]
        # The three lists follow each other, each without its entries of another range.
        tinies, finites = (new_axes(_count(holds), 1) for holds in (is_tiny, is_finite))
        rank = tf.range(k)
        places = tf.where(rank < finites, k + rank - tinies, 2 * k + rank - finites)
        places = tf.where(rank < tinies, rank, places)
        places += 3 * k * new_axes(tf.range(tf.shape(plain)[0]), 1)
        return tf.gather(tf.reshape(tf.concat(best, 1), [-1]), places), _count(rank + tinies >= 0)

    return _search(points, queries, k, choose)[0]


def in_ball(
    *, points: tf.RaggedTensor, queries: tf.RaggedTensor, radius: tf.Tensor, k: int
) -> tuple[tf.Tensor, tf.Tensor]:
    ranges, radius = RANGES[radius.dtype], tf.reshape(radius, [1])
    small, reach, large = (tf.square(radius * by) for by in (ranges.scale, 1, 1 / ranges.scale))

    def choose(tiny: tf.Tensor, plain: tf.Tensor, huge: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        is_tiny, is_tiny_ball = plain < ranges.least_distance, reach < ranges.least_distance
        is_inside = (is_tiny & (tiny < small)) | (~is_tiny_ball & (plain < reach))
        is_inside |= ~(reach < np.inf) & (huge < large)
        firsts = tf.math.top_k(tf.cast(is_inside, tf.float32), k).indices
        return firsts, tf.minimum(_count(is_inside), k)

    checks = require(all_of(radius >= 0), "radius must be 0 or more")
    return _search(points, queries, k, choose, checks)


def both_ways(*, a: tf.RaggedTensor, b: tf.RaggedTensor) -> tuple[tf.Tensor, tf.Tensor]:
    return _nearest(b, a, 1), _nearest(a, b, 1)
