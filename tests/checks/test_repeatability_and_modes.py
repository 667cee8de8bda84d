import pytest
import tensorflow as tf
from checking import X, failure, result, with_gradient

import tf_custom_ops as tfops

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("op", "words"),
    [
        ("counts_calls", "Called again"),
        ("remembers_last_input", "Called again"),
        ("remembers_first_size", "After a first call that was longer"),
        ("erratic", "Called again"),
        ("scratch_in_kernel", "In concurrent calls"),
    ],
)
def test_a_result_that_varies_is_found(faulty, op, words):
    assert failure(getattr(faulty, op), X, checks="repeatability").message.startswith(words)


def test_a_lock_makes_shared_scratch_sound(faulty):
    assert result("repeatability", faulty.locked_scratch_in_kernel, X).status == "passed"


def test_an_op_that_is_declared_random_is_skipped(faulty):
    assert result("repeatability", faulty.declared_noisy, X).status == "skipped"


@pytest.mark.parametrize(
    ("op", "words"),
    [
        ("reverses_in_place", "In tf.function, y["),
        ("differs_when_folded", "In constant folding, y[0, 1] is 0.0"),
        ("needs_function_library", "crashed with SIGABRT (Aborted) in constant folding"),
        ("needs_threads", "In a tf.data map, y[0, 0] is 0.0"),
    ],
)
def test_a_mode_that_disagrees_is_found(faulty, op, words):
    assert words in failure(getattr(faulty, op), X, checks="modes").message


def test_what_cannot_be_saved_is_found(faulty):
    def function(x):
        if not tf.executing_eagerly():  # Nothing tracks it.
            with tf.init_scope():
                table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.0)
            x += table.lookup(tf.constant(0, tf.int64))
        return faulty.sound_double(x)

    assert failure(function, X, checks="modes").message.startswith(
        "In a SavedModel, the call raised"
    )


def test_python_that_works_only_eagerly_is_found(faulty):
    forward = failure(lambda x: faulty.sound_double(x.numpy()), X, checks="modes")
    assert forward.message.startswith("In tf.function, the call raised AttributeError")
    function = with_gradient(faulty.sound_double, lambda dy, x: dy * (2 + tf.inside_function()))
    with pytest.raises(tfops.CheckError, match=r"In tf\.function, the gradient of"):
        tfops.check(function, X, checks="modes")


def test_variables_and_python_branches_raise_no_false_alarm(faulty):
    weight = tf.Variable(3.0)

    def function(x):
        if tf.reduce_sum(x) > 0:
            x = x * weight
        return faulty.sound_double(x)

    assert len(result("modes", function, X).covered) == 4


def test_a_function_with_no_output_runs_in_every_mode():
    assert len(result("modes", lambda x: tf.debugging.assert_less(x, 9.0), X).covered) == 4
