"""Gradients of the ROI pooling ops.

With argmax fixed, pooling is a gather and its gradient a scatter. Each is the other's gradient,
so three ops give every order.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ...runtime.library import Library


def for_library(library: Library) -> dict[str, Callable[..., Any]]:
    def scatter(op: Any, argmax: tf.Tensor, grad: tf.Tensor) -> tf.Tensor:
        shape = tf.shape(op.inputs[0], out_type=tf.int64)
        return library.tf_ops_roi_pool_grad(
            shape, op.inputs[1], argmax, grad, op.inputs[-1], *_size(op)
        )

    def pool_gradient(op: Any, grad: tf.Tensor, _: object) -> dict[str, tf.Tensor]:
        if op.get_attr("with_argmax"):
            argmax = op.outputs[1]
        else:
            argmax = library.tf_ops_roi_pool(*op.inputs, *_size(op)).argmax
        return {"features": scatter(op, argmax, grad)}

    def scatter_gradient(op: Any, grad: tf.Tensor) -> dict[str, tf.Tensor]:
        _, rois, argmax, _, scale = op.inputs
        return {"grad": library.tf_ops_roi_pool_grad_grad(grad, rois, argmax, scale, *_size(op))}

    def gather_gradient(op: Any, grad: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"features": scatter(op, op.inputs[2], grad)}

    return {
        "TfOps>RoiPool": pool_gradient,
        "TfOps>RoiPoolGrad": scatter_gradient,
        "TfOps>RoiPoolGradGrad": gather_gradient,
    }


def _size(op: Any) -> tuple[int, int]:
    return op.get_attr("pooled_height"), op.get_attr("pooled_width")
