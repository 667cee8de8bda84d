"""Wide tensors and huge counts expose real faults, and are no fault in an op that is only slow."""

import numpy as np
import pytest
from checking import X, failure, normal, result
from support import FIXTURES

import tf_custom_ops as tfops
from tf_custom_ops.checks.mutations import Widening
from tf_custom_ops.checks.mutations.dimensions import Dimensions
from tf_custom_ops.checks.worker import Call

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def growing():
    return tfops.load(FIXTURES / "growing_ops.cc")


@pytest.mark.parametrize(
    ("op", "inputs", "words"),
    [
        ("row_sum", [X], "on x of shape [3, 8192]"),
        ("odd_row_sum", [X[:, :3]], "on x of shape [3, 6147]"),
        ("lax_row_sum", [X], "on x of shape [3, 516]"),
        ("strided", [normal(7), normal(3)], "on x of shape [7168] and weights of shape [3583]"),
        ("window", [normal(8), 2], "on x of shape [32768] and size=8192"),
    ],
)
def test_a_buffer_of_a_fixed_size_is_found_within_the_ops_constraints(growing, op, inputs, words):
    finding = failure(getattr(growing, f"growing_{op}"), *inputs, checks="bad input")
    assert words in finding.message
    assert "ctx.Scratch" in finding.cause


def test_a_limit_that_protects_the_buffer_passes(growing):
    assert result("bad input", growing.growing_sound_row_sum, X).status == "passed"


def test_a_hand_written_op_is_widened_too(faulty):
    finding = failure(faulty.assumes_short_rows, X, checks="bad input")
    assert "on x of shape [3, 8192]" in finding.message
    assert "OP_REQUIRES" in finding.cause

    finding = failure(faulty.assumes_short_pair, X[0], X[1], X[2], checks="bad input")
    assert "on a of shape [8192] and b of shape [8192]" in finding.message


def test_each_input_follows_the_signatures_arithmetic(declared):
    attrs = {"size": [2, 1], "copies": 1, "extra": False}
    call = Call("Declared>Windows", [normal(1, 7, 6, 5), normal(2, 7, 6, 3)], attrs, 1)
    changed = {"n": 50, "axis 1 of ...": 9}
    assert Dimensions(call).shapes(changed) == {0: [50, 7, 9, 5], 1: [100, 7, 9, 3]}


def test_a_size_that_is_an_inputs_value_grows_with_that_input():
    tfops.load(FIXTURES / "optional_ops.cc")
    call = Call("Spread", [np.array(1, np.int32), np.int64([2, 3]), normal(3)], {}, 1)
    (wide,) = Widening(call, lambda mutation: True).mutations(skip=pytest.fail)
    assert wide.call.inputs[1].tolist() == [2, 6144]
    assert wide.call.run()[0].shape == (2, 2, 6144)


def test_work_that_grows_with_a_count_or_a_size_is_no_hang(growing):
    def both(x, count, row):
        return growing.growing_iterate(x, count), growing.growing_cubic(row)

    inputs = np.array(1, np.float32), np.array(3, np.int64), X[0]
    found = result("bad input", both, *inputs, timeout=2)
    assert found.status == "passed"
    for name in ("count", "radius", "n"):
        assert any(f"very large values of {name}," in reason for reason in found.skipped)


def test_a_loop_that_never_ends_for_a_large_count_is_a_hang(growing):
    count = np.array(3, np.int32)
    finding = failure(growing.growing_short_counter, count, checks="bad input", timeout=1)
    assert "did not return in 1 s on count = " in finding.message


def test_an_untested_index_is_one_finding_with_advice_for_a_declared_op(growing):
    finding = failure(growing.growing_lookup, X[0], np.array(3, np.int32), checks="bad input")
    assert (finding.where, finding.op) == ("index", "Growing>Lookup")
    assert {other.where for other in finding.also} == {"table"}
    assert "ctx.Require" in finding.cause
    assert "OP_REQUIRES" not in finding.cause
