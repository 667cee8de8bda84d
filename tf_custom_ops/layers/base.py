"""What the layers have in common."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

# A .keras file names a layer as "tf_custom_ops>RoiAlign", so this must never change.
serializable = keras.saving.register_keras_serializable(package="tf_custom_ops")


class OpLayer(keras.layers.Layer):  # type: ignore[misc]
    def __init__(self, *, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.data_format = data_format or keras.config.image_data_format()
        if self.data_format != "channels_last":
            raise ValueError(
                f"{type(self).__name__} takes its channels last, but the data format is "
                f'{self.data_format!r}. Transpose its inputs, and pass data_format="channels_last".'
            )
        # With a GPU, jit_compile="auto" would compile for it, but XLA runs the ops only on a CPU.
        self.supports_jit = not tf.config.get_visible_devices("GPU")

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "data_format": self.data_format}


def traced_output(function: Callable[..., Any], *inputs: Any) -> Any:
    """Returns the KerasTensor for symbolic inputs, by tracing. That also checks their shapes."""

    def spec_of(tensor: Any) -> Any:
        if getattr(tensor, "ragged", False):
            return tf.RaggedTensorSpec(tensor.shape, tensor.dtype, ragged_rank=1)
        return tf.TensorSpec(tensor.shape, tensor.dtype)

    traced = tf.function(function, autograph=False)
    result = traced.get_concrete_function(*keras.tree.map_structure(spec_of, inputs))
    output = result.structured_outputs
    kind = {"ragged": True} if isinstance(output, tf.RaggedTensor) else {}
    return keras.KerasTensor(tuple(output.shape), output.dtype.name, **kind)
