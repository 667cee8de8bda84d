"""Lists of tensors in a TFOPS_OP."""

import re

import numpy as np
import pytest
import tensorflow as tf


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "function"])
@pytest.mark.parametrize(("count", "dtype"), [(1, np.float32), (3, np.int32), (150, np.float32)])
def test_each_tensor_has_its_own_sizes(list_ops, wrap, count, dtype):
    xs = [np.full((i + 1, 2), i, dtype) for i in range(count)]
    ys, last_row = wrap(lambda: list_ops.row_sums(xs, np.arange(count, dtype=dtype)))()
    assert [y.numpy().tolist() for y in ys] == [[3 * i] * (i + 1) for i in range(count)]
    assert last_row.numpy().tolist() == [count - 1] * 2


def test_shapes_are_inferred_for_each(list_ops):
    specs = [tf.TensorSpec([4, None]), tf.TensorSpec(None), tf.TensorSpec([5, 3])]
    traced = tf.function(lambda xs: list_ops.row_sums(xs, [0.0] * 3)).get_concrete_function(specs)
    assert [s.as_list() for s in tf.nest.flatten(traced.output_shapes)] == [[4], [None], [5], [3]]


@pytest.mark.parametrize(
    ("shapes", "starts", "words"),
    [
        ([(1, 2), (4, 3)], 2, "xs[0] is [1, 2], so columns = 2, but xs[1] is [4, 3] and must be"),
        ([(1, 2), (4,)], 2, "xs[1] is [4], but must have rank 2"),
        ([(1, 2)], 2, "starts is [2] and must be [count]"),
        ([(1, 2)] * 301, 301, "count is 301, but it must be <= 300"),
        ([], 0, "last_row is [columns], but the list that would give its size is empty"),
    ],
)
def test_an_error_names_the_tensor(list_ops, shapes, starts, words):
    with pytest.raises(tf.errors.InvalidArgumentError, match=re.escape(words)):
        list_ops.row_sums([tf.ones(shape) for shape in shapes], tf.ones(starts))


def test_a_list_of_outputs_of_the_functions_own_sizes(list_ops):
    assert [x.numpy().tolist() for x in list_ops.ranges(3)] == [[], [1], [2, 2]]
    with pytest.raises(tf.errors.InternalError, match=re.escape("not call ranges[2].Allocate")):
        list_ops.ranges(3, allocated=2)


def test_an_empty_list_is_refused_though_the_op_would_have_no_output(list_ops):
    assert "The length is `n`. It must be >= 1." in " ".join(list_ops.copies.__doc__.split())
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="minimum"):
        list_ops.copies([])
