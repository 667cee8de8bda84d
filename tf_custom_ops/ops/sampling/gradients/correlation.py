"""Gradients of the correlation, of every order.

`sum(grad * correlation(a, b))` is linear in each of its three factors, and each op computes its
derivative by one of them. So an op's gradients are the derivatives by the other two.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ....runtime import tf_private
from ....runtime.library import Library


def for_library(library: Library) -> dict[str, Callable[..., Any]]:
    def by_map(op: Any, other_map: tf.Tensor, grad: tf.Tensor, of_b: bool) -> tf.Tensor:
        return library.tf_ops_correlation_grad(other_map, grad, *_shifts(op), of_b=of_b)

    def costs_gradient(op: Any, grad: tf.Tensor) -> dict[str, tf.Tensor]:
        return {
            name: by_map(op, op.inputs[1 - index], grad, name == "b")
            for index, name in enumerate("ab")
            if tf_private.needs_gradient(op, index)
        }

    def map_grad_gradient(op: Any, this_map: tf.Tensor) -> dict[str, tf.Tensor]:
        (other_map, grad), of_b = op.inputs, op.get_attr("of_b")
        maps = (other_map, this_map) if of_b else (this_map, other_map)
        return {
            "other_map": by_map(op, this_map, grad, not of_b),
            "grad": library.tf_ops_correlation(*maps, *_shifts(op)),
        }

    return {"TfOps>Correlation": costs_gradient, "TfOps>CorrelationGrad": map_grad_gradient}


def _shifts(op: Any) -> tuple[int, int]:
    return op.get_attr("radius"), op.get_attr("spacing")
