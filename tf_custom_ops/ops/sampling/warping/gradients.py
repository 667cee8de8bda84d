"""Gradients of grid sampling, of every order.

Take the number `sum(grad * samples)`. Each of the three ops is its derivative by one of grad, the
input and the grid. It is linear in the first two, and its derivative by a coordinate is the same
number with a higher `derivative` attribute. So the three ops are also each other's gradients.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from ....runtime import tf_private
from ....runtime.library import Library
from ...common.stock.tensors import widened

_ATTRS = ("mode", "padding_mode", "align_corners", "is_flow", "derivative")
_INPUTS = ("input", "grid", "grad")


def for_library(library: Library) -> dict[str, Callable[..., Any]]:
    def partials(names: Iterable[str], input: Any, grid: Any, grad: Any, attrs: Any) -> Any:
        by_name = {
            "input": lambda: library.tf_ops_grid_sample_input_grad(input, grid, grad, **attrs),
            "grid": lambda: library.tf_ops_grid_sample_point_grad(input, grid, grad, **attrs),
            "grad": lambda: library.tf_ops_grid_sample(input, grid, **attrs),
        }
        return {name: by_name[name]() for name in names}

    def of_sample(op: Any, grad: tf.Tensor) -> Any:
        input, grid = op.inputs
        return partials(_needed(op), input, grid, grad, _attrs(op))

    def of_input_grad(op: Any, input: tf.Tensor) -> Any:
        _, grid, grad = op.inputs
        return partials([n for n in _needed(op) if n != "input"], input, grid, grad, _attrs(op))

    def of_point_grad(op: Any, movement: tf.Tensor) -> Any:
        input, grid, grad = op.inputs
        # The terms could overflow in 16 bits, and their sum is to be rounded only once.
        input, grad, terms = widened(input), widened(grad), []
        for axis, along in enumerate(_by_axis(tf.cast(movement, grad.dtype))):
            attrs = _attrs(op)
            attrs["derivative"] = [n + (i == axis) for i, n in enumerate(attrs["derivative"])]
            terms.append(partials(_needed(op), input, grid, along * grad, attrs))
            if "grad" in terms[-1]:
                terms[-1]["grad"] *= along
        dtypes = {name: tensor.dtype for name, tensor in zip(_INPUTS, op.inputs)}
        return {n: tf.cast(tf.add_n([term[n] for term in terms]), dtypes[n]) for n in terms[0]}

    return {
        "TfOps>GridSample": of_sample,
        "TfOps>GridSampleInputGrad": of_input_grad,
        "TfOps>GridSamplePointGrad": of_point_grad,
    }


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
