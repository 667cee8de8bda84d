"""Hand-written ops that update a variable, keep a resource of their own, or have a random seed."""

import numpy as np
import pytest
import tensorflow as tf
from checking import X, failure, passed, result, with_gradient
from forking import run_forked

import tf_custom_ops as tfops

pytestmark = pytest.mark.slow

BINS = np.int64([1, 2, 1, 1, 7, 1, 2, 1])
ALWAYS_RUN = {"reference", "shapes", "memory", "repeatability", "modes", "bad input"}


@pytest.fixture
def w():
    variable = tf.Variable(3 * X)
    yield variable
    np.testing.assert_array_equal(variable, 3 * X)


@pytest.fixture(scope="module")
def tally(fallible):
    def tally(bins, fault=""):
        handle = fallible.tally_handle_op(shared_name="outlives a call")
        fallible.tally_add(handle, bins, fault)
        return fallible.tally_read(handle)

    return tally


def test_a_right_update_of_a_variable_passes(fallible, w):
    report = tfops.check(fallible.kernel_descend, w, X, reference=np.subtract, skip="xla")
    assert passed(report) == {*ALWAYS_RUN, "dtypes", "sharding"}
    assert report["dtypes"].covered == ["KernelDescend (float32, float64)"]
    assert len(report["modes"].covered) == 4


@pytest.mark.parametrize(
    ("fault", "check", "words"),
    [
        ("race", "sharding", "both write w[0, 0], with no lock"),
        pytest.param("start", "sharding", "answer: the new w[", marks=pytest.mark.exhaustive),
        ("overrun", "memory", "wrote past the end of w: element 12"),
        ("no copy", "memory", "changed a tensor that was read from its variable"),
    ],
)
def test_a_wrong_update_fails(fallible, w, fault, check, words):
    assert words in failure(fallible.kernel_descend, w.handle, X, fault, checks=check).message


def test_a_missing_lock_is_a_warning(fallible, w):
    (finding,) = result("repeatability", fallible.kernel_descend, w, X, "unlocked").findings
    assert finding.message.startswith("After two concurrent calls of KernelDescend, the new w[")


@pytest.mark.exhaustive
def test_a_crash_on_another_variable_has_a_script(fallible, w):
    (finding,) = result("bad input", fallible.kernel_descend, w, X, "any dtype").findings
    assert "SIGABRT (Aborted) on w of dtype int8" in finding.message
    assert run_forked(finding.script, check=False).returncode == -6
    finding = failure(fallible.kernel_descend, w, X, "any shape", checks="bad input")
    assert any("wrote past the end of w" in other.message for other in finding.also)


def descend_array(w, step):
    w -= step


def descend_variable(w, step):
    w.assign_sub(step)


@pytest.mark.parametrize("reference", [descend_array, descend_variable])
def test_a_reference_may_update_in_place(fallible, w, reference):
    found = result("reference", fallible.kernel_descend, w, X, reference=reference)
    assert found.covered == ["values of the new w"]


@pytest.mark.parametrize(
    ("reference", "words"),
    [(np.add, "the new w["), (lambda w, x: None, "the new w["), (lambda *x: x, "gives 2 outputs")],
)
def test_an_update_that_the_reference_does_not_make_fails(fallible, w, reference, words):
    finding = failure(fallible.kernel_descend, w, X, reference=reference, checks="reference")
    assert words in finding.message


def test_check_gradient_restores_the_variables_that_a_function_captures(fallible, w):
    steps = tf.Variable(0.0)

    def function(w, scale, x, slope=1.0):
        fallible.kernel_descend(w.handle, x)
        return with_gradient(tf.sin, lambda dy, x: slope * dy * tf.cos(x))(x) * scale + (
            steps.assign_add(1.0)
        )

    scale = tf.Variable(2.0)
    covered = tfops.check_gradient(function, w, scale, X)["gradient"].covered
    assert [text.split()[0] for text in covered[:2]] == ["scale", "x"]
    with pytest.raises(tfops.CheckError, match="finite differences"):
        tfops.check_gradient(function, w, scale, X, slope=2.0)
    assert steps.numpy() == 0


def test_the_gradient_of_a_variable_that_an_op_reads_is_checked(fallible, w):
    tfops.gradient(fallible.kernel_peek)(lambda op, dy: dy * op.get_attr("slope"))
    covered = tfops.check_gradient(fallible.kernel_peek, w)["gradient"].covered
    assert covered[0] == "w (12 elements, float32)"
    with pytest.raises(tfops.CheckError, match="finite differences"):
        tfops.check_gradient(fallible.kernel_peek, w, slope=2.0)


def test_a_resource_of_the_ops_own_is_made_anew_for_each_call(tally):
    report = tfops.check(tally, BINS, reference=lambda b: np.bincount(b, minlength=8), skip="xla")
    assert passed(report) == ALWAYS_RUN
    assert len(report["modes"].covered) == 4


def test_later_calls_show_the_faults_in_a_resource(tally):
    finding = failure(tally, BINS, "race", checks="sharding")
    assert (finding.op, finding.where) == ("TallyAdd", "the later TallyRead's counts[1]")
    assert failure(tally, BINS, "any bin", checks="bad input").where == "bins"


def test_a_random_op_with_seed_attributes_is_compared_with_itself(fallible):
    chosen = ["sharding", "repeatability", "modes"]
    assert passed(tfops.check(fallible.kernel_jitter, X, checks=chosen)) == set(chosen)
    finding = failure(fallible.kernel_jitter, X, fault="start", checks="sharding")
    assert "gives a wrong answer" in finding.message
    finding = failure(fallible.kernel_jitter, X, fault="unseeded", seed=4, checks="repeatability")
    assert finding.message.startswith("Called again")


def test_the_gradient_of_a_seeded_op_can_be_checked(fallible):
    def jitter(x, seed):
        return with_gradient(lambda x: fallible.kernel_jitter(x, seed), lambda dy, x: dy)(x)

    assert tfops.check_gradient(jitter, X, seed=5).passed


@pytest.mark.exhaustive
def test_a_table_of_tensorflows_keeps_its_dtypes():
    def function(keys):
        table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0)
        table.insert(keys, keys)
        return table.lookup(keys)

    assert result("dtypes", function, BINS).skipped[0].startswith("other dtypes of")


def test_each_run_of_a_profile_gets_a_fresh_variable(fallible, w):
    def once(w, x):
        assert np.array_equal(np.sign(w), np.sign(x))
        fallible.kernel_descend(w.handle, 4 * x)

    profile = tfops.profile(once, w, X, threads=1, recommend=False)
    assert "KernelDescend" in str(profile)
    assert "AssignVariableOp" not in [kernel.op for kernel in profile.kernels]
