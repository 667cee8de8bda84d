"""String and ragged tensors in a TFOPS_OP."""

import inspect
import re

import numpy as np
import pytest
import tensorflow as tf

WAYS = pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "function"])


@WAYS
def test_any_bytes_go_through_shard(varied, wrap):
    rng = np.random.default_rng(0)
    words = [rng.bytes(size) for size in [0, 1, 22, 23, 70_000, *range(59)]] + [b"\0\0", b"\xff"]
    y = wrap(varied.reversed)(tf.reshape(words, [2, 3, 11]), b"\0!")
    assert y.shape == [2, 3, 11]
    assert y.numpy().ravel().tolist() == [word[::-1] + b"\0!" for word in words]
    assert varied.reversed(tf.zeros([0, 2], tf.string), "").shape == [0, 2]


def test_an_error_can_quote_a_string(varied):
    with pytest.raises(tf.errors.InvalidArgumentError, match="word 1 is bad"):
        varied.reversed(["good", "bad"], "")


def test_lists_and_optional_strings(varied):
    assert varied.joined([["a", "b"], ["c", "d"]]).numpy().tolist() == [b"ac", b"bd"]
    assert varied.joined([["a"], ["c"]], "-").numpy().tolist() == [b"a-c-"]


@pytest.mark.parametrize("x", [[1.0, 1.0, 2.0], [b"a", b"a", b"b" * 40]])
def test_outputs_share_a_chosen_size(varied, x):
    values, places = varied.without_repeats(x)
    assert values.numpy().tolist() == x[1:] and places.numpy().tolist() == [0, 2]
    with pytest.raises(
        tf.errors.InternalError, match=r"3 for \?kept, which already has the size 2"
    ):
        varied.without_repeats(x, extra=1)


@WAYS
def test_ragged_outputs(varied, wrap):
    result = wrap(varied.letters)(tf.constant(["ab", "", "c"]))
    assert result.letters.to_list() == [[b"a", b"b"], [], [b"c"]]
    assert result.codes.to_list() == [[97, 98], [], [99]]
    assert wrap(varied.letters)(tf.constant([], tf.string)).codes.to_list() == []


def test_ragged_outputs_that_share_a_name_must_agree(varied):
    with pytest.raises(tf.errors.InternalError, match="row 0 of letters has the length 2, but"):
        varied.letters(["ab", "c"], shift=1)


@pytest.mark.parametrize(
    "x",
    [
        [[1.0, 2.0], [3.0, 4.0]],
        [tf.constant([1.0, 2.0]), [3.0, 4.0]],
        np.array([[1.0, 2.0], [3.0, 4.0]]),
        tf.constant([[1.0, 2.0], [3.0, 4.0]]),
        tf.ragged.constant([[1.0, 2.0], [3.0, 4.0]], row_splits_dtype=tf.int32),
    ],
    ids=["list", "tensors", "array", "dense", "int32 splits"],
)
def test_what_a_ragged_input_takes(varied, x):
    assert varied.tripled(x).to_list() == [[3, 6], [9, 12]]
    assert list(inspect.signature(varied.tripled).parameters) == ["x", "name"]
    assert "RaggedTensor" in varied.tripled.__doc__ and "splits" not in varied.tripled.__doc__


def test_ragged_shapes_are_inferred(varied):
    spec = tf.RaggedTensorSpec([5, None, 3], tf.float64, ragged_rank=1)
    weights = tf.RaggedTensorSpec([5, None], tf.float64)
    traced = tf.function(varied.running_dot).get_concrete_function(spec, weights)
    assert traced.structured_outputs.shape.as_list() == [5, None, 3]


@pytest.mark.parametrize("splits", [[], [1, 3], [0, 2], [0, 4], [0, 3, 2, 3], [0, -1, 3]])
def test_bad_row_splits_are_refused(varied, splits):
    with pytest.raises(tf.errors.InvalidArgumentError, match="row splits"):
        varied.Tripled(x=[1.0, 2.0, 3.0], x_splits=tf.constant(splits, tf.int64))


def ragged(values, lengths):
    return tf.RaggedTensor.from_row_lengths(np.asarray(values, np.float64), lengths)


@pytest.mark.parametrize(
    ("lengths", "words"),
    [
        ([1, 2], "row 0 of x has the length 2, but that of weights has 1"),
        ([1, 1, 1], "x has 2 rows, so rows = 2, but weights has 3 rows"),
    ],
)
def test_ragged_inputs_that_share_a_name_must_agree(varied, lengths, words):
    with pytest.raises(tf.errors.InvalidArgumentError, match=re.escape(words)):
        varied.running_dot(ragged(np.ones((3, 2)), [2, 1]), ragged(np.ones(3), lengths))


def test_two_ragged_dimensions_are_refused(varied):
    with pytest.raises(ValueError, match="x has 2 ragged dimensions, but must have one"):
        varied.tripled(tf.ragged.constant([[[1.0]], []]))


@WAYS
def test_a_gradient_is_derived_through_ragged_tensors(varied, wrap):
    rng = np.random.default_rng(0)
    x, weights = ragged(rng.normal(size=(6, 2)), [2, 0, 4]), ragged(rng.normal(size=6), [2, 0, 4])

    def composed(x, weights):
        padded = tf.cumsum((x * weights[..., None]).to_tensor(), axis=1)
        return x.with_values(padded[tf.sequence_mask(x.row_lengths())])

    def value_and_gradients(function):
        with tf.GradientTape() as tape:
            tape.watch([x.values, weights.values])
            y = function(x, weights).values
            loss = tf.reduce_sum(y**2)
        return [y, *tape.gradient(loss, [x.values, weights.values])]

    found = value_and_gradients(wrap(varied.running_dot))
    for ours, theirs in zip(found, value_and_gradients(composed)):
        np.testing.assert_allclose(ours, tf.convert_to_tensor(theirs), rtol=1e-12)


def test_gradients_beside_strings_and_chosen_lengths(varied):
    x = tf.constant([2.0, 5.0, 3.0])
    with tf.GradientTape() as tape, tf.autodiff.ForwardAccumulator(x, tf.ones(3)) as forward:
        tape.watch(x)
        y, same = varied.powers(x, ["abc", "", "de"])
    assert y.to_list() == [[2, 4, 8], [], [3, 9]] and same[2] == "de"
    assert tape.gradient(y.values, x).numpy().tolist() == [17, 0, 7]
    assert forward.jvp(y.values).numpy().tolist() == [1, 4, 12, 1, 6]


def test_a_gradient_op_can_be_ragged(varied):
    x = tf.ragged.constant([[1.0], [2.0, 3.0]])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = varied.tripled(x)
    assert tape.gradient(y, x).to_list() == [[3], [3, 3]]


def test_a_real_input_is_not_taken_for_row_splits(varied):
    inputs = [tf.Variable(1.0), tf.Variable(1.0)]
    with tf.GradientTape() as tape:
        outputs = varied.swapped(*inputs)
    assert tape.gradient(outputs, inputs) == [2, 1]
