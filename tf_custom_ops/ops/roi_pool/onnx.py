"""ROI pooling as ONNX's MaxRoiPool."""

from __future__ import annotations

import numpy as np

from ..common.onnx import Declined, Node, Rule, checked_boxes

# MaxRoiPool counts a box's pixels in 32 bits, which the op's own limit of 2^30 would overflow.
_LARGEST_CORNER = 2**30 - 2**10


def roi_pool(node: Node) -> str:
    if node.real != "float32":
        raise Declined("ONNX Runtime's MaxRoiPool does not take float64")
    features = node.inputs["features"]
    image, corners = checked_boxes(node, features, node.inputs["spatial_scale"], _LARGEST_CORNER)
    column = node.op("Unsqueeze", node.cast(image, "float32"), node.constant([1]))
    # The op passes over a NaN, where MaxRoiPool would forget the pixels before it.
    features = node.channels_first(features)
    lowest = node.constant(np.finfo("float32").min, "float32")
    features = node.op("Where", node.op("IsNaN", features), lowest, features)
    size = [node.attrs["pooled_height"], node.attrs["pooled_width"]]
    rois = node.op("Concat", column, corners, axis=1)
    return node.channels_last(node.op("MaxRoiPool", features, rois, pooled_shape=size))


RULES: dict[str, Rule] = {"TfOps>RoiPool": roi_pool}
