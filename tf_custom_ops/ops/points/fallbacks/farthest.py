"""Farthest point sampling in stock TensorFlow ops."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from ...common.stock.checks import all_of, require
from ...common.stock.chunks import map_in_chunks
from ...common.stock.tensors import new_axes
from .batches import RANGES, Batch, require_finite


def farthest_point_sample(*, points: tf.RaggedTensor, count: tf.Tensor) -> tf.Tensor:
    batch = Batch(points)
    table, splits, lengths = batch.table, batch.starts, batch.lengths
    count = tf.cast(tf.reshape(count, []), tf.int32)
    count += require(count >= 0, "count must not be negative")
    count += require(all_of(lengths >= tf.minimum(count, 1)), "a cloud of points is empty")
    count += require_finite(table)
    lengths, steps = tf.maximum(lengths, 1), tf.maximum(count, 1)
    reductions, magnifications = _needed_scales(table)

    def compute(chosen: tf.Tensor, longest: tf.Tensor) -> tf.Tensor:
        starts, sizes = (new_axes(tf.gather(part, chosen), 1) for part in (splits, lengths))
        # A short cloud repeats its last point, which loses every tie to the original.
        padded = tf.gather(table, starts + tf.minimum(tf.range(longest), sizes - 1))
        picks = _pick(padded, tf.minimum(steps, longest), reductions, magnifications)
        places = tf.range(steps) % sizes * tf.size(chosen) + new_axes(tf.range(tf.size(chosen)), 1)
        return tf.gather(picks, places)

    indices = map_in_chunks(
        compute,
        sizes=lengths,
        extents=[lengths],
        cost=lambda longest: longest * tf.cast(batch.width * tf.size(reductions), tf.float32),
        shape=[steps],
        dtype=tf.int32,
    )
    return indices[:, :count]


def _needed_scales(table: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the factors of the coordinates and of their differences. Most clouds need only 1."""
    ranges, magnitudes = RANGES[table.dtype], tf.abs(table)
    has_huge = tf.reduce_max(magnitudes) > ranges.largest_safe
    has_tiny = tf.reduce_any((magnitudes > 0) & (magnitudes < ranges.smallest_safe))
    needed = tf.range(1 - tf.cast(has_huge, tf.int32), 2 + tf.cast(has_tiny, tf.int32))
    reductions, magnifications = (
        tf.gather(tf.constant(factors, table.dtype), needed)
        for factors in ([1 / ranges.scale, 1, 1], [1, 1, ranges.scale])
    )
    return reductions, magnifications


def _pick(
    clouds: tf.Tensor, steps: tf.Tensor, reductions: tf.Tensor, magnifications: tf.Tensor
) -> tf.Tensor:
    """Returns `[steps * clouds]` indices. The distances are `[scales, clouds, points]`."""
    dtype, rows, size = clouds.dtype, tf.shape(clouds)[0], tf.shape(clouds)[1]
    factors, magnifications = new_axes(reductions, 1, 2), new_axes(magnifications, 1, 2)
    by_axis = new_axes(tf.transpose(clouds, [2, 0, 1]), 1) * factors
    flat = tf.reshape(clouds, [rows * size, tf.shape(clouds)[2]])
    is_last = new_axes(tf.equal(tf.range(tf.size(reductions)), tf.size(reductions) - 1), 1)

    def add_pick(
        step: tf.Tensor, latest: tf.Tensor, picks: tf.Tensor, nearest: tf.Tensor
    ) -> tuple[tf.Tensor, ...]:
        centres = tf.transpose(tf.gather(flat, tf.range(rows) * size + latest))
        differences = (by_axis - new_axes(centres, 1, 3) * factors) * magnifications
        # Unlike a reduction, a running sum adds the axes in the kernel's order in every runtime.
        distances = tf.gather(tf.cumsum(differences * differences), tf.shape(by_axis)[0] - 1)
        # A pick is marked with a negative distance, so that its duplicates come before it.
        is_latest = tf.cast(tf.equal(tf.range(size), new_axes(latest, 1)), dtype)
        nearest = tf.minimum(nearest, distances - is_latest)
        suits = (tf.reduce_max(nearest, 2) >= RANGES[dtype].least_distance) | is_last
        scale = tf.argmax(tf.cast(suits, tf.int32), 0, tf.int32)
        farthest = tf.reshape(tf.argmax(nearest, 2, tf.int32), [-1])
        latest = tf.gather(farthest, scale * rows + tf.range(rows))
        return step + 1, latest, tf.concat([picks, latest], 0), nearest

    first = tf.zeros([rows], tf.int32)
    far = tf.fill([tf.size(reductions), rows, size], tf.constant(np.inf, dtype))
    return tf.while_loop(
        lambda step, *_: step < steps,
        add_pick,
        (tf.constant(1), first, first, far),
        shape_invariants=tuple(tf.TensorShape([None] * rank) for rank in (0, 1, 1, 3)),
        parallel_iterations=1,
    )[2]
