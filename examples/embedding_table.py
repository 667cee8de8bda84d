"""Trains the growing table of embedding_table.cc, and restores it from a checkpoint."""

from __future__ import annotations

import tempfile
from pathlib import Path

import tensorflow as tf

import tf_custom_ops as tfops

lib = tfops.load(Path(__file__).with_suffix(".cc"))


class Embeddings(tf.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.table, self.width = tfops.State(), width

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int64)])
    def __call__(self, keys: tf.Tensor) -> tf.Tensor:
        return lib.table_look_up(self.table, keys, self.width)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int64), tf.TensorSpec([None, None])])
    def train(self, keys: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """Takes one step of gradient descent, and returns the number of rows."""
        rows = self(keys)
        with tf.GradientTape() as tape:
            tape.watch(rows)
            loss = tf.reduce_sum((rows - targets) ** 2)
        return lib.table_add(self.table, keys, -0.25 * tape.gradient(loss, rows))


def main() -> None:
    trained, restored = Embeddings(width=2), Embeddings(width=2)
    for _ in range(20):
        size = trained.train([7, 10**12], [[1.0, 2.0], [3.0, 4.0]])
    with tempfile.TemporaryDirectory() as folder:
        tf.train.Checkpoint(restored).restore(tf.train.Checkpoint(trained).save(f"{folder}/table"))
    print(f"The table has {size} rows. After a restore, three keys give:")
    print(restored([10**12, 7, 8]).numpy().round(3))


if __name__ == "__main__":
    main()
