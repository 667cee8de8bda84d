"""What the layers have in common."""

from __future__ import annotations

from typing import Any

import keras
import tensorflow as tf

from ..base import keras_hooks

serializable = keras.saving.register_keras_serializable(package=keras_hooks.PACKAGE)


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
