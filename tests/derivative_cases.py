"""Compares every kind of derivative of a float64 function with central differences."""

import numpy as np
import tensorflow as tf


def floating(outputs):
    return [y for y in tf.nest.flatten(outputs) if y.dtype.is_floating]


def gradients(function, inputs, weights=None):
    inputs = [tf.convert_to_tensor(x) for x in inputs]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        outputs = floating(function(*inputs))
    return tape.gradient(outputs, inputs, weights, tf.UnconnectedGradients.ZERO)


def tangents(function, inputs, direction):
    with tf.autodiff.ForwardAccumulator(list(inputs), direction) as accumulator:
        outputs = floating(function(*inputs))
    return accumulator.jvp(outputs, tf.UnconnectedGradients.ZERO)


def flat(tensors):
    return np.concatenate([np.ravel(tensor) for tensor in tensors])


def random_like(rng, tensors):
    return [tf.constant(rng.normal(size=tensor.shape), tensor.dtype) for tensor in tensors]


def differences(function, inputs, direction, step=1e-6):
    ahead, behind = (
        flat(floating(function(*(x + sign * step * v for x, v in zip(inputs, direction)))))
        for sign in (1, -1)
    )
    return (ahead - behind) / (2 * step)


def assert_close(actual, expected):
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(
        actual, expected, rtol=1e-5, atol=1e-6 * (1 + np.abs(expected).max())
    )


def assert_derivatives(function, *arrays, order=2):
    """Checks the gradient element by element, and then its own gradient along a direction."""
    rng, inputs = np.random.default_rng(0), [tf.constant(array, tf.float64) for array in arrays]
    weights = random_like(rng, floating(function(*inputs)))
    ends = np.cumsum([np.size(array) for array in arrays])
    axes = [
        [part.reshape(x.shape) for part, x in zip(np.split(row, ends), inputs)]
        for row in np.eye(ends[-1])
    ]
    expected = [flat(weights) @ differences(function, inputs, axis) for axis in axes]
    assert_close(flat(gradients(function, inputs, weights)), expected)
    if order < 2:
        return

    def first(*tensors):
        return gradients(function, tensors[: len(inputs)], list(tensors[len(inputs) :]))

    # The gradient with respect to the weights is what forward mode computes.
    direction = random_like(rng, inputs)
    second = gradients(first, [*inputs, *weights], direction)
    along = differences(lambda *moved: first(*moved, *weights), inputs, direction)
    assert_close(flat(second[: len(inputs)]), along)
    assert_close(flat(second[len(inputs) :]), differences(function, inputs, direction))
