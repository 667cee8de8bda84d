"""Gradients of grid sampling, of every order.

Take the number `sum(grad * samples)`. The op is its derivative by grad, and the gradient op gives
those by the input and the grid. It is linear in grad and in the input, and its derivative by a
coordinate is the same number with a higher `derivative` attribute. So two ops give every order.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import tensorflow as tf

from ....runtime import tf_private
from ....runtime.library import Library
from ...common.stock.tensors import widened

_ATTRS = ("mode", "padding_mode", "align_corners", "is_flow", "derivative")
_INPUTS = ("input", "grid", "grad")


def for_library(library: Library) -> dict[str, Callable[..., Any]]:
    def partials(names: Collection[str], input: Any, grid: Any, grad: Any, attrs: Any) -> Any:
        found = {}
        if "input" in names or "grid" in names:
            wanted = {"with_input_grad": "input" in names, "with_grid_grad": "grid" in names}
            both = library.tf_ops_grid_sample_grad(input, grid, grad, **attrs, **wanted)
            found["input"], found["grid"] = both
        if "grad" in names:
            found["grad"] = library.tf_ops_grid_sample(input, grid, **attrs)
        return {name: found[name] for name in names}

    def of_sample(op: Any, grad: tf.Tensor) -> Any:
        input, grid = op.inputs
        return partials(_needed(op), input, grid, grad, _attrs(op))

    def of_gradients(op: Any, change: tf.Tensor, movement: tf.Tensor) -> Any:
        # The terms could overflow in 16 bits, and their sum is to be rounded only once.
        input, grid, grad = map(widened, op.inputs)
        needed, terms = _needed(op), []
        if op.get_attr("with_input_grad"):
            others = [name for name in needed if name != "input"]
            terms.append(partials(others, widened(change), grid, grad, _attrs(op)))
        if op.get_attr("with_grid_grad"):
            for axis, along in enumerate(_by_axis(tf.cast(movement, grad.dtype))):
                attrs = _attrs(op)
                attrs["derivative"] = [n + (i == axis) for i, n in enumerate(attrs["derivative"])]
                terms.append(partials(needed, input, grid, along * grad, attrs))
                if "grad" in needed:
                    terms[-1]["grad"] *= along
        return {
            name: tf.cast(tf.add_n(parts), tensor.dtype)
            for name, tensor in zip(_INPUTS, op.inputs)
            if (parts := [term[name] for term in terms if name in term])
        }

    return {"TfOps>GridSample": of_sample, "TfOps>GridSampleGrad": of_gradients}


def _attrs(op: Any) -> dict[str, Any]:
    return {name: op.get_attr(name) for name in _ATTRS}


def _needed(op: Any) -> list[str]:
    names = _INPUTS[: len(op.inputs)]
    return [name for index, name in enumerate(names) if tf_private.needs_gradient(op, index)]


def _by_axis(points: tf.Tensor) -> list[tf.Tensor]:
    """Splits the last dimension. If its size is unknown, a missing z counts as 0."""
    if points.shape.rank and points.shape[-1]:
        return list(tf.split(points, points.shape[-1], -1))
    return [tf.reduce_sum(points[..., axis : axis + 1], -1, keepdims=True) for axis in range(3)]
