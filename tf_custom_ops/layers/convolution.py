"""The deformable convolution layer."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from .. import ops
from ..ops.common import box_type, pair
from ..ops.deform_conv.functions import padding_attrs
from .base import OpLayer, serializable
from .tracing import traced_output

# The arguments that Keras looks up by name, and the module that does so.
_MODULES = {
    "activation": keras.activations,
    "kernel_initializer": keras.initializers,
    "bias_initializer": keras.initializers,
    "kernel_regularizer": keras.regularizers,
    "bias_regularizer": keras.regularizers,
    "kernel_constraint": keras.constraints,
    "bias_constraint": keras.constraints,
}
_PLAIN = ("filters", "kernel_size", "strides", "padding", "dilation_rate", "groups", "use_bias")


@serializable
class DeformConv2D(OpLayer):
    """`tfops.ops.deform_conv2d`, with the arguments and weights of `keras.layers.Conv2D`.

    Call it as `layer(inputs, offset)`, or for version 2 as `layer(inputs, offset, modulation)`.
    `modulation` is the op's `mask`, a name that Keras keeps for itself. `padding` may also be an
    integer or a pair.
    """

    def __init__(
        self,
        filters: int,
        kernel_size: int | Sequence[int],
        strides: int | Sequence[int] = 1,
        padding: int | Sequence[int] | str = "valid",
        *,
        dilation_rate: int | Sequence[int] = 1,
        groups: int = 1,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        # Keras would round the offsets to 16 bits too.
        super().__init__(**{**kwargs, "autocast": False})
        self.filters, self.groups = operator.index(filters), operator.index(groups)
        if min(filters, groups) < 1 or filters % groups:
            raise ValueError(
                f"filters ({filters}) must be a positive multiple of groups ({groups})"
            )
        self.kernel_size = pair(kernel_size, "kernel_size")
        self.strides = pair(strides, "strides")
        self.dilation_rate = pair(dilation_rate, "dilation_rate")
        for name in ("filters", "kernel_size", "strides", "dilation_rate"):
            value = getattr(self, name)
            if not all(1 <= size < 2**31 for size in pair(value, name)):
                raise ValueError(f"{name} must be positive and below 2**31, but is {value}")
        if isinstance(padding, str):
            padding_attrs(padding)  # This raises for anything but "same" and "valid".
        self.padding = padding if isinstance(padding, str) else pair(padding, "padding")
        self.use_bias = use_bias
        self.activation = keras.activations.get(activation)
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.bias_initializer = keras.initializers.get(bias_initializer)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)
        self.bias_regularizer = keras.regularizers.get(bias_regularizer)
        self.kernel_constraint = keras.constraints.get(kernel_constraint)
        self.bias_constraint = keras.constraints.get(bias_constraint)

    def build(self, inputs_shape: Sequence[int | None]) -> None:
        channels = inputs_shape[3] if len(inputs_shape) == 4 else None
        if not channels or channels % self.groups:
            raise ValueError(
                "inputs must be [images, height, width, channels], whose channels are known and a "
                f"multiple of groups ({self.groups}), but have the shape {inputs_shape}"
            )
        shape = (*self.kernel_size, channels // self.groups, self.filters)
        self.kernel = self._add("kernel", shape)
        self.bias = self._add("bias", (self.filters,)) if self.use_bias else None

    def _add(self, name: str, shape: Sequence[int]) -> Any:
        kinds = ("initializer", "regularizer", "constraint")
        rules = {kind: getattr(self, f"{name}_{kind}") for kind in kinds}
        return self.add_weight(name=name, shape=shape, **rules)

    def call(self, inputs: Any, offset: Any, modulation: Any = None) -> Any:
        return self.activation(self._convolve(inputs, offset, modulation))

    def _convolve(self, inputs: Any, offset: Any, modulation: Any = None) -> Any:
        inputs, kernel, bias, mask = (
            None if tensor is None else tf.cast(tensor, self.compute_dtype)
            for tensor in (inputs, self.kernel, self.bias, modulation)
        )
        if offset.dtype != inputs.dtype:
            offset = tf.cast(offset, box_type(inputs))
        settings: dict[str, Any] = {
            "strides": self.strides,
            "padding": self.padding,
            "dilations": self.dilation_rate,
        }
        return ops.deform_conv2d(inputs, offset, kernel, bias, mask=mask, **settings)

    def compute_output_spec(self, inputs: Any, offset: Any, modulation: Any = None) -> Any:
        optional = [] if modulation is None else [modulation]
        return traced_output(self._convolve, inputs, offset, *optional)

    def compute_output_shape(self, inputs_shape: Any, offset_shape: Any) -> tuple[int | None, ...]:
        return (*offset_shape[:3], self.filters)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            **{name: getattr(self, name) for name in _PLAIN},
            **{name: module.serialize(getattr(self, name)) for name, module in _MODULES.items()},
        }
