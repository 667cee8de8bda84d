"""Seeded maps for the correlation, and its definition in NumPy."""

import itertools

import numpy as np
import tensorflow as tf

import tf_custom_ops as tfops


def maps(seed, *shape, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal((2, *shape)).astype(dtype)


def reference(a, b, max_displacement, kernel_size=1, stride=1, displacement_stride=1):
    images, height, width, channels = a.shape
    radius, half = max_displacement // displacement_stride, kernel_size // 2
    shifts = [displacement_stride * step for step in range(-radius, radius + 1)]
    costs = np.zeros((images, height + 2 * half, width + 2 * half, len(shifts) ** 2))
    for index, (down, across) in enumerate(itertools.product(shifts, shifts)):
        for y, x in np.ndindex(height, width):
            if 0 <= y + down < height and 0 <= x + across < width:
                products = np.float64(a[:, y, x]) * b[:, y + down, x + across]
                costs[:, y + half, x + half, index] = products.sum(-1) / channels
    windows = np.ndindex(kernel_size, kernel_size)
    total = sum(costs[:, y : y + height, x : x + width] for y, x in windows)
    return total[:, ::stride, ::stride] / kernel_size**2


def with_gradients(a, b, *settings):
    a, b = tf.convert_to_tensor(a), tf.convert_to_tensor(b)
    with tf.GradientTape() as tape:
        tape.watch([a, b])
        costs = tfops.ops.correlation(a, b, *settings)
    return [costs, *tape.gradient(costs, [a, b], costs)]


def answers_for_checksums():
    for dtype, channels in itertools.product([np.float32, np.float64], [3, 64, 183]):
        yield "correlation", with_gradients(*maps(0, 2, 24, 19, channels, dtype=dtype), 6, 1, 1, 2)
