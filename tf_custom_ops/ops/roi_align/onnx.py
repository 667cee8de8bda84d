"""RoIAlign, on one map or on a pyramid, as ONNX's RoiAlign."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..common.onnx import (
    Declined,
    Node,
    Rule,
    checked_boxes,
    refuse_derivative,
    with_a_pixel,
    without_spreading,
)
from .levels import least_areas, level_numbers


def roi_align(node: Node) -> str:
    features = node.inputs["features"]
    image, corners = checked_boxes(node, features, node.inputs["spatial_scale"])
    return node.channels_last(_align(node, features, image, corners))


def multilevel_roi_align(node: Node) -> str:
    """Pools each level's boxes, and puts the results back in the boxes' order."""
    maps, real = node.inputs["features"], node.real
    scales = node.known_value(node.inputs["spatial_scales"])
    if scales is None:
        raise Declined("its spatial_scales are not constants")
    image, finest_corners = checked_boxes(node, maps[0], node.constant(scales[0], real))
    for finer, coarser in zip(maps, maps[1:]):
        image = node.op("Add", image, _zero_if_next_level(node, finer, coarser))

    rois = node.inputs["rois"]
    x1, y1, x2, y2 = (node.take(rois, column, axis=1) for column in (1, 2, 3, 4))
    area = node.op("Mul", node.op("Sub", x2, x1), node.op("Sub", y2, y1))
    level = node.op("Mul", image, node.constant(0))
    for least in _least_areas(node, scales):
        reaches = node.op("GreaterOrEqual", area, node.constant(least, real))
        level = node.op("Add", level, node.cast(reaches, "int64"))

    rows, pooled = [], []
    for index, (features, scale) in enumerate(zip(maps, scales)):
        found = node.op("NonZero", node.op("Equal", level, node.constant(index)))
        rows.append(node.take(found, 0))
        corners = finest_corners
        if index:
            corners = node.take(rois, [1, 2, 3, 4], axis=1)
            corners = node.op("Mul", corners, node.constant(scale, real))
        chosen = (node.op("Gather", part, rows[-1]) for part in (image, corners))
        pooled.append(_align(node, features, *chosen))
    order = node.op("Concat", *rows, axis=0)
    count = node.take(node.op("Shape", order), 0)
    places = node.op("Range", node.constant(0), count, node.constant(1))
    places = node.op("ScatterElements", order, order, places)
    return node.channels_last(node.op("Gather", node.op("Concat", *pooled, axis=0), places))


def _align(node: Node, features: str, image: str, corners: str) -> str:
    refuse_derivative(node)
    ratio, aligned = max(node.attrs["sampling_ratio"], 0), node.attrs["aligned"]
    if aligned and not ratio:
        # A reversed side has no samples. ONNX Runtime fails on one, so it becomes an empty side.
        corners = node.op("Max", corners, node.take(corners, [0, 1, 0, 1], axis=1))
    may_be_empty = not all(node.known_shape(features, 4)[1:3])
    features = node.channels_first(features)
    if may_be_empty:
        features = with_a_pixel(node, features)

    def pooled(node: Node, values: str) -> str:
        return node.op(
            "RoiAlign",
            values,
            corners,
            image,
            output_height=node.attrs["pooled_height"],
            output_width=node.attrs["pooled_width"],
            sampling_ratio=ratio,
            coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
        )

    return without_spreading(node, features, pooled)


def _least_areas(node: Node, scales: Any) -> Any:
    """The smallest area of a box on each level after the finest."""
    are_positive = np.all(np.isfinite(scales) & (scales > 0))
    if not are_positive or np.any(np.diff(level_numbers(scales)) != 1):
        raise Declined("each of its spatial_scales must be positive, and half of the one before")
    canonical = node.attrs["canonical_scale"], node.attrs["canonical_level"]
    return least_areas(level_numbers(scales), scales.dtype.type, *canonical)[1:]


def _zero_if_next_level(node: Node, finer: str, coarser: str) -> str:
    first, second = node.op("Shape", finer), node.op("Shape", coarser)
    holds = node.op(
        "And",
        node.op("LessOrEqual", second, first),
        node.op("LessOrEqual", node.op("Mul", first, node.constant([1, 0, 0, 1])), second),
    )
    message = "the finest level comes first, and the levels differ only in height and width"
    return node.op("ReduceSum", node.zeros_if(holds, message, "int64"), keepdims=0)


RULES: dict[str, Rule] = {
    "TfOps>RoiAlign": roi_align,
    "TfOps>MultilevelRoiAlign": multilevel_roi_align,
}
