import pytest
from checking import X, failure, normal, with_gradient

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("op", "k", "where", "words"),
    [
        ("stops_short", 1, "y[2, 3]", "never wrote y[2, 3] (1 of 12 elements)"),
        ("skips_negatives", 1, "y[0, 1]", "never wrote y[0, 1] (5 of 12 elements)"),
        ("adds_to_output", 1, "y[0, 0]", "reads memory that it has not written"),
        ("reads_outside", 1, "y[0, 0]", "reads memory that it has not written"),
        ("changes_input", 1, "x[1, 1]", "changed its input: x[1, 1] became 100.0"),
        ("writes_outside", 1, "y", "past the end of y: element 12, where it has 12"),
        ("writes_outside", 1000, "y", "past the end of y: element 1011"),
        ("writes_outside", -1, "y", "before the start of y: element -1"),
        ("overruns_temporary", 1, "a temporary tensor", "bytes 16 to 19, where it has 16"),
        ("reads_outside_in_vain", 1, None, "touched byte 257 past the end of a tensor of 48"),
    ],
)
def test_a_memory_fault_is_found(faulty, op, k, where, words):
    finding = failure(getattr(faulty, op), X, k=k, checks="memory")
    assert (finding.where, words in finding.message) == (where, True), finding.message


def test_a_large_tensor_is_guarded_too(faulty):
    assert (
        "element 1000000," in failure(faulty.writes_outside, normal(10**6), checks="memory").message
    )


def test_the_gradient_op_is_checked_too(faulty):
    function = with_gradient(faulty.sound_double, lambda dy, x: faulty.stops_short(dy))
    assert "StopsShort never wrote" in failure(function, X, checks="memory").message


def test_a_small_overrun_is_one_finding_and_spoils_no_other_check(faulty):
    assert failure(faulty.writes_outside, X, skip="bad input").check == "memory"
