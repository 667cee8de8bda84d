"""The level of a feature pyramid that each box goes to, in stock TensorFlow ops.

Runtimes round logarithms and roots differently, and a box on the wrong level has other values
altogether. So the kernel's formulas are solved here for their thresholds, and the graph compares.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ..common.stock.boxes import Boxes
from ..common.stock.tensors import new_axes

_NUDGE = 1e-6  # As in the kernel, this keeps a box of exactly a level's size on that level.


def scale_ranks(scales: tf.Tensor) -> tf.Tensor:
    """Returns each scale's level `k`, of scale `2 ** -k`, as an index into `_every_level`."""
    real = scales.dtype.as_numpy_dtype

    def is_finer(scale: Any) -> Any:
        return level_numbers(scale) < _every_level(real)[1:]

    thresholds = _smallest_where(is_finer, real)
    return tf.reduce_sum(tf.cast(new_axes(scales, 1) < thresholds, tf.int32), 1)


def level_of(
    boxes: Boxes, ranks: tf.Tensor, canonical_scale: float, canonical_level: int
) -> tf.Tensor:
    """Returns each box's index among the levels, given their `scale_ranks`."""
    real = boxes.x1.dtype.as_numpy_dtype
    least = least_areas(_every_level(real), real, canonical_scale, canonical_level)
    thresholds = tf.gather(least, ranks[1:])
    area = (boxes.x2 - boxes.x1) * (boxes.y2 - boxes.y1)
    return tf.reduce_sum(tf.cast(area >= thresholds, tf.int32), 1)


def least_areas(levels: Any, real: Any, canonical_scale: float, canonical_level: int) -> Any:
    """Returns the smallest area of a box that reaches each of these levels."""
    canonical = real(np.float32(canonical_scale))

    def reaches(area: Any) -> Any:
        number = real(canonical_level) + _log2(np.sqrt(area) / canonical) + real(_NUDGE)
        return number >= levels

    return _smallest_where(reaches, real)


def level_numbers(scales: Any) -> Any:
    """Returns each scale's level `k`, rounded as in the kernel."""
    number = -_log2(scales).astype(np.float64)
    return np.trunc(number + np.copysign(0.5, number))


def _every_level(real: Any) -> Any:
    largest = np.finfo(real).maxexp
    return np.arange(-largest, largest + 1)


def _log2(values: Any) -> Any:
    return np.log2(values.astype(np.longdouble)).astype(values.dtype)


def _smallest_where(holds: Callable[[Any], Any], real: Any) -> Any:
    """Bisects for the smallest normal number at which each of some rising conditions holds."""
    # Positive floats are in the same order as their bits.
    bits = np.dtype(f"int{np.finfo(real).bits}")
    low, high = np.array([[np.finfo(real).tiny], [np.inf]], real).view(bits)
    with np.errstate(all="ignore"):
        while (low < high).any():
            middle = low + (high - low) // 2
            is_enough = holds(middle.view(real))
            high = np.where(is_enough, middle, high)
            low = np.where(is_enough, low, np.minimum(middle + 1, high))
    return low.view(real)
