"""The correlation, and the same function composed of TensorFlow's ops. Each runs in a process."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import turns
from limit import with_limit
from turns import Tasks


class Case(NamedTuple):
    shape: tuple[int, int, int, int]
    reach: int
    spacing: int

    @property
    def starts(self) -> range:
        """Where each displacement starts in a map that is padded by `reach`."""
        return range(0, 2 * self.reach + 1, self.spacing)


CASES = {
    "features": Case((2, 96, 128, 64), reach=4, spacing=1),  # The settings of PWC-Net.
    "flownet": Case((1, 48, 64, 256), reach=20, spacing=2),  # Those of FlowNetC.
}


def _by_shifting(case: Case, a: Any, b: Any) -> Any:
    """The usual composition, with a product and a mean for each displacement."""
    import tensorflow as tf

    _, height, width, _ = case.shape
    padded = tf.pad(b, [[0, 0], [case.reach] * 2, [case.reach] * 2, [0, 0]])
    windows = (padded[:, y : y + height, x : x + width] for y in case.starts for x in case.starts)
    return tf.stack([tf.reduce_mean(a * window, -1) for window in windows], -1)


def _by_multiplying(case: Case, a: Any, b: Any) -> Any:
    """Compares whole rows in a matrix product, and cuts the band that is wanted out of it."""
    import tensorflow as tf

    images, height, width, channels = case.shape
    padded = tf.pad(b, [[0, 0], [case.reach] * 2, [case.reach] * 2, [0, 0]])
    wide, bands = width + 2 * case.reach, []
    for y in case.starts:
        pairs = tf.matmul(a, padded[:, y : y + height], transpose_b=True)
        # In rows that are one longer, the diagonals become columns.
        flat = tf.pad(tf.reshape(pairs, [images * height, width * wide]), [[0, 0], [0, width]])
        skewed = tf.reshape(flat, [images, height, width, wide + 1])
        bands.append(skewed[..., : 2 * case.reach + 1 : case.spacing])
    return tf.concat(bands, -1) / channels


def _by_op(case: Case, a: Any, b: Any) -> Any:
    from tf_custom_ops import ops

    return ops.correlation(a, b, case.reach, displacement_stride=case.spacing)


def _tasks(correlate: Callable[..., Any], xla: bool, case: Case, threads: int) -> Tasks:
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    rng = np.random.default_rng(0)
    shapes = [case.shape, case.shape, (*case.shape[:3], len(case.starts) ** 2)]
    a, b, upstream = (tf.constant(rng.standard_normal(shape, np.float32)) for shape in shapes)

    @tf.function(jit_compile=xla, autograph=False)
    def forward(a: Any, b: Any) -> Any:
        return correlate(case, a, b)

    # The costs are not returned, so the graph computes only what the gradients need.
    @tf.function(jit_compile=xla, autograph=False)
    def backward(a: Any, b: Any, upstream: Any) -> Any:
        return tf.gradients(correlate(case, a, b), [a, b], upstream)

    inference, gradient = lambda: forward(a, b), lambda: backward(a, b, upstream)
    if correlate is not _by_op:
        return {"inference": inference, "gradient": gradient}
    return {
        **with_limit("inference", inference, [a, b]),
        **with_limit("gradient", gradient, [a, b, upstream]),
    }


CONTESTANTS = {
    "tfops": functools.partial(_tasks, _by_op, False),
    "shifts": functools.partial(_tasks, _by_shifting, False),
    "shifts, XLA": functools.partial(_tasks, _by_shifting, True),
    "matmul": functools.partial(_tasks, _by_multiplying, False),
    "matmul, XLA": functools.partial(_tasks, _by_multiplying, True),
}

if __name__ == "__main__":
    for name, setup in CONTESTANTS.items():
        setup.__name__ = name  # type: ignore[attr-defined]
    turns.serve([*CONTESTANTS.values()], lambda setup, case, threads: setup(CASES[case], threads))
