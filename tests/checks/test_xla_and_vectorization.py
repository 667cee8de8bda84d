import numpy as np
import pytest
from checking import X, failure, result

import tf_custom_ops as tfops
from tf_custom_ops.checks.caller import driver
from tf_custom_ops.checks.suite import CHECKS

pytestmark = pytest.mark.slow


def test_a_sound_op_passes_under_xla(bridged):
    assert result("xla", bridged.bridged_negate, X).covered == ["jit_compile=True on the CPU"]


def test_the_bridge_is_built_only_for_a_check_that_names_xla(bridged, monkeypatch):
    others = [name for name in CHECKS if name != "xla"]
    assert tfops.check(bridged.bridged_negate, X, skip=others)["xla"].status == "passed"
    monkeypatch.setattr(driver, "has_bridge", lambda: False)
    assert result("xla", bridged.bridged_negate, X).status == "passed"
    monkeypatch.delattr(driver, "find_bridge")
    unasked = tfops.check(bridged.bridged_negate, X, skip=others)["xla"]
    assert (unasked.status, 'checks="xla"' in unasked.skipped[0]) == ("skipped", True)


def test_other_values_under_xla_fail(bridged):
    finding = failure(bridged.bridged_needs_step, X, checks="xla")
    assert finding.message.startswith("Under XLA, y[")
    assert (finding.expected, finding.actual) == (1, 0)


def test_a_wrong_shape_fails_under_xla(bridged):
    assert "XLA compiled it as float[]" in failure(bridged.bridged_lying, X, checks="xla").message


@pytest.mark.parametrize(
    ("name", "reason"), [("bridged_stateful", "it has state"), ("bridged_vague", "the shape ?")]
)
def test_what_xla_cannot_run_is_skipped_with_the_reason(bridged, name, reason):
    found = result("xla", getattr(bridged, name), X)
    assert found.status == "skipped"
    assert reason in found.skipped[0]


def test_vectorization_says_which_ops_take_one_call(batched):
    found = result(
        "vectorization", lambda x: batched.batched_sum(batched.batched_mix(x, x[:, 0], x[0])), X
    )
    assert found.covered == ["Batched>Mix (in one call)", "Batched>Sum (in a loop)"]


@pytest.mark.parametrize(
    ("op", "sample"),
    [("running", X), ("below_peak", np.int32([1, 8, 5])), ("below_peak", np.int32([[1], [2]]))],
)
def test_a_false_promise_of_batching_fails(batched, op, sample):
    finding = failure(getattr(batched, f"batched_{op}"), sample, checks="vectorization")
    assert "Remove .Batched()" in finding.cause


def test_an_op_may_mix_its_elements_if_it_promises_nothing(batched):
    found = result("vectorization", batched.looped_running, X)
    assert found.covered == ["Looped>Running (in a loop)"]
