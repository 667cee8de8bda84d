"""Deformable convolution in stock TensorFlow ops, for runtimes that cannot load its kernel.

Like the kernel, it takes the filters' points one by one: it samples the input at a point, and
multiplies that by the point's filters. So the samples of all the points never exist at once.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from ..common.stock.checks import all_of, require, require_equal
from ..common.stock.tensors import dimensions, new_axes, widened, with_zero_row


class _Axis(NamedTuple):
    """The rows or the columns of a convolution."""

    size: Any
    kernel: Any
    stride: int
    padding: int
    dilation: int
    same_padding: bool
    derivative: int

    def output_size(self) -> Any:
        reach = 0 if self.same_padding else self.dilation * (self.kernel - 1)
        # The stride is added first, because ONNX rounds a negative quotient towards zero.
        return (self.size + 2 * self.padding - reach - 1 + self.stride) // self.stride

    def neighbours(
        self, place: tf.Tensor, point: tf.Tensor, offset: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Returns the two pixels around each sample, their weights, and whether they are read.

        `place` is each output's row or column. `offset` is `[samples]`, and the results are
        `[2, samples]`.
        """
        before = self.padding
        if self.same_padding:
            last = (self.output_size() - 1) * self.stride + (self.kernel - 1) * self.dilation
            before += tf.maximum(last + 1 - (self.size + 2 * self.padding), 0) // 2
        position = tf.cast(place * self.stride + (point * self.dilation - before), offset.dtype)
        position += offset
        is_near = (position >= -1) & (position < tf.cast(self.size, offset.dtype))
        position = tf.where(is_near, position, tf.zeros_like(position))
        fraction = position - tf.floor(position)
        low = tf.cast(tf.floor(position), tf.int32)
        reads = [is_near & (low >= 0), is_near & (low + 1 < self.size)]
        if self.derivative:
            weights = [-tf.ones_like(fraction), tf.ones_like(fraction)]
        else:
            weights = [1 - fraction, fraction]
            reads[1] &= fraction > 0
        is_read = tf.concat([new_axes(read, 0) for read in reads], 0)
        return tf.stack([low, low + 1]), tf.stack(weights), is_read


def deform_conv2d(
    *,
    input: tf.Tensor,
    offset: tf.Tensor,
    filters: tf.Tensor,
    mask: tf.Tensor | None = None,
    bias: tf.Tensor | None = None,
    strides: Sequence[int] = (1, 1),
    padding: Sequence[int] = (0, 0),
    dilations: Sequence[int] = (1, 1),
    same_padding: bool = False,
    derivative: Sequence[int] = (0, 0),
) -> tf.Tensor:
    images, height, width, channels = dimensions(input, 4)
    _, out_height, out_width, offsets = dimensions(offset, 4)
    *kernel, group_channels, out_channels = dimensions(filters, 4)
    rows, columns = (
        _Axis(size, kernel[i], strides[i], padding[i], dilations[i], same_padding, derivative[i])
        for i, size in enumerate([height, width])
    )
    checks = _check_shapes(input, offset, filters, mask, bias, rows, columns)
    # An unknown size waits for the checks, so that no division or reshape fails before them.
    images, channels, offsets = (
        size if isinstance(size, int) else size + checks for size in (images, channels, offsets)
    )
    points, groups = kernel[0] * kernel[1], channels // group_channels
    offset_groups = offsets // (2 * points)

    # There is a sample for each output pixel and offset group. The last pixel is a spare one.
    pixels = images * out_height * out_width
    samples = (pixels + 1) * offset_groups + checks
    sample = tf.range(samples)
    pixel, group = _split(sample, offset_groups)
    line, x = _split(pixel, tf.maximum(out_width, 1))
    image, y = _split(line, tf.maximum(out_height, 1))

    def by_point(values: tf.Tensor, each: Any) -> tf.Tensor:
        values = with_zero_row(tf.reshape(widened(values), [-1, offset_groups * each]))
        return tf.transpose(tf.reshape(values, [samples, each]))

    moves = by_point(offset, 2 * points)
    factors = None if mask is None else by_point(mask, points)
    zeros = images * height * width * offset_groups
    table = with_zero_row(tf.reshape(widened(input), [-1, channels // offset_groups]))
    matrices = tf.reshape(
        widened(filters), [points, group_channels, groups, out_channels // groups]
    )
    matrices = tf.transpose(matrices, [0, 2, 1, 3])

    def add_point(point: tf.Tensor, sums: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        down, across = _split(point, kernel[1])
        top, row_weights, has_row = rows.neighbours(y, down, tf.gather(moves, 2 * point))
        left, weights, has_column = columns.neighbours(x, across, tf.gather(moves, 2 * point + 1))
        if factors is not None:
            row_weights *= tf.gather(factors, point)
        is_read = new_axes(has_row, 1) & new_axes(has_column, 0) & (pixel < pixels)
        places = (
            new_axes(image * height + top, 1) * width + new_axes(left, 0)
        ) * offset_groups + group
        values = tf.gather(table, tf.where(is_read, places, zeros))
        shares = new_axes(row_weights, 1) * new_axes(weights, 0)
        values *= new_axes(tf.where(is_read, shares, tf.zeros_like(shares)), 3)
        values = tf.reduce_sum(tf.reshape(values, [4, (pixels + 1) * channels]), 0)
        values = tf.transpose(tf.reshape(values, [pixels + 1, groups, group_channels]), [1, 0, 2])
        return point + 1, sums + tf.matmul(values, tf.gather(matrices, point))

    _, sums = tf.while_loop(
        lambda point, _: point < points,
        add_point,
        (tf.constant(0), tf.zeros([groups, pixels + 1, out_channels // groups], table.dtype)),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None] * 3)),
        parallel_iterations=1,
    )
    sums = tf.reshape(tf.transpose(sums, [1, 0, 2]), [pixels + 1, out_channels])
    if bias is not None:
        sums += widened(bias)
    # Unlike a reshape, this keeps the shape of an empty output in ONNX.
    lines = new_axes(tf.range(images), 1) * out_height + tf.range(out_height)
    return tf.cast(
        tf.gather(sums, new_axes(lines, 2) * out_width + tf.range(out_width)), input.dtype
    )


def _split(number: tf.Tensor, divisor: Any) -> tuple[tf.Tensor, tf.Tensor]:
    quotient = number // divisor
    return quotient, number - quotient * divisor


def _check_shapes(
    input: tf.Tensor,
    offset: tf.Tensor,
    filters: tf.Tensor,
    mask: tf.Tensor | None,
    bias: tf.Tensor | None,
    rows: _Axis,
    columns: _Axis,
) -> Any:
    images, _, _, channels = dimensions(input, 4)
    *pixels, offsets = dimensions(offset, 4)
    _, _, group_channels, out_channels = dimensions(filters, 4)
    group_offsets = 2 * rows.kernel * columns.kernel

    def parts(whole: Any, part: Any) -> tf.Tensor:
        """How many times `part` goes into `whole`, or 0 if it does not divide it."""
        quotient, rest = _split(whole, tf.maximum(part, 1))
        return quotient * tf.cast(tf.equal(rest, 0) & (tf.convert_to_tensor(part) > 0), tf.int32)

    groups = parts(channels, group_channels)
    checks = require(
        all_of(groups > 0, tf.equal(parts(out_channels, groups) * groups, out_channels)),
        "the channels of the input and the filters must divide into the same number of groups",
    )
    checks += require(
        parts(channels, parts(offsets, group_offsets)) > 0,
        "offset must have a y and an x for each point, in groups that divide the input's channels",
    )
    checks += require_equal(
        pixels,
        [images, rows.output_size(), columns.output_size()],
        "offset must have the images, height and width of the convolution's output",
    )
    if mask is not None:
        message = "mask must have one weight for each y and x in offset"
        checks += require_equal(dimensions(mask, 4), [*pixels, offsets // 2], message)
    if bias is not None:
        message = "bias must have one number for each output channel"
        checks += require_equal(dimensions(bias, 1), [out_channels], message)
    return checks


FALLBACKS = {"TfOps>DeformConv2D": deform_conv2d}
