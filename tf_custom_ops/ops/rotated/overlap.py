"""The overlap of rotated boxes in stock ops. It follows kernels/ops/rotated/overlap_loops.inc."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ..common.stock.checks import all_of, require
from ..common.stock.precision import as_precise
from ..common.stock.tensors import clip, with_zero_row

_Point = tuple[tf.Tensor, tf.Tensor]


class Boxes(NamedTuple):
    """A box with a number that is not finite has no area, and is marked."""

    x: tf.Tensor
    y: tf.Tensor
    half_width: tf.Tensor
    half_height: tf.Tensor
    cos: tf.Tensor
    sin: tf.Tensor
    unit: tf.Tensor
    is_finite: tf.Tensor

    @classmethod
    def with_spare(cls, rows: tf.Tensor) -> Boxes:
        """Describes the rows of `[boxes, 5]`, and a last box without area."""
        rows = as_precise(with_zero_row(rows))
        limits = np.finfo(rows.dtype.as_numpy_dtype)
        is_finite = tf.reduce_all(tf.abs(rows) <= limits.max, 1)
        zeros = tf.zeros_like(rows[:, 0])
        x, y, width, height, angle = (tf.where(is_finite, rows[:, i], zeros) for i in range(5))
        halves = 0.5 * tf.abs(width), 0.5 * tf.abs(height)
        longer = tf.maximum(tf.maximum(*halves), limits.tiny)
        exponent = tf.floor(tf.math.log(longer) * (1 / math.log(2)))
        unit = tf.pow(zeros + 2, -tf.minimum(exponent, limits.maxexp - 2))
        return cls(x, y, *halves, *cos_and_sin(angle), unit, is_finite)

    def at(self, indices: tf.Tensor) -> Boxes:
        return Boxes(*(tf.gather(part, indices) for part in self))


def cos_and_sin(angle: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    if angle.dtype != tf.float64:  # LiteRT's functions lose their digits beyond this limit.
        message = "an angle is beyond 65536 radians, which is the limit in float32"
        angle += tf.cast(require(all_of(tf.abs(angle) <= 2.0**16), message), angle.dtype)
    return tf.cos(angle), tf.sin(angle)


def overlap(a: Boxes, b: Boxes) -> tf.Tensor:
    """The intersection over union of boxes whose shapes broadcast. It is never NaN."""
    unit = tf.minimum(a.unit, b.unit)
    half_a = a.half_width * unit, a.half_height * unit
    half_b = b.half_width * unit, b.half_height * unit
    # Boxes this far apart cannot meet, and an overflow would turn into NaN.
    shift_x, shift_y = (_clamp(shift * unit, 64) for shift in (b.x - a.x, b.y - a.y))
    x, y = shift_x * a.cos + shift_y * a.sin, shift_y * a.cos - shift_x * a.sin
    sin, cos = b.sin * a.cos - b.cos * a.sin, b.cos * a.cos + b.sin * a.sin
    cos = tf.where(tf.equal(sin, 0), tf.round(cos), cos)

    along, across = (half_b[0] * cos, half_b[0] * sin), (-half_b[1] * sin, half_b[1] * cos)
    front, back = (x + along[0], y + along[1]), (x - along[0], y - along[1])
    corners = [
        (end[0] + sign * across[0], end[1] + sign * across[1])
        for end, sign in ((front, -1), (front, 1), (back, 1), (back, -1))
    ]
    first, *others = (_edge_integral(corners[i], corners[(i + 1) % 4], half_a) for i in range(4))
    shared = sum(others, first)

    straight, crossed = tf.abs(cos), tf.abs(sin)
    meet = (
        (tf.abs(x) < half_a[0] + tf.abs(along[0]) + tf.abs(across[0]))
        & (tf.abs(y) < half_a[1] + tf.abs(along[1]) + tf.abs(across[1]))
        & (tf.abs(x * cos + y * sin) < half_b[0] + half_a[0] * straight + half_a[1] * crossed)
        & (tf.abs(y * cos - x * sin) < half_b[1] + half_a[0] * crossed + half_a[1] * straight)
    )
    area_a, area_b = 4 * half_a[0] * half_a[1], 4 * half_b[0] * half_b[1]
    strip = 4 * tf.minimum(*half_b) * (half_a[0] + half_a[1])
    shared = clip(shared, 0, tf.minimum(tf.minimum(area_a, area_b), strip))
    shared *= tf.cast(meet, shared.dtype)
    return _fraction(shared, area_a + area_b - shared)


def _edge_integral(start: _Point, end: _Point, half: _Point) -> tf.Tensor:
    run, rise = end[0] - start[0], end[1] - start[1]
    first_y, last_y = _clamp(start[1], half[1]), _clamp(end[1], half[1])
    first_x, last_x = (start[0] + _fraction(y - start[1], rise) * run for y in (first_y, last_y))
    first, last = _clamp(first_x, half[0]), _clamp(last_x, half[0])
    before_step = _fraction(0.5 * (first + last) - first_x, last_x - first_x)
    return (last_y - first_y) * (last + (first - last) * before_step)


def _clamp(values: tf.Tensor, limit: tf.Tensor | int) -> tf.Tensor:
    return clip(values, -limit, limit)


def _fraction(part: tf.Tensor, whole: tf.Tensor) -> tf.Tensor:
    """The quotient, kept from 0 to 1. A whole of 0 counts as 1, since the result is then unused."""
    return clip(part / (whole + tf.cast(tf.equal(whole, 0), whole.dtype)), 0, 1)
