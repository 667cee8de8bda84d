"""What the fallbacks of the point cloud ops share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ...common.stock.checks import all_of, require, require_equal
from ...common.stock.tensors import dimensions, with_zero_row

_MOST_UNROLLED = 3


class Ranges(NamedTuple):
    """Where a squared distance needs another scale. The first two are those of distance.h."""

    scale: float
    least_distance: float
    # Coordinates between these magnitudes, and zeros, need no scale.
    smallest_safe: float
    largest_safe: float


RANGES = {
    tf.float32: Ranges(2.0**92, 2.0**-64, 2.0**-39, 2.0**45),
    tf.float64: Ranges(2.0**700, 2.0**-800, 2.0**-458, 2.0**490),
}


class Batch:
    """A ragged batch with one spare row, which is also a last cloud of its own."""

    def __init__(self, ragged: tf.RaggedTensor) -> None:
        self.rows, self.width = dimensions(ragged.values, 2)
        self.table = with_zero_row(ragged.values)
        self.starts = tf.cast(ragged.row_splits, tf.int32)
        self.lengths = tf.concat([self.starts, [self.rows + 1]], 0)[1:] - self.starts

    def require_clouds_of(self, other: Batch) -> Any:
        ours, theirs = (dimensions(batch.starts, 1) for batch in (self, other))
        return require_equal(ours, theirs, "both batches must have the same number of clouds")

    def without_spare(self, results: tf.Tensor) -> tf.Tensor:
        return tf.gather(results, tf.range(self.rows))


def fold(count: Any, step: Callable[[Any, tf.Tensor], tf.Tensor], first: tf.Tensor) -> tf.Tensor:
    """Takes the steps in order, so that a sum has the kernel's rounding."""
    if isinstance(count, int) and count <= _MOST_UNROLLED:
        for number in range(count):
            first = step(number, first)
        return first
    return tf.while_loop(
        lambda number, _: number < count,
        lambda number, value: (number + 1, step(number, value)),
        (tf.constant(0), first),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None] * first.shape.rank)),
        parallel_iterations=1,
    )[1]


def require_finite(table: tf.Tensor) -> tf.Tensor:
    return require(all_of(tf.abs(table) < np.inf), "a coordinate is not finite")


def part_of_each(starts: tf.Tensor, items: tf.Tensor) -> tf.Tensor:
    """For each item, the last part that starts at or before it. LiteRT has no `searchsorted`."""
    numbers, parts = tf.range(items), tf.size(starts)

    def narrow(reach: tf.Tensor, found: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        step = (reach + 1) // 2
        tried = tf.minimum(found + step, parts - 1)
        return reach - step, tf.where(tf.gather(starts, tried) <= numbers, tried, found)

    return tf.while_loop(
        lambda reach, _: reach > 0,
        narrow,
        (parts, tf.zeros_like(numbers)),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None])),
        parallel_iterations=1,
    )[1]
