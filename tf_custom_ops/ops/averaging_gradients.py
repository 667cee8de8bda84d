"""Gradients of RoIAlign and of position-sensitive pooling.

Each op is linear in the features, so it and its gradient op are each other's gradient. RoIAlign's
derivative by a corner is the same op with other weights, which its `derivative` attribute selects.
So three ops give every order for the boxes too.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from ..runtime import tf_private
from ..runtime.library import Library

_Gradients = dict[str, Callable[..., Any]]
_SIZE = ("pooled_height", "pooled_width")
_ALIGN = (*_SIZE, "sampling_ratio", "aligned")
_ROIS = 1  # The input's index.


def for_library(library: Library) -> _Gradients:
    return {
        **_roi_align(library),
        **_multilevel(library),
        **_linear("PsRoiPool", library.tf_ops_ps_roi_pool, library.tf_ops_ps_roi_pool_grad, *_SIZE),
        **_linear(
            "PsRoiAlign",
            library.tf_ops_ps_roi_align,
            library.tf_ops_ps_roi_align_grad,
            *_SIZE,
            "sampling_ratio",
        ),
    }


def _attrs(op: Any, *names: str) -> dict[str, Any]:
    return {name: op.get_attr(name) for name in names}


def _linear(name: str, pool: Any, spread: Any, *attrs: str) -> _Gradients:
    def pool_gradient(op: Any, grad: tf.Tensor) -> dict[str, Any]:
        return {"features": spread(*op.inputs, grad, **_attrs(op, *attrs))}

    def spread_gradient(op: Any, grad: tf.Tensor) -> dict[str, Any]:
        return {"grad": pool(grad, *op.inputs[1:3], **_attrs(op, *attrs))}

    return {f"TfOps>{name}": pool_gradient, f"TfOps>{name}Grad": spread_gradient}


def _multilevel(library: Library) -> _Gradients:
    attrs = (*_ALIGN, "canonical_scale", "canonical_level")

    def pool_gradient(op: Any, grad: tf.Tensor) -> dict[str, Any]:
        *maps, rois, scales = op.inputs
        spread = library.tf_ops_multilevel_roi_align_grad
        return {"features": spread(maps, rois, scales, grad, **_attrs(op, *attrs))}

    def spread_gradient(op: Any, *grads: tf.Tensor) -> dict[str, Any]:
        *_, rois, scales, _ = op.inputs
        pool = library.tf_ops_multilevel_roi_align
        return {"grad": pool(list(grads), rois, scales, **_attrs(op, *attrs))}

    return {
        "TfOps>MultilevelRoiAlign": pool_gradient,
        "TfOps>MultilevelRoiAlignGrad": spread_gradient,
    }


def _roi_align(library: Library) -> _Gradients:
    pool, spread = library.tf_ops_roi_align, library.tf_ops_roi_align_grad
    to_boxes = library.tf_ops_roi_align_box_grad

    def pool_gradient(op: Any, grad: tf.Tensor) -> dict[str, Any]:
        attrs = _attrs(op, *_ALIGN, "derivative")
        return {
            name: function(*op.inputs, grad, **attrs)
            for index, (name, function) in enumerate([("features", spread), ("rois", to_boxes)])
            if tf_private.needs_gradient(op, index)
        }

    def spread_gradient(op: Any, maps: tf.Tensor) -> dict[str, Any]:
        _, rois, scale, grad = op.inputs
        attrs = _attrs(op, *_ALIGN, "derivative")
        gradients = {"grad": pool(maps, rois, scale, **attrs)}
        if tf_private.needs_gradient(op, _ROIS):
            gradients["rois"] = to_boxes(maps, rois, scale, grad, **attrs)
        return gradients

    def to_boxes_gradient(op: Any, movement: tf.Tensor) -> dict[str, Any]:
        *inputs, grad = op.inputs
        movement = tf.cast(movement, grad.dtype)
        terms: dict[str, list[tf.Tensor]] = {"features": [], "rois": [], "grad": []}
        for column, derivative in _by_each_corner(op.get_attr("derivative")):
            attrs = {**_attrs(op, *_ALIGN), "derivative": derivative}
            weight = tf.reshape(movement[:, column], [-1, 1, 1, 1])
            terms["features"].append(spread(*inputs, weight * grad, **attrs))
            terms["rois"].append(to_boxes(*inputs, weight * grad, **attrs))
            terms["grad"].append(weight * pool(*inputs, **attrs))
        return {name: tf.add_n(parts) for name, parts in terms.items() if parts}

    return {
        "TfOps>RoiAlign": pool_gradient,
        "TfOps>RoiAlignGrad": spread_gradient,
        "TfOps>RoiAlignBoxGrad": to_boxes_gradient,
    }


def _by_each_corner(derivative: list[int]) -> Iterator[tuple[int, list[int]]]:
    """A column of rois, and the attribute that also differentiates by it. Twice on an axis is 0."""
    by_y, by_x = derivative
    if not by_x:
        yield from [(1, [by_y, 1]), (3, [by_y, 2])]
    if not by_y:
        yield from [(2, [1, by_x]), (4, [2, by_x])]
