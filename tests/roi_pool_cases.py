"""Calls of roi_pool, each as (features, rois, output size, scale, upstream gradient)."""

import numpy as np
import tensorflow as tf
from roi_reference import random_case, wide_type

import tf_custom_ops as tfops

BFLOAT16 = tf.bfloat16.as_numpy_dtype
DTYPES = [np.float32, np.float64, np.float16, BFLOAT16]
LARGE = [
    ((1, 38, 50, 512), 180, np.float32),  # Ordered strips and streamed stores.
    ((8, 30, 36, 256), 180, np.float64),  # The gradient is summed in scratch, and streamed.
    ((1, 38, 50, 1024), 180, np.float16),
    ((1, 120, 90, 3), 300, np.float32),  # Vectors along the rows.
    ((1, 2, 300, 300), 100, BFLOAT16),  # Pairs of channels, in a flat map.
    ((1, 255, 257, 16), 3, np.float32),  # The largest map for the 16-bit argmax.
    ((1, 256, 256, 16), 3, np.float32),
]


def pool_and_gradient(features, rois, size, scale, upstream):
    features = tf.constant(features)
    with tf.GradientTape() as tape:
        tape.watch(features)
        pooled = tfops.ops.roi_pool(features, rois, size, scale)
    return pooled, tape.gradient(pooled, features, tf.constant(upstream))


def answers(features, rois, size, scale, upstream):
    """The result without and with a tape, its gradient, an int32 argmax and its gradient."""
    library, wide_scale = tfops.ops.load(), rois.dtype.type(scale)
    argmax = library.tf_ops_roi_pool(features, rois, wide_scale, *size).argmax
    return [
        tfops.ops.roi_pool(features, rois, size, scale),
        *pool_and_gradient(features, rois, size, scale, upstream),
        argmax,
        library.tf_ops_roi_pool_grad(features.shape, rois, argmax, upstream, wide_scale, *size),
    ]


def random_cases(dtype):
    return (random_case(seed, dtype) for seed in range(40))


def special_cases(dtype):
    tiny = {np.float32: 1e-42, np.float64: 1e-320, np.float16: 1e-7, BFLOAT16: 1e-39}[dtype]
    specials = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, tiny, 2 * tiny, -tiny]).astype(dtype)
    for seed in range(8):
        features, rois, size, scale, upstream = random_case(seed, dtype)
        rng = np.random.default_rng(seed)
        upstream = rng.choice(specials[3:], upstream.shape)
        yield rng.choice(specials, features.shape), rois, size, scale, upstream


def every_half_value(dtype, channels):
    """Each image is one pixel, with three boxes on it."""
    values = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    values = np.where(np.isfinite(values.astype(np.float32)), values, dtype(1))
    values = values.reshape(-1, 1, 1, channels)
    rois = np.zeros((len(values), 5), np.float32)
    rois[:, 0] = np.arange(len(values))
    upstream = np.concatenate([values, np.roll(values, 1), np.roll(values, 3000)])
    return values, np.tile(rois, (3, 1)), (1, 1), 1.0, upstream


def large_case(shape, boxes, dtype):
    rng = np.random.default_rng(0)
    corners = np.sort(rng.uniform(-0.1, 1.1, (boxes, 2, 2)), axis=1) * [shape[2], shape[1]]
    corners[0] = [[shape[2] - 3, shape[1] - 3], [shape[2], shape[1]]]
    rois = np.hstack([rng.integers(shape[0], size=(boxes, 1)), corners.reshape(-1, 4)])
    features = rng.standard_normal(shape, np.float32).astype(dtype)
    # Repeating a short run of numbers is much quicker than drawing and converting millions.
    upstream = np.resize(rng.standard_normal(10007).astype(dtype), (boxes, 7, 7, shape[3]))
    return features, rois.astype(wide_type(dtype)), (7, 7), 1.0, upstream


def altered_argmax_cases(dtype, index_type):
    """Yields a case, a place in argmax, the pixel put there, and both gradient ops' errors."""
    library = tfops.ops.load()
    for seed in range(150):
        case = features, rois, size, scale, upstream = random_case(seed, dtype)
        rng, scale = np.random.default_rng(seed), dtype(scale)
        argmax = library.tf_ops_roi_pool(features, rois, scale, *size).argmax.numpy()
        place = tuple(rng.integers(argmax.shape).tolist())
        height, width = features.shape[1:3]
        near = argmax[place] + rng.choice([-width, -1, 1, width])
        argmax[place] = pixel = rng.choice([near, near, near, -2, height * width, 60000])
        argmax, errors = tf.constant(argmax.astype(index_type)), []
        for op, inputs in [
            (library.tf_ops_roi_pool_grad, (features.shape, rois, argmax, upstream)),
            (library.tf_ops_roi_pool_grad_grad, (features, rois, argmax)),
        ]:
            try:
                op(*inputs, scale, *size)
                errors.append(None)
            except tf.errors.InvalidArgumentError as error:
                errors.append(error.message)
        yield case, place, pixel, errors
