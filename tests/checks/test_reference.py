import numpy as np
import pytest
import tensorflow as tf
from checking import X, failure, normal, result, with_gradient

pytestmark = pytest.mark.slow


def test_a_wrong_value_is_named(faulty):
    def reference(x):
        y = 2 * x
        y[1, 2] = 7
        return y

    finding = failure(faulty.sound_double, X, k=1, reference=reference, checks="reference")
    assert (finding.where, finding.expected) == ("y[1, 2]", 7)
    assert finding.actual == pytest.approx(2 * X[1, 2])


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        (lambda x: 2 * x.T, "the shape of y is [3, 4], against [4, 3]"),
        (lambda x: np.where(x > 1, np.nan, 2 * x), "against nan"),
        (lambda x: (x, x), "gives 2 outputs, and the op 1"),
        (lambda x: x[9], "The reference raised IndexError"),
    ],
)
def test_other_disagreements_are_found(faulty, reference, words):
    assert words in failure(faulty.sound_double, X, reference=reference, checks="reference").message


def test_a_reference_gets_the_defaults_that_it_asks_for():
    def total(x, axis=-1, name=None):
        return tf.reduce_sum(x, axis, name=name)

    report = result("reference", total, X, reference=lambda x, axis: np.sum(x, axis))
    assert report.status == "passed"


def test_tolerances_can_be_set(faulty):
    options = {"reference": lambda x: 2.002 * x}
    failure(faulty.sound_double, X, checks="reference", **options)
    assert result("reference", faulty.sound_double, X, rtol=0.01, **options).status == "passed"


@pytest.mark.parametrize("reference", [np.sin, tf.sin], ids=["NumPy", "TensorFlow"])
def test_gradients_are_compared(reference):
    wrong = with_gradient(tf.sin, lambda dy, x: -dy * tf.cos(x))
    finding = failure(wrong, X, reference=reference, checks="reference")
    assert finding.actual == pytest.approx(-finding.expected, rel=1e-4)
    assert result("reference", tf.sin, X, reference=reference).covered[-1] == "gradient of x"


def test_numpy_code_that_a_tape_sees_in_part_raises_no_false_alarm():
    covered = result(
        "reference", lambda x: x * tf.exp(x), X, reference=lambda x: x * np.exp(x)
    ).covered
    assert covered[-1] == "gradient of x"


def test_ties_and_cancellation_raise_no_false_alarm():
    # The first gives a tie's gradient to one element, and the second shares it out.
    def top(x):
        return tf.math.top_k(x).values[:, 0]

    ties = result("reference", top, np.ones((3, 4)), reference=lambda x: tf.reduce_max(x, 1))
    assert ties.covered[-1] == "gradient of x"
    x = normal(1000)
    centred = result(
        "reference", tf.reduce_sum, x - x.mean(), reference=lambda x: x.sum(dtype=float)
    )
    assert centred.status == "passed"
