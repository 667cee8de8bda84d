"""The gradient of a `broadcast` input, which its author may leave in the broadcast shape."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from . import interfaces, signatures, tf_private


def summed_to_inputs(op_name: str, op: Any, gradients: list[Any]) -> list[Any]:
    names = signatures.tensors_of_kind(op_name, "broadcast")
    if not names:
        return gradients
    parts = interfaces.for_each_tensor(tf_private.op_definition(op_name).input_arg, op.get_attr)
    return [
        _summed_to(tensor, gradient) if part.name in names and gradient is not None else gradient
        for part, tensor, gradient in zip(parts, op.inputs, gradients)
    ]


def _summed_to(tensor: tf.Tensor, given: Any) -> tf.Tensor:
    gradient = tf.convert_to_tensor(given)
    if tensor.shape.is_fully_defined() and tensor.shape == gradient.shape:
        return gradient
    shape = tf.shape(tensor, tf.int64)
    axes, _ = tf.raw_ops.BroadcastGradientArgs(s0=shape, s1=tf.shape(gradient, tf.int64))
    # The gradient of a sum fails for int64 axes.
    return tf.reshape(tf.reduce_sum(gradient, tf.cast(axes, tf.int32)), shape)
