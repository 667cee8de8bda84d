"""The gradients of the searches' results, and the input that the searches refuse."""

import numpy as np
import pytest
import tensorflow as tf
from neighbours_cases import cloud
from numpy.testing import assert_allclose

from tf_custom_ops.ops import ball_query, chamfer_distance, knn, knn_interpolate

POINTS, QUERIES, FEATURES = (
    cloud("normal", count, width, dtype=np.float64) for count, width in [(7, 3), (5, 3), (7, 2)]
)


def as_batch(values):
    """The first cloud has two rows, which is fewer than k."""
    return tf.RaggedTensor.from_row_starts(values, [0, 2])


def finite_distances(points, queries, _):
    distances = knn(points, queries, 3).squared_distances.values
    return tf.where(distances < np.inf, distances, 0)


FUNCTIONS = {
    "knn": finite_distances,
    "own knn": lambda points, *_: knn(points, points, 2).squared_distances.values,
    "chamfer": lambda a, b, _: tf.concat([part.values for part in chamfer_distance(a, b)], 0),
    "interpolate": lambda points, queries, rows: knn_interpolate(points, rows, queries).values,
    "power 1": lambda points, queries, rows: knn_interpolate(points, rows, queries, 3, 1).values,
}


def gradients(name, *inputs):
    inputs = [*map(tf.convert_to_tensor, inputs)]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        result = tf.sin(FUNCTIONS[name](*map(as_batch, inputs)))
    parts = tape.gradient(result, inputs, unconnected_gradients="zero")
    return tf.concat([tf.reshape(part, [-1]) for part in parts], 0)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_two_orders_match_differences(name):
    def values(*inputs):
        return FUNCTIONS[name](*map(as_batch, inputs))

    for function in (values, lambda *inputs: gradients(name, *inputs)):
        compiled = tf.function(function, autograph=False)
        for pair in zip(*tf.test.compute_gradient(compiled, [POINTS, QUERIES, FEATURES], 1e-6)):
            assert_allclose(*pair, atol=1e-6)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_coinciding_points_have_finite_gradients(name):
    points = POINTS[[0, 0, 1, 1, 2, 3, 3]]
    assert np.isfinite(gradients(name, points, points, FEATURES)).all()


def test_at_a_tie_the_gradient_goes_to_the_lower_index():
    b = tf.Variable([[[1.0], [-1.0]]])
    with tf.GradientTape() as tape:
        distances = chamfer_distance([[[0.0]]], b).a_to_b
    assert tape.gradient(distances, b).numpy().tolist() == [[[2], [0]]]


CLOUDS = np.ones((2, 4, 3), np.float32)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: knn(CLOUDS, CLOUDS, 0), None, "k"),
        (lambda: knn(CLOUDS, CLOUDS, 2**40), None, "k is .* from 1 to"),
        (lambda: knn(CLOUDS, CLOUDS, 2.0), TypeError, "k must be an integer"),
        (lambda: knn(CLOUDS[0], CLOUDS[0], 1), None, r"points\[None\]"),
        (lambda: knn(CLOUDS, CLOUDS[:1], 1), None, r"clouds = 2, but queries has 1 rows(?! and)"),
        (lambda: knn([CLOUDS[0], CLOUDS[1, :2]], CLOUDS, 1), TypeError, "tf.ragged.stack"),
        (lambda: knn(CLOUDS, CLOUDS[..., :2], 1), None, "queries"),
        (lambda: knn(CLOUDS[:, :0], CLOUDS, 1), None, "cloud 0 of points is empty"),
        (lambda: knn(CLOUDS, CLOUDS * np.nan, 1), None, "of queries has the coordinate nan"),
        (lambda: knn(CLOUDS, np.float16(CLOUDS), 1), TypeError, "queries is float16"),
        (lambda: knn(tf.ragged.constant([[[1.0], [1, 2]]]), CLOUDS, 1), None, "same number"),
        (lambda: ball_query(CLOUDS, CLOUDS, -1, 1), None, "radius is -1"),
        (lambda: chamfer_distance(CLOUDS, CLOUDS[:, :0]), None, "cloud 0 of b is empty"),
        (lambda: knn_interpolate(CLOUDS, CLOUDS.reshape(4, 2, 3), CLOUDS), None, "one row for"),
        (lambda: knn_interpolate(CLOUDS, CLOUDS, CLOUDS, power=0), None, "power"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error or tf.errors.InvalidArgumentError, match=words):
        call()
