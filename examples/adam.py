"""Trains a Keras model with the fused Adam step of adam.cc."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tf_custom_ops as tfops

adam_step = tfops.load(Path(__file__).with_suffix(".cc")).adam_step


class FusedAdam(keras.optimizers.Optimizer):  # type: ignore[misc]
    def __init__(self, learning_rate: float = 0.001, **options: Any) -> None:
        super().__init__(learning_rate=learning_rate, **options)

    def build(self, variables: list[Any]) -> None:
        super().build(variables)
        self.means = [self.add_variable_from_reference(w, "mean") for w in variables]
        self.squares = [self.add_variable_from_reference(w, "square") for w in variables]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        index = self._get_variable_index(variable)
        adam_step(
            variable,
            self.means[index],
            self.squares[index],
            tf.convert_to_tensor(gradient),
            rate=tf.cast(learning_rate, variable.dtype),
            step=tf.cast(self.iterations + 1, tf.int64),
        )


def train(optimizer: Any) -> list[float]:
    """Fits a small network to a sine, and returns each epoch's loss."""
    keras.utils.set_random_seed(0)
    x = np.linspace(-3, 3, 256)[:, None]
    model = keras.Sequential([keras.layers.Dense(16, "tanh"), keras.layers.Dense(1)])
    model.compile(optimizer, "mse")
    return list(model.fit(x, np.sin(x), epochs=20, verbose=0).history["loss"])


if __name__ == "__main__":
    print(f"The loss is {train(FusedAdam(0.02))[-1]:.5f} with the fused step.")
    print(f"The loss is {train(keras.optimizers.Adam(0.02))[-1]:.5f} with Keras's own Adam.")
