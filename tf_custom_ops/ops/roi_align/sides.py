"""How the fallbacks weigh the pixels along one side of a box, as kernels/ops/roi_align does."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from ..common.stock.boxes import rounded_spans
from ..common.stock.tensors import clip, count_up, divide, new_axes

# Up to this ratio, reading two pixels a sample costs no more than reading each pixel once.
_FEW_SAMPLES = 2
_BY_FAR_CORNER = 2


class Taps(NamedTuple):
    """The pixels that bins weigh, as `[boxes, bins, taps]`.

    A weight of zero would still let NaN into a bin, so `is_read` marks the taps that count.
    """

    pixels: tf.Tensor
    weights: tf.Tensor
    is_read: tf.Tensor


class Side(Protocol):
    """One side of all the boxes.

    Attributes:
        bins: The number of bins along it.
        taps: For each box, the most taps that one of its bins needs.
        samples: For each box, the most samples that are added up for one tap.
    """

    bins: int
    taps: tf.Tensor
    samples: tf.Tensor

    def weigh(self, chosen: tf.Tensor, taps: tf.Tensor, samples: tf.Tensor) -> Taps:
        """Returns the taps of some boxes, given their largest `taps` and `samples`."""


class RoundedSide:
    """The mean of whole pixels. The map's last row and column are in no bin."""

    def __init__(self, near: tf.Tensor, far: tf.Tensor, bins: int, map_size: Any) -> None:
        self._spans = rounded_spans(near, far, bins, map_size - 1, far_is_inside=False)
        self._dtype = near.dtype
        self.bins = bins
        self.taps = self._spans.longest()
        self.samples = tf.ones_like(self.taps)

    def weigh(self, chosen: tf.Tensor, taps: tf.Tensor, samples: tf.Tensor) -> Taps:
        begin, size = self._spans.of(chosen)
        is_read = tf.range(taps) < size
        weights = tf.cast(is_read, self._dtype) / tf.cast(tf.maximum(size, 1), self._dtype)
        return Taps(begin + tf.range(taps), weights, is_read)


class _Samples(NamedTuple):
    """The samples of each bin that may lie on the map. Each field is `[boxes, bins or 1, 1]`."""

    origin: tf.Tensor
    bin_size: tf.Tensor
    total: tf.Tensor
    first: tf.Tensor
    count: tf.Tensor
    map_size: tf.Tensor

    def position(self, sample: tf.Tensor) -> tf.Tensor:
        """Keeps the kernel's order, since rounding decides whether a sample is on the map."""
        return self.origin + (sample + 0.5) * self.bin_size / self.total

    def nearest_on_map(self, position: tf.Tensor) -> tf.Tensor:
        return clip(position, 0, self.map_size - 1)


class SampledSide:
    """The mean of evenly spaced bilinear samples, or its derivative by a corner."""

    def __init__(
        self,
        corners: tuple[tf.Tensor, tf.Tensor],
        scale: tf.Tensor,
        bins: int,
        map_size: tf.Tensor,
        *,
        ratio: int,
        aligned: bool,
        derivative: int,
    ) -> None:
        """The corners, `scale` and `map_size` are each `[boxes, 1]`."""
        start, end = (corner * scale - 0.5 if aligned else corner * scale for corner in corners)
        length = new_axes(end - start, 2)
        self._stretches = tf.ones_like(length) if aligned else tf.cast(length >= 1, length.dtype)
        self._scale, self._derivative = new_axes(scale, 2), derivative
        self._merges = not 0 < ratio <= _FEW_SAMPLES
        self.bins = bins

        bin_size = divide(length if aligned else tf.maximum(length, 1), bins)
        origin = new_axes(start, 2) + new_axes(count_up(bins, length.dtype), 1) * bin_size
        size = new_axes(tf.cast(map_size, length.dtype), 2)
        self._samples = samples = _samples_near_map(origin, bin_size, size, ratio)
        self.samples = tf.cast(tf.reduce_max(samples.count, [1, 2]), tf.int32)

        ends = [samples.position(samples.first + last) for last in (0, samples.count - 1)]
        self._lowest = tf.floor(samples.nearest_on_map(tf.minimum(*ends)))
        highest = tf.floor(samples.nearest_on_map(tf.maximum(*ends) + 1))
        reach = tf.cast(tf.reduce_max(highest - self._lowest, [1, 2]), tf.int32) + 1
        self.taps = reach if self._merges else 2 * self.samples

    def weigh(self, chosen: tf.Tensor, taps: tf.Tensor, samples: tf.Tensor) -> Taps:
        pairs = self._two_taps_a_sample(chosen, samples)
        if not self._merges:
            return pairs
        pixels = tf.cast(tf.gather(self._lowest, chosen), tf.int32) + tf.range(taps)
        dtype = pairs.weights.dtype
        is_same = tf.cast(tf.equal(new_axes(pixels, 3), new_axes(pairs.pixels, 2)), dtype)
        weights, reads = (
            tf.reduce_sum(is_same * new_axes(tf.cast(part, dtype), 2), 3)
            for part in (pairs.weights, pairs.is_read)
        )
        return Taps(pixels, weights, reads > 0)

    def _two_taps_a_sample(self, chosen: tf.Tensor, count: tf.Tensor) -> Taps:
        samples = _Samples(*(tf.gather(field, chosen) for field in self._samples))
        dtype = samples.origin.dtype
        rank = count_up(count, dtype)
        sample = samples.first + rank
        position = samples.position(sample)
        # Up to a pixel beyond the outer pixels' centres, a sample has their value.
        counts = (rank < samples.count) & (position >= -1) & (position <= samples.map_size)
        nearest = samples.nearest_on_map(position)
        pixel = tf.floor(nearest)
        if self._derivative:
            along = (
                new_axes(count_up(self.bins, dtype), 1) + (sample + 0.5) / samples.total
            ) / self.bins
            along *= tf.gather(self._stretches, chosen)
            movement = along if self._derivative == _BY_FAR_CORNER else 1 - along
            slope = tf.gather(self._scale, chosen) * movement
            is_between = counts & (position >= 0) & (pixel < samples.map_size - 1)
            weights, reads = [-slope, slope], [is_between, is_between]
        else:
            fraction = nearest - pixel
            weights, reads = [1 - fraction, fraction], [counts, counts & (fraction > 0)]
        is_read = tf.concat(reads, 2)
        return Taps(
            tf.cast(tf.concat([pixel, pixel + 1], 2), tf.int32),
            tf.concat(weights, 2) * tf.cast(is_read, dtype) / samples.total,
            is_read,
        )


def _samples_near_map(
    origin: tf.Tensor, bin_size: tf.Tensor, map_size: tf.Tensor, ratio: int
) -> _Samples:
    has_pixels = tf.minimum(map_size, 1)
    if ratio > 0:
        # A constant would turn the division by this number into a product.
        total = tf.maximum(tf.minimum(bin_size, 0), ratio)
        return _Samples(origin, bin_size, total, tf.zeros_like(total), total * has_pixels, map_size)
    # A box can have billions of samples, so only those near the map are kept.
    wanted = tf.maximum(tf.math.ceil(bin_size), 0)
    total = tf.maximum(wanted, 1)
    spacing = tf.maximum(bin_size / total, 0.5)
    rounding = 2 + wanted * (8 * float(np.finfo(origin.dtype.as_numpy_dtype).eps))
    first = clip(tf.floor((-1 - origin) / spacing - rounding), 0, wanted)
    limit = clip(tf.math.ceil((map_size - origin) / spacing + rounding), 0, wanted)
    return _Samples(origin, bin_size, total, first, (limit - first) * has_pixels, map_size)
