"""Checks rnnt_loss.cc and its derived gradient against a sum over every alignment."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

import tf_custom_ops as tfops

BLANK = 0


def reference(logits: tf.Tensor, labels: Sequence[int], frames: int) -> tf.Tensor:
    """An alignment mixes the labels with one blank for each frame, and ends in a blank."""
    log_probabilities, length, paths = tf.nn.log_softmax(logits), frames + len(labels), []
    for places in itertools.combinations(range(length - 1), len(labels)):
        steps = []
        for step in range(length):
            emitted = sum(place < step for place in places)
            steps.append((step - emitted, emitted, labels[emitted] if step in places else BLANK))
        paths.append(tf.reduce_sum(tf.gather_nd(log_probabilities, steps)))
    return -tf.reduce_logsumexp(tf.stack(paths))


def main() -> None:
    rnnt_loss = tfops.load(Path(__file__).with_suffix(".cc")).rnnt_loss
    transcripts, frames = [[1, 4, 2], [3], []], [5, 4, 2]
    labels = [transcript + [0] * (3 - len(transcript)) for transcript in transcripts]
    logits = tf.Variable(np.random.default_rng(0).normal(size=[3, 5, 4, 6]))
    with tf.GradientTape(persistent=True) as tape:
        loss = rnnt_loss(logits, labels, frames, [*map(len, transcripts)], blank=BLANK)
        expected = tf.stack([*map(reference, tf.unstack(logits), transcripts, frames)])
    np.testing.assert_allclose(loss, expected, rtol=1e-12)
    gradients = [tape.gradient(y, logits) for y in (loss, expected)]
    np.testing.assert_allclose(gradients[0], gradients[1], atol=1e-12)
    print(f"The losses are {loss.numpy().round(4)}. They and their gradient match the reference.")


if __name__ == "__main__":
    main()
