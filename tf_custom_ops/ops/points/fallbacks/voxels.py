"""Voxel-grid subsampling in stock TensorFlow ops.

Each function works on one spare row, which forms a last voxel of its own, and drops it at the end.
"""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from ...common.stock.checks import all_of, require, require_equal
from ...common.stock.tensors import clip, dimensions, new_axes, widened, with_zero_row
from .batches import part_of_each, require_finite


def voxel_groups(
    *, points: tf.RaggedTensor, voxel_size: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.RaggedTensor]:
    table, splits = with_zero_row(points.values), tf.cast(points.row_splits, tf.int32)
    limits, width = np.finfo(table.dtype.as_numpy_dtype), dimensions(table, 2)[1]
    zero = require_equal(dimensions(voxel_size, 1), [width], "voxel_size must have a side an axis")
    is_normal = all_of(voxel_size >= limits.tiny, voxel_size <= limits.max)
    zero += require(is_normal, "voxel_size must be positive and finite")
    zero += require_finite(table)
    rows = tf.shape(table)[0] + zero

    keys = _sort_keys(table, voxel_size)
    clouds = part_of_each(splits, rows)
    order = _sorted_by(clouds, _lexicographic_order(keys, rows))
    # The sort leaves each cloud in its own places, so `clouds` also describes the sorted points.
    previous = tf.maximum(tf.range(rows) - 1, 0)
    ordered = tf.gather(keys, order, axis=1)
    is_first = tf.reduce_any(tf.not_equal(ordered, tf.gather(ordered, previous, axis=1)), 0)
    is_first |= tf.equal(tf.gather(splits, clouds), tf.range(rows))

    numbers = tf.cumsum(tf.cast(is_first, tf.int32)) - 1
    starts = tf.cast(tf.reshape(tf.where(is_first), [-1]), tf.int32)
    voxel_splits = tf.gather(numbers, splits)
    voxels = tf.gather(numbers - tf.gather(voxel_splits, clouds), _ascending(order))
    counts = (tf.concat([starts, [rows]], 0)[1:] - starts)[:-1]
    ragged = tf.RaggedTensor.from_row_splits(
        counts, tf.cast(voxel_splits, tf.int64), validate=False
    )
    return voxels[:-1], tf.cast(order, tf.int64)[:-1], ragged


def _sort_keys(table: tf.Tensor, voxel_size: tf.Tensor) -> tf.Tensor:
    """Returns `[2 * dimensions, points]`: each axis's cell, and then its coordinate if far off."""
    first_gap = 2.0 ** (np.finfo(table.dtype.as_numpy_dtype).nmant + 1)
    # A divisor that depends on the points is not turned into a factor, which would round otherwise.
    quotients = table / tf.maximum(tf.minimum(table, 0), voxel_size)
    cells = clip(tf.floor(quotients), -first_gap, first_gap)
    # The quotient of a negative coordinate may have underflowed to zero.
    cells = tf.minimum(cells, tf.cast(table >= 0, table.dtype) * first_gap * 2 - 1)
    far_off = table * tf.cast(tf.abs(cells) >= first_gap, table.dtype)
    pairs = tf.stack([tf.transpose(cells), tf.transpose(far_off)], 1)
    return tf.reshape(pairs, [-1, tf.shape(table)[0]])


def _lexicographic_order(keys: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    return tf.while_loop(
        lambda left, _: left > 0,
        lambda left, order: (left - 1, _sorted_by(tf.gather(keys, left - 1), order)),
        (tf.shape(keys)[0], tf.range(rows)),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None])),
        parallel_iterations=1,
    )[1]


def _sorted_by(key: tf.Tensor, order: tf.Tensor) -> tf.Tensor:
    return tf.gather(order, _ascending(tf.gather(key, order)))


def _ascending(values: tf.Tensor) -> tf.Tensor:
    """Returns the indices that sort the values. Equal values keep their order."""
    return tf.math.top_k(-values, tf.size(values)).indices


def voxel_mean(*, values: tf.Tensor, members: tf.Tensor, counts: tf.Tensor) -> tf.Tensor:
    table = with_zero_row(widened(values))
    rows, channels = tf.shape(table)[0], dimensions(table, 2)[1]
    members = tf.concat([tf.cast(members, tf.int32), [rows - 1]], 0)
    counts = tf.concat([counts, [1]], 0)
    is_valid = all_of(counts > 0, tf.equal(tf.reduce_sum(counts), rows), members >= 0)
    rows += require(is_valid, "members and counts do not describe the rows of values")
    ends = tf.cumsum(counts)
    starts = ends - counts
    voxels = part_of_each(starts, rows)

    ordered = tf.gather(table, members)
    # Differences from the first row keep their digits far from the origin, as in the kernel.
    limits, firsts = np.finfo(table.dtype.as_numpy_dtype), tf.gather(ordered, starts)
    origins = _where_or_zero(tf.abs(firsts) <= limits.max * limits.eps / 4, firsts)
    sizes = new_axes(tf.cast(tf.gather(counts, voxels), table.dtype), 1)
    shares = with_zero_row((ordered - tf.gather(origins, voxels)) / sizes)
    limit = tf.concat([tf.gather(ends, voxels), [0]], 0)

    # Each round doubles how many rows a sum covers. No voxel is padded to the size of another.
    def double(reach: tf.Tensor, sums: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        partners = tf.range(rows + 1) + reach
        partners = tf.maximum(
            tf.minimum(partners, rows), tf.cast(partners >= limit, tf.int32) * rows
        )
        return reach * 2, sums + tf.gather(sums, partners)

    largest = tf.reduce_max(counts)
    known = channels if isinstance(channels, int) else None
    _, sums = tf.while_loop(
        lambda reach, _: reach < largest,
        double,
        (tf.constant(1), shares),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, known])),
        parallel_iterations=1,
    )
    return tf.cast(origins + tf.gather(sums, starts), values.dtype)[:-1]


def _where_or_zero(holds: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """tf2onnx may turn `tf.where` into a product, which would keep NaN and infinity."""
    flat = tf.concat([tf.zeros([1], values.dtype), tf.reshape(values, [-1])], 0)
    places = tf.reshape(tf.range(1, tf.size(flat)), tf.shape(values))
    return tf.gather(flat, places * tf.cast(holds, tf.int32))
