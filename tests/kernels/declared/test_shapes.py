"""One signature gives both the shape function and the kernel's checks."""

import re

import pytest
import tensorflow as tf


def inferred(function, *shapes, **attributes):
    specs = [tf.TensorSpec(shape) for shape in shapes]
    traced = tf.function(lambda *inputs: function(*inputs, **attributes), autograph=False)
    outputs = tf.nest.flatten(traced.get_concrete_function(*specs).structured_outputs)
    return [None if y.shape.rank is None else y.shape.as_list() for y in outputs]


@pytest.mark.parametrize(
    ("x", "y"),
    [([8, 12], [8, 3]), ([None, 12], [None, 3]), ([8, None], [8, None]), (None, [None, None])],
)
def test_partly_known_shapes(bin_mean, x, y):
    assert inferred(bin_mean, x, width=4) == [y]


def test_what_one_input_lacks_comes_from_another(declared):
    assert inferred(declared.declared_affine, [2, None, None], [3], None) == [
        [2, None, 3],
        [2, None],
    ]
    assert inferred(declared.declared_affine, None, [3], []) == [None, None]
    assert inferred(declared.declared_windows, [2, None, 6, 9], [None, 5, None, 3]) == [
        [5, 6, 8, 2, 1]
    ]
    assert inferred(declared.declared_windows, None, [4, 5, 3], extra=True) == [[5, None, None, 2]]
    assert inferred(declared.declared_positives, [2, 2]) == [[None, 2], []]


@pytest.mark.parametrize(
    ("a", "attributes", "y"),
    [
        ([2, 5, 9], {"size": [3, 2], "copies": 3, "extra": True}, [5, 4, 6, 2]),
        ([1, 2], {"size": [3, 2]}, [0, 1, 1]),  # Division rounds down, not towards zero.
    ],
)
def test_the_kernel_and_the_shape_function_agree(declared, a, attributes, y):
    b = [2 * a[0], *a[1:-1], 3]
    assert declared.declared_windows(tf.zeros(a), tf.zeros(b), **attributes).shape == y
    assert inferred(declared.declared_windows, a, b, **attributes) == [y]


def assert_refused_both_ways(function, shapes, attributes, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=re.escape(message)):
        function(*map(tf.zeros, shapes), **attributes)
    with pytest.raises(ValueError, match=re.escape(message)):
        inferred(function, *shapes, **attributes)


@pytest.mark.parametrize(
    ("x", "width", "message"),
    [
        (
            [8, 10],
            4,
            'BinMean: x is [8, 10], so cols = 10, but "cols % width == 0" fails for width = 4',
        ),
        ([8], 4, "BinMean: x is [8], but must have rank 2: [rows, cols]"),
        ([8, 8], 0, "BinMean: width is 0, but it must be >= 1"),
    ],
)
def test_the_examples_errors(bin_mean, x, width, message):
    assert_refused_both_ways(bin_mean, [x], {"width": width}, message)


@pytest.mark.parametrize(
    ("a", "b", "attributes", "message"),
    [
        ([2], [4, 3], {}, "a is [2], but must have rank 2 or more: [n, ..., w]"),
        ([2, 9], [4, 4], {}, "Windows: b is [4, 4] and must be [2 * n, ..., 3]"),
        (
            [2, 9],
            [5, 3],
            {},
            'so n = 2, but b is [5, 3] and must be [2 * n, ..., 3], in which "2 * n" is 4',
        ),
        ([2, 5, 9], [4, 6, 3], {}, "a is [2, 5, 9], so ... = [5], but b is [4, 6, 3] and must be"),
        ([2, 1, 9], [4, 3], {}, "so ... = [1], but b is [4, 3]"),
        (
            [0, 9],
            [0, 3],
            {"copies": 2},
            'so n = 0, but "n > 0 || copies == 1" fails for copies = 2',
        ),
        ([2, 9], [4, 3], {"size": [1, 0]}, "divides by zero for size = [1, 0]"),
        ([2, 9], [4, 3], {"size": [20, 1]}, "gives the negative size -10 for size = [20, 1]"),
        ([2, 9], [4, 3], {"copies": 2**62}, f'"n * copies" overflows for copies = {2**62}'),
        ([2, 9], [4, 3], {"copies": 2**59}, "the shape of y is too large"),
        ([2, 1], [4, 3], {"copies": 2**61}, "the shape of y is too large"),
    ],
)
def test_errors_explain_themselves(declared, a, b, attributes, message):
    assert_refused_both_ways(declared.declared_windows, [a, b], attributes, message)


def test_a_name_must_agree_across_inputs(declared):
    message = "x is [2, 3], so n = 3, but weights is [4] and must be [n]"
    assert_refused_both_ways(declared.declared_affine, [[2, 3], [4], []], {}, message)


def test_an_output_of_more_dimensions_than_tensorflow_allows(declared):
    batch = [1] * 251
    shapes = [[1, *batch, 2], [2, *batch, 3]]
    with pytest.raises(ValueError, match="y has more than 253 dimensions"):
        inferred(declared.declared_windows, *shapes)
