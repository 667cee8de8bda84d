"""Gradients of RoIAlign of rotated boxes. The library itself states those of the other ops.

The pooling is linear in the features, so it and its gradient op are each other's gradient.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ...runtime import tf_private
from ...runtime.library import Library

_ATTRS = ("pooled_height", "pooled_width", "sampling_ratio", "aligned")


def for_library(library: Library) -> dict[str, Callable[..., Any]]:
    def to_boxes(op: Any, features: tf.Tensor, grad: tf.Tensor) -> dict[str, tf.Tensor]:
        if not tf_private.needs_gradient(op, 1):
            return {}
        rois, scale = op.inputs[1], tf.stop_gradient(op.inputs[2])
        features, grad = tf.cast(features, rois.dtype), tf.cast(grad, rois.dtype)
        box_grad = library.tf_ops_rotated_roi_align_box_grad
        return {"rois": box_grad(features, rois, scale, grad, **_attrs(op))}

    def pool_gradient(op: Any, grad: tf.Tensor) -> dict[str, tf.Tensor]:
        gradients = to_boxes(op, op.inputs[0], grad)
        if tf_private.needs_gradient(op, 0):
            spread = library.tf_ops_rotated_roi_align_grad
            gradients["features"] = spread(*op.inputs, grad, **_attrs(op))
        return gradients

    def spread_gradient(op: Any, features: tf.Tensor) -> dict[str, tf.Tensor]:
        _, rois, scale, grad = op.inputs
        pooled = library.tf_ops_rotated_roi_align(features, rois, scale, **_attrs(op))
        return {"grad": pooled, **to_boxes(op, features, grad)}

    return {"TfOps>RotatedRoiAlign": pool_gradient, "TfOps>RotatedRoiAlignGrad": spread_gradient}


def _attrs(op: Any) -> dict[str, Any]:
    return {name: op.get_attr(name) for name in _ATTRS}
