"""What the fallbacks of the ROI ops share. It follows kernels/ops/common/boxes.h."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from .checks import all_of, require, require_equal
from .tensors import clip, count_up, dimensions, divide, new_axes, with_rank, with_zero_row

_LARGEST_CORNER = 2.0**30


class Boxes(NamedTuple):
    """Valid boxes, and a spare one at the end. Each corner is `[boxes + 1, 1]`."""

    image: tf.Tensor
    x1: tf.Tensor
    y1: tf.Tensor
    x2: tf.Tensor
    y2: tf.Tensor


def checked_boxes(rois: tf.Tensor, images: Any, scales: tf.Tensor, checks: Any = 0) -> Boxes:
    """Fails as the kernels do. `scales` is a vector, and `checks` a sum of `require`'s results."""
    limits = np.finfo(rois.dtype.as_numpy_dtype)
    count, columns = dimensions(rois, 2)
    checks += require_equal([columns], [5], "rois must have 5 columns")
    checks += require(
        all_of(scales >= limits.tiny, scales <= limits.max),
        "spatial_scale must be positive and finite",
    )
    rois = tf.reshape(with_zero_row(with_rank(rois, 2)), [count + 1 + checks, 5])
    index, corners = rois[:, 0], rois[:, 1:]
    whole = tf.floor(tf.abs(index))
    # The spare box needs no image.
    is_in_batch = (whole < tf.cast(images, rois.dtype)) | tf.equal(tf.range(count + 1), count)
    checks += require(
        all_of(tf.abs(index - whole) < limits.tiny, is_in_batch),
        "rois has an image index that is not a whole number below the batch size",
    )
    checks += require(
        all_of(tf.abs(corners * scales[0]) <= _LARGEST_CORNER),
        "rois has a corner that is not finite, or is beyond the limit of 2^30 once scaled",
    )
    # No work starts before the checks have passed.
    rois = tf.gather(rois, tf.range(count + 1) + checks)
    return Boxes(tf.cast(rois[:, 0], tf.int32), *tf.split(rois[:, 1:], 4, axis=1))


class Spans(NamedTuple):
    """The whole pixels of each bin along one side of the boxes, as int32 `[boxes, bins]`."""

    begin: tf.Tensor
    size: tf.Tensor

    def longest(self) -> tf.Tensor:
        return tf.reduce_max(self.size, 1)

    def of(self, chosen: tf.Tensor) -> Spans:
        """Returns the spans of some boxes, as `[boxes, bins, 1]`."""
        return Spans(*(new_axes(tf.gather(part, chosen), 2) for part in self))


def rounded_spans(
    near: tf.Tensor, far: tf.Tensor, bins: int, map_size: Any, *, far_is_inside: bool
) -> Spans:
    """Rounds scaled corners to whole pixels, and cuts the side between them into bins."""
    start = _round_away_from_zero(near)
    length = tf.maximum(_round_away_from_zero(far) - start + int(far_is_inside), 1)
    borders = count_up(bins + 1, near.dtype) * divide(tf.cast(length, near.dtype), bins)

    def on_map(offsets: tf.Tensor) -> tf.Tensor:
        pixels = clip(start + tf.cast(offsets, tf.int64), 0, tf.cast(map_size, tf.int64))
        return tf.cast(pixels, tf.int32)

    begin = on_map(tf.floor(borders[:, :-1]))
    return Spans(begin, on_map(tf.math.ceil(borders[:, 1:])) - begin)


def _round_away_from_zero(values: tf.Tensor) -> tf.Tensor:
    """`tf.round` takes a half to the even number, and adding 0.5 first can round too."""
    whole = tf.floor(tf.abs(values))
    size = tf.cast(whole, tf.int64) + tf.cast(tf.abs(values) - whole >= 0.5, tf.int64)
    return size * (1 - 2 * tf.cast(values < 0, tf.int64))


def read_crossings(
    table: tf.Tensor, rows: tuple[tf.Tensor, tf.Tensor], columns: tuple[tf.Tensor, tf.Tensor]
) -> tf.Tensor:
    """Returns `[boxes, bins down * rows, bins across * columns, channels]`.

    `table` is `[pixels, channels]`, and ends in a row of zeros. `rows` and `columns` each hold
    offsets into it, as `[boxes, bins, taps]`, and whether to read them. What is not read is zero.
    """
    zeros = tf.shape(table)[0] - 1

    def flat(offsets: tf.Tensor, is_read: tf.Tensor) -> tf.Tensor:
        offsets = clip(offsets, zeros * tf.cast(~is_read, tf.int32), zeros)
        return tf.reshape(offsets, [tf.shape(offsets)[0], -1])

    places = new_axes(flat(*rows), 2) + new_axes(flat(*columns), 1)
    return tf.gather(table, tf.minimum(places, zeros))
