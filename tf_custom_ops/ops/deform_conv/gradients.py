"""Gradients of deformable convolution, of every order.

Take the number `sum(grad * convolution)`. It is linear in each of the input, the filters, the mask
and grad, and each op computes some of its partial derivatives. Its derivative along a change of
the offsets is the same number with the `derivative` attribute set, and that change in the mask.
So a gradient op's gradient is a sum of such partial derivatives, with one factor replaced.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import tensorflow as tf

from ...runtime import tf_private
from ...runtime.library import Library

_ATTRS = ("strides", "padding", "dilations", "same_padding", "derivative")


@dataclass(frozen=True)
class _Product:
    """The factors of `sum(grad * convolution)`. Its `by_` methods are partial derivatives."""

    library: Library
    input: tf.Tensor
    offset: tf.Tensor
    filters: tf.Tensor
    mask: list[tf.Tensor]  # One or none.
    grad: tf.Tensor
    attrs: dict[str, Any]

    @classmethod
    def of(cls, library: Library, op: Any, grad: tf.Tensor) -> _Product:
        input, offset, filters, *rest = op.inputs
        attrs = {name: op.get_attr(name) for name in _ATTRS}
        return cls(library, input, offset, filters, rest[: op.get_attr("masks")], grad, attrs)

    def _run(self, op: Callable[..., Any], **more: Any) -> Any:
        """`op` is in the raw form, which takes optional inputs as lists in every release."""
        tensors = {name: getattr(self, name) for name in ("input", "offset", "filters", "mask")}
        return op(**tensors, **more, **self.attrs)

    def by_samples(self) -> dict[str, Any]:
        gradients = self._run(self.library.TfOps_DeformConv2DInputGrad, grad=self.grad)
        return dict(zip(("input", "offset", "mask"), gradients))

    def by_weights(self) -> dict[str, Any]:
        gradients = self._run(self.library.TfOps_DeformConv2DFilterGrad, grad=self.grad)
        return dict(zip(("filters", "bias"), gradients))

    def by_grad(self, *bias: tf.Tensor) -> tf.Tensor:
        return self._run(self.library.TfOps_DeformConv2D, bias=list(bias))

    def by_all_but(self, replaced: str) -> dict[str, Any]:
        partials = {**self.by_samples(), **self.by_weights(), "grad": self.by_grad()}
        return {name: value for name, value in partials.items() if name not in (replaced, "bias")}

    def along_offsets(self, axis: int, change: tf.Tensor) -> dict[str, Any]:
        derivative = list(self.attrs["derivative"])
        derivative[axis] += 1
        if derivative[axis] > 1:  # Between pixels, a sample is linear in each offset.
            return {}
        mask = [self.mask[0] * change if self.mask else change]
        moved = replace(self, mask=mask, attrs={**self.attrs, "derivative": derivative})
        partials = moved.by_all_but("")
        return {**partials, "mask": [partials["mask"][0] * change] if self.mask else []}


def _sum(terms: Iterable[dict[str, Any]]) -> dict[str, Any]:
    by_name: dict[str, list[tf.Tensor]] = defaultdict(list)
    for term in terms:
        for name, value in term.items():
            by_name[name] += tf.nest.flatten(value)
    return {name: tf.add_n(parts) for name, parts in by_name.items() if parts}


def for_library(library: Library) -> dict[str, Callable[..., Any]]:
    def convolution_gradient(op: Any, grad: tf.Tensor) -> dict[str, Any]:
        product = _Product.of(library, op, grad)
        names = ["input", "offset", "filters", *["mask"] * len(product.mask), "bias"]
        names = names[: len(op.inputs)]
        needed = {name for i, name in enumerate(names) if tf_private.needs_gradient(op, i)}
        gradients = {
            **(product.by_samples() if needed & {"input", "offset", "mask"} else {}),
            **(product.by_weights() if needed & {"filters", "bias"} else {}),
        }
        return {name: gradients[name] for name in needed}

    def input_grad_gradient(
        op: Any, input: tf.Tensor, offset: tf.Tensor, *mask: tf.Tensor
    ) -> dict[str, Any]:
        product = _Product.of(library, op, op.inputs[-1])
        return _sum(
            [
                replace(product, input=input).by_all_but("input"),
                *(product.along_offsets(axis, offset[..., axis::2]) for axis in (0, 1)),
                *(replace(product, mask=[only]).by_all_but("mask") for only in mask),
            ]
        )

    def filter_grad_gradient(op: Any, filters: tf.Tensor, bias: tf.Tensor) -> dict[str, Any]:
        product = replace(_Product.of(library, op, op.inputs[-1]), filters=filters)
        return {**product.by_samples(), "grad": product.by_grad(bias)}

    return {
        "TfOps>DeformConv2D": convolution_gradient,
        "TfOps>DeformConv2DInputGrad": input_grad_gradient,
        "TfOps>DeformConv2DFilterGrad": filter_grad_gradient,
    }
