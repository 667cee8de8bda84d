"""Seeded calls of grid_sample and affine_grid. This file needs no TensorFlow until they run."""

import itertools
from pathlib import Path

import numpy as np

ANSWERS = Path(__file__).with_name("fixtures") / "pytorch_answers.npz"
PADDINGS = ("zeros", "border", "reflection")
# The number of axes, the mode, the padding and align_corners.
SETTINGS = [
    (axes, mode, padding, aligned)
    for axes, mode in [*itertools.product((2, 3), ("bilinear", "nearest")), (2, "bicubic")]
    for padding, aligned in itertools.product(PADDINGS, (False, True))
]
AFFINE_SIZES = [(3, 5), (2, 4, 3)]


def label(*settings):
    return "_".join(map(str, settings))


def random_call(seed, sizes, points, channels, reach=1.6):
    """Returns two images, their grid and a gradient of the result. float32 holds each exactly."""
    rng = np.random.default_rng(seed)
    points = (*[1] * (len(sizes) - 2), 2, points // 2)
    arrays = [
        rng.normal(size=(2, *sizes, channels)),
        rng.uniform(-reach, reach, (2, *points, len(sizes))),
        rng.normal(size=(2, *points, channels)),
    ]
    return [np.float64(np.float32(array)) for array in arrays]


def stored_call(axes):
    """Some points lie several reflections away, on pixels' centres, or half way between two."""
    input, grid, upstream = random_call(axes, (2, 5, 4)[-axes:], 28, 2)
    grid[0, ..., :3, :] *= 5
    grid[1, ..., :6, :] = np.round(grid[1, ..., :6, :] * 4) / 4
    return input, grid, upstream


def stored_theta(size):
    return np.random.default_rng(0).normal(size=(2, len(size), len(size) + 1))


def with_gradients(function, input, grid, upstream, *settings):
    import tensorflow as tf

    input, grid = tf.convert_to_tensor(input), tf.convert_to_tensor(grid)
    with tf.GradientTape() as tape:
        tape.watch([input, grid])
        result = function(input, grid, *settings)
    return [result, *tape.gradient(result, [input, grid], tf.cast(upstream, input.dtype))]


def answers_for_checksums():
    import tensorflow as tf

    from tf_custom_ops import ops

    types = itertools.cycle(["float32", "float64", "float32", "float16", "float32", "bfloat16"])
    calls = itertools.product(SETTINGS[::3], (1, 3, 83))
    for ((axes, *settings), channels), dtype in zip(calls, types):
        sizes, points = (5, 31, 27)[-axes:], 50_000 // channels + 6
        input, grid, upstream = random_call(0, sizes, points, channels)
        call = tf.cast(input, dtype), np.float32(grid), upstream
        yield "grid_sample", with_gradients(ops.grid_sample, *call, *settings)
    for size in AFFINE_SIZES:
        theta = tf.constant(stored_theta(size), tf.float32)
        with tf.GradientTape() as tape:
            tape.watch(theta)
            grid = ops.affine_grid(theta, np.multiply(size, 17))
        yield "affine_grid", [grid, tape.gradient(grid, theta, grid)]
