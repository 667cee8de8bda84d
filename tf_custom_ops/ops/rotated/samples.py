"""RoIAlign of rotated boxes in stock ops. It follows kernels/ops/rotated/samples.h."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..common.stock.boxes import checked_boxes
from ..common.stock.checks import all_of, require, require_equal
from ..common.stock.chunks import map_in_chunks
from ..common.stock.precision import as_precise
from ..common.stock.tensors import (
    clip,
    count_up,
    dimensions,
    divide,
    new_axes,
    widened,
    with_rank,
    with_zero_row,
)
from .overlap import cos_and_sin


class _Side(NamedTuple):
    """For each bin, the samples along one side of its box that may be on the map."""

    start: tf.Tensor
    length: tf.Tensor
    total: tf.Tensor
    first: tf.Tensor
    number: tf.Tensor

    def positions(self, chosen: tf.Tensor, steps: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns `[bins, steps]` distances from the box's centre, and whether each is a sample."""
        start, length, total, first, number = (new_axes(tf.gather(x, chosen), 1) for x in self)
        return start + (first + steps + 0.5) * length / total, steps < number


def rotated_roi_align(
    *,
    features: tf.Tensor,
    rois: tf.Tensor,
    spatial_scale: tf.Tensor,
    pooled_height: int,
    pooled_width: int,
    sampling_ratio: int = -1,
    aligned: bool = True,
) -> tf.Tensor:
    spatial_scale = with_rank(spatial_scale, 0)
    images, height, width, channels = dimensions(features, 4)
    count, bins = dimensions(rois, 2)[0], pooled_height * pooled_width
    # The items of work are the bins of all boxes, and one bin of the spare box.
    items = tf.range(count * bins + 1)
    image, *scaled, angle = (
        tf.gather(column, items // bins) for column in _checked(rois, images, spatial_scale)
    )
    x, y = (as_precise(centre) - 0.5 * aligned for centre in scaled[:2])
    cos, sin = cos_and_sin(as_precise(angle))
    map_x, map_y = (tf.cast(size, x.dtype) for size in (width, height))
    to_x, to_y = (map_x - 1) / 2 - x, (map_y - 1) / 2 - y

    def side(size: tf.Tensor, pooled: int, places: tf.Tensor, *axis: tf.Tensor) -> list[Any]:
        middle = to_x * axis[0] + to_y * axis[1]
        reach = ((map_x + 1) * tf.abs(axis[0]) + (map_y + 1) * tf.abs(axis[1])) / 2 + 1
        return [*_sampled_side(size, pooled, places, (middle, reach), sampling_ratio, aligned)]

    columns, per_column = side(scaled[2], pooled_width, items % pooled_width, cos, sin)
    rows, per_row = side(scaled[3], pooled_height, items % bins // pooled_width, -sin, cos)
    table = with_zero_row(tf.reshape(widened(features), [images * height * width, channels]))
    placements = (x, y, cos, sin, 1 / (per_row * per_column), image * height * width)

    def compute(chosen: tf.Tensor, most_rows: tf.Tensor, most_columns: tf.Tensor) -> tf.Tensor:
        x, y, cos, sin, share, origin = (new_axes(tf.gather(p, chosen), 1) for p in placements)
        along, is_column = columns.positions(chosen, count_up(most_columns, x.dtype))

        # A bin may cover the whole map, so it is summed one row of samples at a time.
        def add_row(row: tf.Tensor, sums: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            across, is_row = rows.positions(chosen, tf.cast(row, x.dtype))
            down = _neighbours(y + across * cos + along * sin, height, is_row)
            right = _neighbours(x - across * sin + along * cos, width, is_column)
            return row + 1, sums + _weighted_sum(table, origin, width, down, right, share)

        return tf.while_loop(
            lambda row, _: row < most_rows,
            add_row,
            (tf.constant(0), tf.zeros([tf.size(chosen), channels], table.dtype)),
            shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, None])),
            parallel_iterations=1,
        )[1]

    is_sampled = tf.cast((rows.number > 0) & (columns.number > 0), tf.int32)
    extents = [tf.cast(each.number, tf.int32) * is_sampled for each in (rows, columns)]
    pooled = map_in_chunks(
        compute,
        sizes=tf.maximum(*extents),
        extents=extents,
        cost=lambda _, most_columns: 8 * most_columns * (tf.cast(channels, tf.float32) + 4),
        shape=[channels],
        dtype=table.dtype,
    )
    shape = [count, pooled_height, pooled_width, channels]
    return tf.cast(tf.reshape(pooled, shape), features.dtype)


def _checked(rois: tf.Tensor, images: Any, scale: tf.Tensor) -> list[tf.Tensor]:
    """Returns the image, the scaled centre and sides, and the angle of each box and a spare one."""
    rois = with_rank(rois, 2)
    checks = require_equal(dimensions(rois, 2)[1:], [6], "rois must have 6 columns")
    angle = with_zero_row(rois)[:, -1]
    checks += require(
        all_of(tf.abs(angle) <= np.finfo(rois.dtype.as_numpy_dtype).max),
        "rois has an angle that is not finite",
    )
    # The centre and the sides have the limits of corners.
    image, *others = checked_boxes(rois[:, :-1], images, tf.reshape(scale, [1]), checks)
    return [image, *(tf.reshape(column, [-1]) * scale for column in others), angle]


def _sampled_side(
    size: tf.Tensor,
    bins: int,
    places: tf.Tensor,
    extent: tuple[tf.Tensor, tf.Tensor],
    ratio: int,
    aligned: bool,
) -> tuple[_Side, tf.Tensor]:
    """Also returns each bin's samples, or 1. `extent` is the map's middle and reach on the side."""
    length = size if aligned else tf.maximum(size, 1)
    samples = tf.zeros_like(size) + ratio if ratio > 0 else tf.math.ceil(divide(length, bins))
    start, length, samples = -0.5 * as_precise(length), as_precise(length), as_precise(samples)
    divisor = tf.maximum(samples, 1)
    first, total = tf.cast(places, samples.dtype) * divisor, divisor * bins
    if ratio > 0:
        return _Side(start, length, total, first, samples), divisor
    # These samples are at least half a pixel apart, so few of a huge box's are near the map.
    middle, reach = extent
    step = tf.maximum(length / total, 0.5)
    skipped = clip(tf.floor((middle - reach - start) / step - first) - 1, 0, divisor - 1)
    last = tf.math.ceil((middle + reach - start) / step - first) + 1
    number = clip(last - skipped, 0, tf.minimum(samples - skipped, 4 * reach + 4))
    # A bin's only sample may be nearer to the next bin's, and is always taken.
    is_single = tf.equal(samples, 1)
    number = tf.where(is_single, samples, tf.floor(number))
    return _Side(start, length, total, first + skipped, number), divisor


_Neighbours = list[tuple[tf.Tensor, tf.Tensor, tf.Tensor]]


def _neighbours(position: tf.Tensor, size: Any, is_sample: tf.Tensor) -> _Neighbours:
    """Returns the two pixels along an axis, each with its weight and whether it is read."""
    limit = tf.cast(size, position.dtype)
    is_read = is_sample & (position >= -1) & (position <= limit) & (limit > 0)
    position = clip(position, 0, limit - 1)
    fraction, pixel = position - tf.floor(position), tf.cast(tf.floor(position), tf.int32)
    return [(pixel, 1 - fraction, is_read), (pixel + 1, fraction, is_read & (fraction > 0))]


def _weighted_sum(
    table: tf.Tensor,
    origin: tf.Tensor,
    width: Any,
    down: _Neighbours,
    right: _Neighbours,
    share: tf.Tensor,
) -> tf.Tensor:
    """Sums a row of samples for each bin. What is not read comes from the table's row of zeros."""
    zeros = tf.shape(table)[0] - 1
    places, weights = [], []
    for row, row_weight, is_row in down:
        for column, column_weight, is_column in right:
            unread = zeros * tf.cast(~(is_row & is_column), tf.int32)
            places.append(clip(origin + row * width + column, unread, zeros))
            weights.append(tf.cast(row_weight * column_weight * share, table.dtype))
    values = tf.gather(table, tf.concat(places, 1))
    return tf.reduce_sum(values * new_axes(tf.concat(weights, 1), 2), 1)
