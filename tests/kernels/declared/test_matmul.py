"""tfops::MatMul."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from roi_reference import instruction_sets
from support import run_tests

# Whole and partial tiles, several panels and blocks of rows, vectors, and empty matrices.
SIZES = [(37, 50, 21), (13, 260, 150), (590, 3, 40), (1, 37, 41), (41, 37, 1), (1, 9, 4), (5, 3, 1)]
SIZES += [(3, 0, 2), (0, 2, 2)]


def stored(matrix, transposed):
    """With one more column, which the product must neither read nor write."""
    return np.pad(matrix.T if transposed else matrix, [(0, 0), (0, 1)], constant_values=np.nan)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sizes", SIZES)
def test_every_layout_gives_numpys_product(list_ops, dtype, sizes):
    rng, (m, k, n) = np.random.default_rng(0), sizes
    a, b, c = (rng.integers(-9, 9, shape).astype(dtype) for shape in [(m, k), (k, n), (m, n)])
    for *transposed, accumulate in itertools.product([False, True], repeat=4):
        inputs = map(stored, (a, b, c if accumulate else c * np.nan), transposed)
        actual = list_ops.product(*inputs, transposed, accumulate)
        np.testing.assert_array_equal(actual, stored(a @ b + c * accumulate, transposed[2]))


@pytest.mark.slow
@pytest.mark.parametrize("isa", instruction_sets()[:-1])
def test_the_narrower_instruction_sets_give_it_too(list_ops, isa):
    run_tests(__file__, "-k", "every_layout", TFOPS_ISA=isa)


@pytest.mark.parametrize(
    ("shapes", "words"),
    [([(2, 3), (3, 3), (2, 3)], "do not fit"), ([(2, 3), (2, 0), (2, 0)], "a negative size")],
)
def test_bad_sizes_are_refused(list_ops, shapes, words):
    with pytest.raises(tf.errors.InvalidArgumentError, match=words):
        list_ops.product(*map(tf.ones, shapes), [False] * 3, False)


def test_a_result_may_lie_between_the_rows_of_a_factor_but_not_on_them(list_ops):
    x = [[1.0, 2.0, 0.0, 0.0], [3.0, 4.0, 0.0, 0.0]]
    np.testing.assert_array_equal(list_ops.gram_within(x, 2), [[1, 2, 5, 11], [3, 4, 11, 25]])
    for column in (0, 1):
        with pytest.raises(tf.errors.InvalidArgumentError, match="overlaps a factor"):
            list_ops.gram_within(x, column)
