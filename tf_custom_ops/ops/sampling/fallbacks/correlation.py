"""The correlation in stock TensorFlow ops. It takes one shift at a time, to bound its memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ...common.stock.checks import require, require_equal
from ...common.stock.tensors import dimensions, new_axes, with_zero_row


def correlation(*, a: tf.Tensor, b: tf.Tensor, radius: int, spacing: int = 1) -> tf.Tensor:
    images, height, width, channels = shape = dimensions(a, 4)
    zero = require_equal(dimensions(b, 4), shape, "a and b must have the same shape")
    if not (isinstance(channels, int) and channels):
        zero += require(channels >= 1, "the maps must have at least one channel")
    pixels, side = images * height * width + zero, 2 * radius + 1
    # The last row stands for every pixel outside the map. It is also a spare one.
    ours, theirs = (with_zero_row(tf.reshape(x, [pixels, channels + zero])) for x in (a, b))
    pixel = tf.range(pixels + 1)
    line = pixel // tf.maximum(width, 1)
    x, y = pixel - line * width, line - line // tf.maximum(height, 1) * height

    def costs_at(down: tf.Tensor, across: tf.Tensor) -> tf.Tensor:
        is_inside = (y + down >= 0) & (y + down < height) & (x + across >= 0) & (x + across < width)
        is_inside &= pixel < pixels
        # Both factors are zero outside, so that an infinity in `a` does not become NaN.
        factors = [
            tf.gather(values, tf.where(is_inside, place, pixels))
            for values, place in [(ours, pixel), (theirs, pixel + down * width + across)]
        ]
        return new_axes(tf.reduce_sum(factors[0] * factors[1], 1), 0)

    def for_each_shift(compute: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
        def add(index: tf.Tensor, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return index + 1, tf.concat([rows, compute((index - radius) * spacing)], 0)

        _, rows = tf.while_loop(
            lambda index, _: index < side,
            add,
            (tf.constant(0), tf.zeros([1, pixels + 1], a.dtype)),
            shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, None])),
            parallel_iterations=1,
        )
        return tf.slice(rows, [1, 0], [-1, -1])

    sums = for_each_shift(lambda down: for_each_shift(lambda across: costs_at(down, across)))
    costs = tf.transpose(tf.reshape(sums, [side * side, pixels + 1])) / tf.cast(channels, a.dtype)
    # Unlike a reshape, this keeps the shape of an empty output in ONNX.
    lines = new_axes(tf.range(images), 1) * height + tf.range(height)
    return tf.gather(costs, new_axes(lines, 2) * width + tf.range(width))


FALLBACKS: dict[str, Callable[..., Any]] = {"TfOps>Correlation": correlation}
