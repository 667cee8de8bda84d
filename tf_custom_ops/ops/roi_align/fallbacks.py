"""RoIAlign and its relatives in stock TensorFlow ops, for runtimes that cannot load the kernels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ..common.stock.boxes import Boxes, checked_boxes, read_crossings
from ..common.stock.checks import all_of, require, require_equal
from ..common.stock.chunks import map_in_chunks
from ..common.stock.tensors import dimensions, new_axes, widened, with_zero_row
from .levels import level_of, scale_ranks
from .sides import RoundedSide, SampledSide, Side


def roi_align(
    *,
    features: tf.Tensor,
    rois: tf.Tensor,
    spatial_scale: tf.Tensor,
    pooled_height: int,
    pooled_width: int,
    sampling_ratio: int = -1,
    aligned: bool = True,
    derivative: Sequence[int] = (0, 0),
) -> tf.Tensor:
    placed = _PlacedBoxes([features], rois, spatial_scale, (pooled_height, pooled_width))
    return placed.average(*placed.sampled_sides(sampling_ratio, aligned, derivative))


def multilevel_roi_align(
    *,
    features: Sequence[tf.Tensor],
    rois: tf.Tensor,
    spatial_scales: tf.Tensor,
    pooled_height: int,
    pooled_width: int,
    sampling_ratio: int = -1,
    aligned: bool = True,
    canonical_scale: float = 224,
    canonical_level: int = 4,
    derivative: Sequence[int] = (0, 0),
) -> tf.Tensor:
    bins, canonical = (pooled_height, pooled_width), (canonical_scale, canonical_level)
    placed = _PlacedBoxes(features, rois, spatial_scales, bins, canonical=canonical)
    return placed.average(*placed.sampled_sides(sampling_ratio, aligned, derivative))


def ps_roi_pool(
    *,
    features: tf.Tensor,
    rois: tf.Tensor,
    spatial_scale: tf.Tensor,
    pooled_height: int,
    pooled_width: int,
) -> tf.Tensor:
    bins = (pooled_height, pooled_width)
    placed = _PlacedBoxes([features], rois, spatial_scale, bins, position_sensitive=True)
    return placed.average(*placed.rounded_sides())


def ps_roi_align(
    *,
    features: tf.Tensor,
    rois: tf.Tensor,
    spatial_scale: tf.Tensor,
    pooled_height: int,
    pooled_width: int,
    sampling_ratio: int = -1,
    derivative: Sequence[int] = (0, 0),
) -> tf.Tensor:
    bins = (pooled_height, pooled_width)
    placed = _PlacedBoxes([features], rois, spatial_scale, bins, position_sensitive=True)
    return placed.average(*placed.sampled_sides(sampling_ratio, True, derivative))


class _PlacedBoxes:
    """A call's boxes, each on its map. The pixels of all the maps are the rows of one table.

    In position-sensitive pooling, a pixel has a row for each bin.
    """

    def __init__(
        self,
        maps: Sequence[tf.Tensor],
        rois: tf.Tensor,
        scales: tf.Tensor,
        bins: tuple[int, int],
        *,
        canonical: tuple[float, int] = (224, 4),
        position_sensitive: bool = False,
    ) -> None:
        shapes = [dimensions(level, 4) for level in maps]
        images, _, _, depth = shapes[0]
        self._bins, self._dtype = bins, maps[0].dtype
        self._rows_a_pixel = bins[0] * bins[1] if position_sensitive else 1
        self._channels = depth // self._rows_a_pixel
        checks = require_equal(
            [self._channels * self._rows_a_pixel if position_sensitive else 0],
            [depth if position_sensitive else 0],
            "the features' channels must be a multiple of the number of bins in a box",
        )
        scales = tf.reshape(scales, [len(maps)])
        sizes = tf.stack([tf.stack(shape[1:3]) for shape in shapes])
        if len(maps) == 1:
            self._boxes = checked_boxes(rois, images, scales, checks)
            level = tf.zeros_like(self._boxes.image)
        else:
            ranks = scale_ranks(scales)
            self._boxes = checked_boxes(rois, images, scales, _check_pyramid(shapes, sizes, ranks))
            level = level_of(self._boxes, ranks, *canonical)

        self._table = with_zero_row(*map(self._rows_of, maps))
        self._scale = new_axes(tf.gather(scales, level), 1)
        self._height, self._width = tf.split(tf.gather(sizes, level), 2, axis=1)
        areas = sizes[:, 0] * sizes[:, 1]
        level_starts = tf.cumsum(images * areas) - images * areas
        self._start = tf.gather(level_starts, level) + self._boxes.image * tf.gather(areas, level)

    def _rows_of(self, features: tf.Tensor) -> tf.Tensor:
        if self._rows_a_pixel > 1:
            features = tf.reshape(features, [-1, self._channels, self._rows_a_pixel])
            features = tf.transpose(widened(features), [0, 2, 1])
        return tf.reshape(widened(features), [-1, self._channels])

    def _axes(self) -> list[tuple[tf.Tensor, tf.Tensor, int, tf.Tensor]]:
        boxes: Boxes = self._boxes
        return [
            (boxes.y1, boxes.y2, self._bins[0], self._height),
            (boxes.x1, boxes.x2, self._bins[1], self._width),
        ]

    def rounded_sides(self) -> list[Side]:
        return [
            RoundedSide(near * self._scale, far * self._scale, bins, size)
            for near, far, bins, size in self._axes()
        ]

    def sampled_sides(self, ratio: int, aligned: bool, derivative: Sequence[int]) -> list[Side]:
        return [
            SampledSide(
                (near, far), self._scale, bins, size, ratio=ratio, aligned=aligned, derivative=by
            )
            for (near, far, bins, size), by in zip(self._axes(), derivative)
        ]

    def average(self, rows: Side, columns: Side) -> tf.Tensor:
        """Each bin is a sum of pixels, weighted by the product of its two sides' weights."""
        channels = self._channels

        def compute(chosen: tf.Tensor, *extents: tf.Tensor) -> tf.Tensor:
            y, x = rows.weigh(chosen, *extents[:2]), columns.weigh(chosen, *extents[2:])
            start = new_axes(tf.gather(self._start, chosen), 1, 2)
            down = start + y.pixels * new_axes(tf.gather(self._width, chosen), 2)
            across = x.pixels
            if self._rows_a_pixel > 1:
                down = down * self._rows_a_pixel + new_axes(tf.range(rows.bins), 1) * columns.bins
                across = across * self._rows_a_pixel + new_axes(tf.range(columns.bins), 1)
            values = read_crossings(self._table, (down, y.is_read), (across, x.is_read))
            return _weighted_sums(values, y.weights, x.weights, self._bins, channels)

        def cost(down: Any, row_samples: Any, across: Any, column_samples: Any) -> tf.Tensor:
            down, across = down * rows.bins, across * columns.bins
            weighing = 4 * (down * row_samples + across * column_samples)
            return down * across * tf.cast(channels, tf.float32) + weighing

        pooled = map_in_chunks(
            compute,
            sizes=tf.maximum(rows.taps, columns.taps),
            extents=[rows.taps, rows.samples, columns.taps, columns.samples],
            cost=cost,
            shape=[*self._bins, channels],
            dtype=self._table.dtype,
        )
        return tf.cast(pooled, self._dtype)


def _weighted_sums(
    values: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor, bins: tuple[int, int], channels: Any
) -> tf.Tensor:
    """Sums what `read_crossings` gave, by weights that are `[boxes, bins, taps]`."""
    boxes, _, down = dimensions(rows, 3)
    across = tf.shape(columns)[2]
    strips, line = boxes * bins[0], bins[1] * across
    values = tf.reshape(values, [strips, down, line * channels])
    values = tf.reduce_sum(values * tf.reshape(rows, [strips, down, 1]), 1)
    values = tf.reshape(values, [boxes, bins[0], line, channels])
    values *= tf.reshape(columns, [boxes, 1, line, 1])
    values = tf.reduce_sum(tf.reshape(values, [strips * bins[1], across, channels]), 1)
    return tf.reshape(values, [boxes, *bins, channels])


def _check_pyramid(shapes: Sequence[Sequence[Any]], sizes: tf.Tensor, ranks: tf.Tensor) -> Any:
    shared = [size for shape in shapes for size in (shape[0], shape[3])]
    return (
        require_equal(shared[2:], shared[:-2], "the levels must have the same images and channels")
        + require(all_of(sizes[1:] <= sizes[:-1]), "the finest level comes first")
        + require(
            all_of(tf.equal(ranks[1:], ranks[:-1] + 1)),
            "each level's scale must be half of the one before",
        )
    )


FALLBACKS: dict[str, Callable[..., Any]] = {
    "TfOps>MultilevelRoiAlign": multilevel_roi_align,
    "TfOps>PsRoiAlign": ps_roi_align,
    "TfOps>PsRoiPool": ps_roi_pool,
    "TfOps>RoiAlign": roi_align,
}
