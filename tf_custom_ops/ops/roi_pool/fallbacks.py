"""ROI pooling in stock TensorFlow ops, for runtimes that cannot load its kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ..common.stock.boxes import Spans, checked_boxes, read_crossings, rounded_spans
from ..common.stock.checks import require
from ..common.stock.chunks import map_in_chunks
from ..common.stock.tensors import dimensions, new_axes, widened, with_zero_row

# The kernel's maximum starts here, in float64 too. NaN and lower values never replace it.
_LOWEST = float(np.finfo(np.float32).min)


def roi_pool(
    *,
    features: tf.Tensor,
    rois: tf.Tensor,
    spatial_scale: tf.Tensor,
    pooled_height: int,
    pooled_width: int,
    with_argmax: bool = True,
    Targmax: Any = tf.int32,
) -> tuple[tf.Tensor, tf.Tensor | None]:
    images, height, width, channels = dimensions(features, 4)
    argmax_type = tf.as_dtype(Targmax)
    fits = require(height * width <= argmax_type.max, "argmax cannot count the features' pixels")
    scale = tf.reshape(spatial_scale, [1])
    boxes = checked_boxes(rois, images, scale, fits)
    x1, y1, x2, y2 = (corner * scale for corner in boxes[1:])
    rows = rounded_spans(y1, y2, pooled_height, height, far_is_inside=True)
    columns = rounded_spans(x1, x2, pooled_width, width, far_is_inside=True)

    pixels = tf.reshape(widened(features), [-1, channels])
    # tf2onnx keeps a tf.where that has an infinite constant.
    table = with_zero_row(tf.where(pixels > _LOWEST, pixels, tf.constant(-np.inf, pixels.dtype)))
    shape = [pooled_height, pooled_width, channels]

    def over_bins(reduce: Callable[..., tf.Tensor], dtype: tf.DType) -> tf.Tensor:
        def compute(chosen: tf.Tensor, down: tf.Tensor, across: tf.Tensor) -> tf.Tensor:
            y, has_rows = _pixels_of(rows.of(chosen), down)
            x, has_columns = _pixels_of(columns.of(chosen), across)
            top = new_axes(tf.gather(boxes.image, chosen), 1, 2) * height
            values = read_crossings(table, ((top + y) * width, has_rows), (x, has_columns))
            values = tf.reshape(
                values, [tf.size(chosen) * pooled_height, down, pooled_width, across, channels]
            )
            result = reduce(values, y * width, has_rows, x, has_columns)
            return tf.reshape(result, [tf.size(chosen), *shape])

        bin_elements = tf.cast(channels, tf.float32) * (pooled_height * pooled_width)
        return map_in_chunks(
            compute,
            sizes=tf.maximum(rows.longest(), columns.longest()),
            extents=[rows.longest(), columns.longest()],
            cost=lambda down, across: down * across * bin_elements,
            shape=shape,
            dtype=dtype,
        )

    pooled = tf.cast(over_bins(_maximum, table.dtype), features.dtype)
    if not with_argmax:
        return pooled, None
    # This is a loop of its own, so that it is pruned from a graph that does not read it.
    return pooled, tf.cast(over_bins(_first_maximum, tf.int32), argmax_type)


def _pixels_of(spans: Spans, count: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns `count` pixels a bin, and whether it has any. A short bin repeats its last pixel."""
    return spans.begin + tf.minimum(tf.range(count), spans.size - 1), spans.size > 0


def _maximum(values: tf.Tensor, *_: tf.Tensor) -> tf.Tensor:
    """`values` is `[boxes * bins down, rows, bins across, columns, channels]`."""
    return tf.maximum(tf.reduce_max(tf.reduce_max(values, 1), 2), _LOWEST)


def _first_maximum(
    values: tf.Tensor, y: tf.Tensor, has_rows: tf.Tensor, x: tf.Tensor, has_columns: tf.Tensor
) -> tf.Tensor:
    """Returns each maximum's pixel, or -1. `y` is already multiplied by the map's width."""
    strips, down, bins, across, channels = dimensions(values, 5)
    pixels = new_axes(y, 3) + tf.reshape(x, [tf.shape(x)[0], 1, 1, bins * across])
    has_pixels = new_axes(has_rows, 3) & new_axes(has_columns, 1)
    maximum = _maximum(values)
    is_maximum = tf.equal(values, new_axes(maximum, 1, 3))
    is_maximum = tf.reshape(is_maximum, [strips, down, bins * across, channels])
    pixels = tf.reshape(pixels, [strips, down, bins * across, 1])
    first = tf.reduce_min(tf.where(is_maximum, pixels, tf.int32.max), 1)
    first = tf.reduce_min(tf.reshape(first, [strips, bins, across, channels]), 2)
    return tf.where(tf.reshape(has_pixels, [strips, bins, 1]) & (maximum > _LOWEST), first, -1)


FALLBACKS = {"TfOps>RoiPool": roi_pool}
