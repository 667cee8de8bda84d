"""Checks soft_dtw.cc and its derived gradient against a list of every alignment."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

import tf_custom_ops as tfops


def alignments(i: int, j: int) -> Iterator[list[tuple[int, int]]]:
    """Every path from (0, 0) to (i, j) that steps right, down or diagonally."""
    if i == j == 0:
        yield [(0, 0)]
    elif i >= 0 and j >= 0:
        for before in ((i - 1, j), (i, j - 1), (i - 1, j - 1)):
            yield from ([*path, (i, j)] for path in alignments(*before))


def reference(cost: tf.Tensor, gamma: float) -> tf.Tensor:
    n, m = cost.shape
    totals = [tf.reduce_sum(tf.gather_nd(cost, path)) for path in alignments(n - 1, m - 1)]
    return -gamma * tf.reduce_logsumexp(-tf.stack(totals) / gamma)


def main() -> None:
    soft_dtw = tfops.load(Path(__file__).with_suffix(".cc")).soft_dtw
    a, b = np.array([0.0, 1.0, 2.0, 0.5]), np.array([0.0, 0.1, 1.1, 2.2, 0.4])
    cost = tf.Variable((a[:, None] - b) ** 2)
    with tf.GradientTape(persistent=True) as tape:
        distance, expected = soft_dtw(cost, gamma=0.25), reference(cost, gamma=0.25)
    alignment = tape.gradient(distance, cost).numpy()
    np.testing.assert_allclose(distance, expected, rtol=1e-12)
    np.testing.assert_allclose(alignment, tape.gradient(expected, cost), atol=1e-12)
    print(f"The distance is {distance:.4f}, and the expected alignment is\n{alignment.round(2)}")
    print("Both match the reference.")


if __name__ == "__main__":
    main()
