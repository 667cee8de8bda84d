import functools
import pickle

import numpy as np
import pytest
import tensorflow as tf
from checking import X, failure

import tf_custom_ops as tfops


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"checks": "gradients"}, "checks has 'gradients', but the checks are: gradient, "),
        ({"skip": ["memory", 3]}, "skip has 3"),
        ({"checks": "memory", "skip": "memory"}, "leave no check to run"),
        ({"timeout": 0}, "timeout must be a finite number"),
        ({"timeout": float("nan")}, "timeout must be a finite number"),
        ({"memory_limit": "1G"}, "memory_limit must be a finite number"),
        ({"rtol": -1}, "rtol must be"),
        ({"seed": -1}, "seed must be a whole number"),
    ],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(tfops.Error, match=message):
        tfops.check(tf.sin, X, **options)


def test_a_bad_op_reference_or_input_is_refused(faulty):
    with pytest.raises(TypeError, match="Expected an op or a function"):
        tfops.check(faulty, X)
    with pytest.raises(TypeError, match="reference must be a function"):
        tfops.check(tf.sin, X, reference=np.sin(X))
    with pytest.raises(tfops.Error, match=r"x has the dtype tf\.resource"):
        tfops.check(tf.sin, tf.Variable(1.0).handle)


def test_an_option_is_not_mistaken_for_the_ops_own_argument():
    with pytest.raises(tfops.Error, match="timeout is both an option of tfops and an argument"):
        tfops.check(lambda x, timeout=1: x, X, timeout=3)


@pytest.mark.parametrize(("seed", "own"), [(3, 3), (-3, 0), ([1, 2], 0)])
def test_a_function_that_has_a_seed_gets_it(seed, own):
    seen = []

    def function(x, seed=1):
        seen.append(seed)
        return 2 * x

    assert f"with seed {own}:" in str(tfops.check_gradient(function, X, seed=seed))
    assert "with seed 4:" in str(
        tfops.check_gradient(functools.partial(function, seed=seed), X, seed=4)
    )
    assert seen and all(given == seed for given in seen)


@pytest.mark.slow
def test_the_table_has_a_row_for_each_check_and_says_why_one_did_not_run(faulty):
    report = tfops.check(faulty.no_shape_function, X, skip=["bad_input", "modes", "repeatability"])
    table = str(report).split("\n\n")[1].splitlines()
    rows = {line[:15].strip(): line[15:].split(None, 1) for line in table}
    assert rows["gradient"] == rows["shapes"] == ["warning", "1 warning, below"]
    assert rows["reference"] == ["skipped", "no reference was given"]
    assert rows["memory"] == ["passed", "NoShapeFunction"]
    assert rows["bad input"] == ["skipped", "not chosen"]
    assert report.passed and "Usual cause: REGISTER_OP lacks .SetShapeFn" in str(report)


@pytest.mark.slow
def test_users_text_stays_text_and_the_error_can_be_pickled():
    def refuses(x):
        raise ValueError("<script>alert(1)</script>")

    refuses.__name__ = "<b>"
    with pytest.raises(tfops.CheckError) as raised:
        tfops.check(refuses, X)
    page = pickle.loads(pickle.dumps(raised.value)).report._repr_html_()
    assert "Checks of &lt;b&gt;" in page and "&lt;script&gt;" in page and "<script>" not in page


@pytest.mark.slow
def test_the_seed_decides_the_run(faulty):
    def seen(seed):
        wrong = tf.custom_gradient(lambda x: (x * x, lambda dy: 2 * x))
        return failure(wrong, np.arange(1.0, 200), checks="gradient", seed=seed)

    assert seen(1) == seen(1) != seen(2)
