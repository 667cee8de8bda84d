"""What the layers have in common."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

# A .keras file names a layer as "tf_custom_ops>RoiAlign", so this must never change.
serializable = keras.saving.register_keras_serializable(package="tf_custom_ops")


class OpLayer(keras.layers.Layer):  # type: ignore[misc]
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_jit = False  # So that jit_compile="auto" leaves XLA off.


def traced_output(function: Callable[..., Any], *inputs: Any) -> Any:
    """The result for Keras's symbolic inputs. The op's shape function checks them on the way."""

    def spec_of(tensor: Any) -> Any:
        if getattr(tensor, "ragged", False):
            return tf.RaggedTensorSpec(tensor.shape, tensor.dtype, ragged_rank=1)
        return tf.TensorSpec(tensor.shape, tensor.dtype)

    traced = tf.function(function, autograph=False)
    result = traced.get_concrete_function(*keras.tree.map_structure(spec_of, inputs))
    output = result.structured_outputs
    kind = {"ragged": True} if isinstance(output, tf.RaggedTensor) else {}
    return keras.KerasTensor(tuple(output.shape), output.dtype.name, **kind)
