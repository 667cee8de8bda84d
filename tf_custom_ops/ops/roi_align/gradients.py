"""Gradients of RoIAlign and of position-sensitive pooling.

Each op is linear in the features, so it and its gradient op are each other's gradient. An op's
derivative by a corner is the same op with other weights, which its `derivative` attribute selects.
So three ops give every order for the boxes too.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from ...runtime import tf_private
from ...runtime.library import Library

_SIZE = ("pooled_height", "pooled_width")
_ALIGN = (*_SIZE, "sampling_ratio", "aligned")


def for_library(library: Library) -> dict[str, Callable[..., Any]]:
    pyramid = (*_ALIGN, "canonical_scale", "canonical_level")
    return {
        **_OpGroup(library, "roi_align", *_ALIGN).gradients("RoiAlign"),
        **_OpGroup(library, "multilevel_roi_align", *pyramid).gradients("MultilevelRoiAlign"),
        **_OpGroup(library, "ps_roi_pool", *_SIZE).gradients("PsRoiPool"),
        **_OpGroup(library, "ps_roi_align", *_SIZE, "sampling_ratio").gradients("PsRoiAlign"),
    }


class _OpGroup:
    """An op, its gradient op for the features, and its gradient op for the boxes if it has one."""

    def __init__(self, library: Library, function: str, *attr_names: str) -> None:
        self._pool = getattr(library, f"tf_ops_{function}")
        self._spread = getattr(library, f"tf_ops_{function}_grad")
        self._to_boxes: Any = getattr(library, f"tf_ops_{function}_box_grad", None)
        self._attr_names = (*attr_names, "derivative") if self._to_boxes else attr_names
        self._takes_list = function.startswith("multilevel")

    def gradients(self, name: str) -> dict[str, Callable[..., Any]]:
        functions: dict[str, Callable[..., Any]] = {
            f"TfOps>{name}": self._pool_gradient,
            f"TfOps>{name}Grad": self._spread_gradient,
        }
        if self._to_boxes:
            functions[f"TfOps>{name}BoxGrad"] = self._to_boxes_gradient
        return functions

    def _attrs(self, op: Any) -> dict[str, Any]:
        return {name: op.get_attr(name) for name in self._attr_names}

    def _features(self, maps: Any) -> Any:
        return list(maps) if self._takes_list else maps[0]

    def _pool_gradient(self, op: Any, grad: tf.Tensor) -> dict[str, Any]:
        *maps, rois, scale = op.inputs
        inputs, gradients = (self._features(maps), rois, scale, grad), {}
        if any(tf_private.needs_gradient(op, index) for index in range(len(maps))):
            gradients["features"] = self._spread(*inputs, **self._attrs(op))
        if self._to_boxes and tf_private.needs_gradient(op, len(maps)):
            gradients["rois"] = self._to_boxes(*inputs, **self._attrs(op))
        return gradients

    def _spread_gradient(self, op: Any, *maps: tf.Tensor) -> dict[str, Any]:
        *_, rois, scale, grad = op.inputs
        inputs = (self._features(maps), rois, scale)
        gradients = {"grad": self._pool(*inputs, **self._attrs(op))}
        if self._to_boxes and tf_private.needs_gradient(op, len(maps)):
            gradients["rois"] = self._to_boxes(*inputs, grad, **self._attrs(op))
        return gradients

    def _to_boxes_gradient(self, op: Any, movement: tf.Tensor) -> dict[str, Any]:
        *maps, rois, scale, grad = op.inputs
        inputs = (self._features(maps), rois, scale)
        movement = tf.cast(movement, grad.dtype)
        terms = []
        for column, derivative in _by_each_corner(op.get_attr("derivative")):
            attrs = {**self._attrs(op), "derivative": derivative}
            weight = tf.reshape(movement[:, column], [-1, 1, 1, 1])
            terms.append(
                {
                    "features": self._spread(*inputs, weight * grad, **attrs),
                    "rois": self._to_boxes(*inputs, weight * grad, **attrs),
                    "grad": weight * self._pool(*inputs, **attrs),
                }
            )
        return tf.nest.map_structure(lambda *parts: tf.add_n(parts), *terms) if terms else {}


def _by_each_corner(derivative: list[int]) -> Iterator[tuple[int, list[int]]]:
    """Yields each column of rois with the `derivative` attribute that also differentiates by it.

    An axis that is already differentiated is skipped, because its second derivative is zero.
    """
    by_y, by_x = derivative
    if not by_x:
        yield from [(1, [by_y, 1]), (3, [by_y, 2])]
    if not by_y:
        yield from [(2, [1, by_x]), (4, [2, by_x])]
