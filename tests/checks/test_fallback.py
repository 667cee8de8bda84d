"""`@tfops.fallback`: how the function is called, and the check that compares it with its op."""

import numpy as np
import pytest
import tensorflow as tf
from checking import X, failure, normal, passed, result
from exporting import mean_of_bins
from support import FIXTURES, scaling

import tf_custom_ops as tfops
from tf_custom_ops.checks.suite import CHECKS
from tf_custom_ops.runtime import fallbacks

pytestmark = pytest.mark.usefixtures("own_fallbacks")


def agrees(op, *inputs, **attrs):
    outcome = result("fallback", op, *inputs, **attrs)
    return outcome.status == "passed" and not outcome.findings


def test_a_right_fallback_passes_and_none_is_skipped(bin_mean):
    assert result("fallback", bin_mean, X, 2).skipped == ["no fallback is registered"]
    assert tfops.fallback(bin_mean)(mean_of_bins) is mean_of_bins
    others = [name for name in CHECKS if name != "fallback"]
    assert passed(tfops.check(bin_mean, X, 2, skip=others)) == {"fallback"}  # It is a default now.
    assert agrees(lambda x: bin_mean(x * 2, width=4), X.astype(np.float64))


@pytest.mark.parametrize(
    "wrong, words",
    [
        (lambda x, width: mean_of_bins(x, width) * width, "differs: y["),
        (lambda x, width: mean_of_bins(x, width)[:3], "given x [9, 4], differs: the shape of y"),
        (lambda x, width: tf.cast(mean_of_bins(x, width), tf.half), "y is float16, not float32"),
        (lambda x: mean_of_bins(x, 2), "it does not take width"),
        (lambda x, width, mode: x, "it takes mode, but the op has x, width"),
    ],
)
def test_a_wrong_fallback_fails(bin_mean, wrong, words):
    tfops.fallback(bin_mean)(wrong)
    assert words in failure(bin_mean, X, 2, checks="fallback").message


def test_a_fallback_must_not_be_the_op(bin_mean):
    tfops.fallback(bin_mean)(lambda x, width: bin_mean(x, width))
    assert "calls the op" in failure(bin_mean, X, 2, checks="fallback").message


def test_a_fallback_for_one_batch_size_gets_a_warning(bin_mean):
    @tfops.fallback(bin_mean)
    def _(x, width):
        return tf.reduce_mean(tf.reshape(x, [x.shape[0], -1, width]), -1)

    (finding,) = result("fallback", bin_mean, X, 2).findings
    assert finding.level == "warning" and "tf.shape(x)[0]" in finding.cause


@pytest.mark.parametrize(
    "function",
    [
        lambda values, size: mean_of_bins(values, size),
        lambda width, x, name=None: mean_of_bins(x, width),
        lambda values, *, width: mean_of_bins(values, width),
        lambda *arguments: mean_of_bins(*arguments),
        lambda x, **attributes: mean_of_bins(x, **attributes),
    ],
)
def test_parameters_are_matched_by_name_or_else_by_place(bin_mean, function):
    attrs = {"T": tf.float32, "width": 2}
    traced = fallbacks.trace("BinMean", function, [tf.TensorSpec(None)], attrs)
    np.testing.assert_allclose(traced(X)[0], bin_mean(X, 2), rtol=1e-6)


def test_optional_inputs_lists_and_ragged_tensors_come_as_the_ops_function_takes_them(
    list_ops, varied
):
    shift = tfops.load(FIXTURES / "optional_ops.cc").shift
    tripled = varied.tripled

    @tfops.fallback(shift)
    def _(x, scale, bias, times):
        return x * (1 if scale is None else scale) + (0 if bias is None else times * bias)

    @tfops.fallback(list_ops.row_sums)
    def _(xs, starts):
        return [starts[i] + tf.reduce_sum(x, 1) for i, x in enumerate(xs)], None

    tfops.fallback(tripled)(lambda x: x.with_values(x.values * 3))
    assert agrees(shift, X, None, normal(4), times=2)
    assert agrees(list_ops.row_sums, [X, normal(2, 4)], normal(2))
    assert agrees(tripled, tf.ragged.constant([[1.0, 2.0], [], [3.0]]))


def test_a_hand_written_kernel_has_one_too(sample_ops):
    tfops.fallback("WeightedSum")(lambda xs, weight: tf.add_n(xs) * weight)
    assert agrees(sample_ops.weighted_sum, [normal(), normal(seed=1)], np.float32(2))


@pytest.mark.slow
def test_a_fallback_outlives_an_edit_that_renames_the_op(write):
    library = tfops.load(write("op.cc", scaling("EditedFallback", 2)))
    tfops.fallback(library.edited_fallback)(lambda x: x * 2)
    library = tfops.load(write("op.cc", scaling("EditedFallback", "by", "by")))
    found = failure(library.edited_fallback, normal(3), 3, checks="fallback")
    assert "it does not take by" in found.message


def test_what_cannot_have_a_fallback_is_refused(sample_ops, bin_mean):
    with pytest.raises(tfops.Error, match="uses a variable or a state"):
        tfops.fallback(sample_ops.tests_peek_variable)(abs)
    with pytest.raises(tfops.Error, match="needs no fallback"):
        tfops.fallback("Relu")(abs)
    with pytest.raises(tfops.Error, match=r"@tfops.fallback\(lib.my_op\)"):
        tfops.fallback(mean_of_bins)
    with pytest.raises(tfops.Error, match="must be a function"):
        tfops.fallback(bin_mean)(3)
