"""TFOPS_OPs with states, variables, random numbers, strings, ragged tensors and groups."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from checking import X, failure, failures, normal, passed, result, with_gradient
from forking import run_forked

import tf_custom_ops as tfops
from tf_custom_ops.checks.mutations.dimensions import Dimensions
from tf_custom_ops.checks.worker import Call

pytestmark = pytest.mark.slow

KEYS = np.int64([3, 1, 4, 1, 5, 9, 2, 6])
WORDS = [["a", "b\0"], ["c"], ["d", "e", "f"]]
ROWS = [[1.0, 2.0], [], [0.5, 3.0, 1.0]]


@pytest.fixture
def ids(fallible):
    state = tfops.State()
    fallible.enroll(state, [7, 8])
    before = state.to_bytes()
    yield state
    assert state.to_bytes() == before


def test_a_right_op_with_a_state_passes(fallible, ids):
    chosen = ["shapes", "memory", "repeatability", "modes", "bad input"]
    report = tfops.check(fallible.enroll, ids, KEYS, checks=chosen)
    assert passed(report) == set(chosen)
    assert report["modes"].covered[3:] == ["a SavedModel", "a checkpoint"]
    assert "only an op with an output could show" in report["modes"].skipped[-1]


def test_a_member_that_serialize_forgets_is_found(fallible, ids):
    finding = failure(fallible.enroll, ids, KEYS, "forgets", checks="modes")
    assert finding.message.startswith("When ids is saved and restored after Enroll")


@pytest.mark.exhaustive
def test_a_state_that_a_function_captures_is_reset_and_saved(stateful):
    counter = tfops.State()

    def function(x):
        return x * tf.cast(stateful.count_up(counter), x.dtype)

    assert len(result("modes", function, X).covered) == 5
    assert tfops.check_gradient(function, X).passed
    assert stateful.count_up(counter) == 1


def test_a_race_on_a_state_is_found(fallible, ids):
    finding = failure(fallible.enroll, ids, KEYS, "race", checks="sharding")
    assert finding.where == "the checksum of the new ids"


def test_a_reference_sees_a_state_through_outputs(stateful):
    def twice(counter):
        return stateful.count_up(counter) + stateful.count_up(counter)

    found = result("reference", twice, tfops.State(), reference=lambda counter: 3)
    assert found.covered == ["values of output"]
    assert found.skipped[0].startswith("the content of counter")


@pytest.mark.skipif(keras.__version__ < "3", reason="needs Keras 3")
def test_a_random_update_of_a_keras_variable_is_compared_with_itself(fallible):
    w, chosen = keras.Variable(X, dtype="float64"), ["dtypes", "sharding", "modes"]
    report = tfops.check(fallible.shake, w, 0.5, seed=3, checks=chosen)
    assert passed(report) == set(chosen)
    assert report["dtypes"].covered == ["Shake (float32, float64)"]
    assert "the new w[" in failure(fallible.shake, w, 0.5, "start", checks="sharding").message
    np.testing.assert_array_equal(w, X)


@pytest.mark.exhaustive
def test_a_write_beyond_a_variable_is_found(fallible):
    finding = failure(fallible.shake, tf.Variable(X), 0.5, "overrun", checks="memory")
    assert "wrote past the end of w" in finding.message


def test_the_gradient_of_a_random_op_is_checked_and_later_calls_are_random(varied):
    assert tfops.check_gradient(varied.noisy, X).passed
    assert tfops.check_gradient(varied.noisy, X, seed=[1, 2]).passed
    with pytest.raises(tfops.CheckError, match="finite differences"):
        tfops.check_gradient(with_gradient(varied.noisy, lambda dy, x: dy), X)

    traced = tf.function(lambda x: varied.noisy(x))
    with pytest.raises(tfops.CheckError, match="vary from call to call"):
        tfops.check_gradient(traced, X)
    for function in (varied.noisy, traced):
        assert not np.array_equal(function(tf.constant(X)), function(tf.constant(X)))


def test_a_reference_may_give_lists_of_rows_and_of_strings(fallible, varied):
    def letters(words):
        return [list(word) for word in words], [list(word.encode()) for word in words]

    found = result("reference", varied.letters, ["ab", "", "c\0"], reference=letters)
    assert found.covered == ["values of letters, letters_splits, codes, codes_splits"]
    found = result("reference", varied.tripled, ROWS, reference=lambda x: 3 * x)
    assert found.covered[-1] == "gradient of x[0]"
    other_rows = [[3.0], [6.0], [1.5, 9.0, 3.0]]
    finding = failure(varied.tripled, ROWS, reference=lambda x: other_rows, checks="reference")
    assert finding.where == "y_splits[1]"


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("short rows", "on words of shape [6144]"),
        pytest.param("short words", "on words[...] = b'a' * 5000", marks=pytest.mark.exhaustive),
        pytest.param("full rows", "all values in the first row", marks=pytest.mark.exhaustive),
    ],
)
def test_long_strings_and_long_or_empty_rows_are_tried(fallible, fault, words):
    first = failures(fallible.sentences, WORDS, fault, checks="bad input")[0]
    assert any(words in finding.message for finding in (first, *first.also))
    assert len(first.script) < 1000
    assert run_forked(first.script, check=False).returncode < 0


@pytest.mark.exhaustive
def test_a_right_ragged_op_passes(varied):
    x = tf.RaggedTensor.from_row_lengths(normal(5, 2, dtype=float), [2, 0, 3])
    assert len(passed(tfops.check(varied.running_dot, x, ROWS, skip="xla"))) == 9


@pytest.mark.parametrize(
    ("op", "shapes", "attrs", "changed", "wanted"),
    [
        ("AlongAxis", [[2, 3, 4], [2, 4]], {"axis": -2}, "axis 0 of inner...", [[2, 3, 9], [2, 9]]),
        ("AlongAxis", [[2, 3, 4], [3, 4]], {"axis": 0}, "n", [[9, 3, 4], [3, 4]]),
        ("Dots", [[2, 1, 4], [3, 4]], {}, "axis 1 of ...", [[2, 1, 4], [9, 4]]),
        ("Negated", [[2, 3], [4]], {"count": 2}, "axis 0 of shape[1]...", [[2, 3], [9]]),
        ("Tripled", [[5], [4]], {}, "n", [[5], [10]]),
    ],
)
def test_a_size_grows_in_each_input_that_has_it(varied, op, shapes, attrs, changed, wanted):
    call = Call(op, [normal(*shape) for shape in shapes], attrs, 1)
    assert list(Dimensions(call).shapes({changed: 9}).values()) == wanted


@pytest.mark.exhaustive
def test_an_op_with_a_state_can_be_profiled(fallible, ids):
    profile = tfops.profile(fallible.enroll, ids, KEYS, "race", threads=2)
    assert [kernel.op for kernel in profile.kernels] == ["Enroll"]
