import pytest
from checking import X, failure, failures, result, with_gradient

pytestmark = pytest.mark.slow

PICKED = (X[0], [1, 3, 0], X[1, :3])


@pytest.mark.parametrize(
    ("op", "signal", "words"),
    [
        ("reads_first", "SIGSEGV", "on x of shape [0, 4]"),
        ("assumes_matrix", "SIGABRT", "on x of shape [] in place of [3, 4].\nIt printed: "),
        ("aborts_on_scalar", "SIGABRT", "in its shape function, on x of shape []"),
        ("looks_up_by_value", "SIGSEGV", "on x[...] = nan"),
        ("divides_by_attribute", "SIGFPE", "on k=0"),
        ("halves_until_small", None, "did not return in 2 s on x[...] = inf"),
    ],
)
def test_a_crash_or_a_hang_names_its_input(faulty, op, signal, words):
    finding = failure(getattr(faulty, op), X, checks="bad input", timeout=2)
    assert (finding.signal, words in finding.message) == (signal, True), finding.message
    assert finding.where == ("k" if op == "divides_by_attribute" else "x")


@pytest.mark.parametrize(
    ("op", "words"),
    [
        ("pick_any_size", "On bias of shape [2] in place of [3]"),
        ("pick_negative", "On indices[...] = -1"),
        ("pick_huge", "On indices[...] = 4"),
        ("pick_one_more", "On indices[...] = 4"),
    ],
)
def test_a_missing_test_of_sizes_or_indices_is_found_though_nothing_crashes(faulty, op, words):
    found = failure(getattr(faulty, op), *PICKED, checks="bad_input")
    assert any(words in finding.message and finding.script for finding in (found, *found.also))


def test_an_index_is_tried_at_the_size_that_an_attribute_sets(faulty):
    found = failures(faulty.marks_one_more, [0.0], k=7, checks="bad input")
    assert "On x[...] = 7.0, MarksOneMore wrote past the end" in found[0].message


def test_a_bad_index_is_named_however_many_shapes_crash(faulty):
    boxes = X.round() % 3
    found = failures(faulty.trusts_everything, X, X, boxes, checks="bad input")
    assert "on boxes[..., 0] = 3.0" in found[0].message
    assert len(found) <= 2  # One for the index, and one for the shapes.
    assert sum(len(finding.also) for finding in found) > 5


def test_an_optional_input_is_left_out(list_ops):
    finding = failure(list_ops.needs_its_option, [X], checks="bad input")
    assert "on a list of 0 for option, in place of 1" in finding.message
    assert (finding.signal, finding.where) == ("SIGSEGV", "option")
    assert "option=t[0:0]" in finding.script


def test_errors_are_a_fine_answer(faulty):
    assert result("bad input", faulty.pick_soundly, *PICKED).status == "passed"


def test_the_gradient_op_gets_bad_input_too(faulty):
    function = with_gradient(faulty.sound_double, lambda dy, x: faulty.assumes_matrix(dy))
    assert failure(function, X, checks="bad input").message.startswith("AssumesMatrix crashed")
