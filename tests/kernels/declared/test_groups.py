"""Groups of dimensions: an axis attribute, broadcasting, and lists of mixed rank."""

import itertools
import re

import numpy as np
import pytest
import tensorflow as tf

import tf_custom_ops as tfops


@pytest.mark.parametrize("axis", range(-4, 4))
def test_an_axis_splits_the_dimensions(varied, axis):
    x = np.random.default_rng(0).normal(size=(2, 3, 4, 5))
    offsets = x.max(axis)
    running, total = varied.along_axis(x, offsets, axis)
    np.testing.assert_allclose(running, x.cumsum(axis) + x.max(axis, keepdims=True))
    np.testing.assert_allclose(total, x.sum(axis) + offsets)


@pytest.mark.parametrize(
    ("offsets", "axis", "words"),
    [
        ([2], 2, "x is [2, 3], so axis must be from 0 to 1 or from -2 to -1, but it is 2"),
        ([2], -3, "but it is -3"),
        ([2], 0, "x is [2, 3], so inner... = [3], but offsets is [2] and must be [outer..., inner"),
        ([2, 1], 1, "offsets is [2, 1] and must be"),
        ([], 1, "offsets is [] and must be"),
    ],
)
def test_a_wrong_axis_is_explained(varied, offsets, axis, words):
    with pytest.raises(tf.errors.InvalidArgumentError, match=re.escape(words)):
        varied.along_axis(np.ones([2, 3]), np.ones(offsets), axis)


def inferred(function, *shapes, dtype=tf.float64, **attributes):
    specs = [tf.TensorSpec(shape, dtype) for shape in shapes]
    traced = tf.function(lambda *xs: function(*xs, **attributes)).get_concrete_function(*specs)
    return [shape.as_list() if shape else None for shape in tf.nest.flatten(traced.output_shapes)]


def test_shapes_are_inferred_around_an_axis(varied):
    assert inferred(varied.along_axis, [None, 3, 4], [2, None], axis=1) == [[2, 3, 4], [2, 4]]
    assert inferred(varied.along_axis, None, [2, 4], axis=1) == [None, None]


def test_broadcasting_is_numpys(varied):
    rng = np.random.default_rng(0)
    shapes = [s for rank in range(4) for s in itertools.product([0, 1, 2, 3], repeat=rank)]
    pairs = [[shapes[i] for i in rng.integers(len(shapes), size=2)] for _ in range(400)]
    for first, second in [*pairs, [(2, 1) * 4, (1, 3) * 4]]:
        a, b = rng.normal(size=(*first, 2)), rng.normal(size=(*second, 2))
        try:
            expected = (a * b).sum(-1)
        except ValueError:
            with pytest.raises(tf.errors.InvalidArgumentError, match="must broadcast to"):
                varied.dots(a, b)
        else:
            assert varied.dots(a, b).shape == expected.shape
            np.testing.assert_allclose(varied.dots(a, b), expected)


def test_broadcast_shapes_are_inferred(varied):
    assert inferred(varied.dots, [None, None, 1, 4, 2], [5, 1, None, None, 2]) == [
        [5, None, None, 4]
    ]
    assert inferred(varied.dots, None, [5, 2]) == [None]
    assert inferred(varied.gained, [None, 3], None, dtype=tf.float32) == [[None, 3]]


def test_too_many_dimensions_are_refused(varied):
    with pytest.raises(tf.errors.InvalidArgumentError, match="at most 8 dimensions broadcast"):
        varied.dots(np.ones([1] * 10), np.ones(1))


@pytest.mark.parametrize("gain", [[2, 3], [1, 1, 3], [2]])
def test_an_input_that_does_not_broadcast_fixes_the_shape(varied, gain):
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=re.escape("so ... = [1, 3], but gain")
    ):
        varied.gained(tf.ones([1, 3]), tf.ones(gain))


def gradients(function, *arrays):
    tensors = list(map(tf.constant, arrays))
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        loss = tf.reduce_sum(function(*tensors) ** 2)
    return tape.gradient(loss, tensors)


def test_gradients_have_the_shapes_of_the_inputs(varied):
    @tfops.gradient(varied.gained)
    def _(op, dy):
        return dy * op.inputs[1], dy * op.inputs[0]

    rng = np.random.default_rng(0)
    a, b, x = rng.normal(size=(4, 1, 2)), rng.normal(size=(3, 2)), rng.normal(size=(4, 3, 2))
    cases = [
        (varied.dots, lambda a, b: tf.reduce_sum(a * b, -1), a, b),
        (varied.gained, tf.multiply, x.astype("f"), a.astype("f")),
    ]
    for op, composed, *arrays in cases:
        for ours, theirs in zip(gradients(op, *arrays), gradients(composed, *arrays)):
            assert ours.shape == theirs.shape
            np.testing.assert_allclose(ours, theirs, rtol=1e-5)


def test_forward_mode_with_unknown_shapes(varied):
    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.float64)])
    def slope(a):
        with tf.autodiff.ForwardAccumulator(a, tf.ones_like(a)) as forward:
            y = varied.dots(a, np.arange(6.0).reshape(3, 2))
        return forward.jvp(y)

    assert slope(np.ones([1, 2])).numpy().tolist() == [1, 5, 9]


@pytest.mark.slow
def test_a_check_reports_a_dropped_gradient_beside_a_derived_one(varied):
    with pytest.raises(tfops.CheckError, match="finite differences"):
        tfops.check(lambda a: varied.dots(a, tf.stop_gradient(a)), np.ones(3), checks="gradient")


def test_a_list_of_mixed_ranks(varied):
    xs = [np.full(shape, 2, "f") for shape in [(), (3,), (2, 0, 4), (1, 2)]]
    for x, y in zip(xs, varied.negated(xs)):
        np.testing.assert_array_equal(y, -x, strict=True)
    shapes = [[2, None], None, [3]]
    assert inferred(lambda *xs: varied.negated(xs), *shapes, dtype=tf.float32) == shapes
