import numpy as np
import pytest
import tensorflow as tf
from checking import X, failure, failures, result, with_gradient

import tf_custom_ops as tfops

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("op", "words"),
    [
        ("swaps_sides", "says that y is [4, 3], but the kernel makes it [3, 4]"),
        ("computes_with_unknown", "Given x: [None, 4]"),
        ("needs_known_rank", "Given x: unknown rank, NeedsKnownRank's shape function raised"),
        (
            "aborts_on_unknown_rank",
            "SIGABRT (Aborted) in its shape function, given x: unknown rank",
        ),
    ],
)
def test_a_wrong_shape_function_is_found(faulty, op, words):
    assert words in failure(getattr(faulty, op), X, checks="shapes").message


def test_a_square_sample_hides_no_swap(faulty):
    finding = failure(faulty.swaps_sides, X[:, :3], checks="shapes")
    assert (finding.expected, finding.actual) == ([9, 3], [3, 9])


def test_a_missing_shape_function_is_a_warning(faulty):
    (finding,) = result("shapes", faulty.no_shape_function, X).findings
    assert (finding.level, finding.where) == ("warning", "y")


@pytest.mark.parametrize(
    ("op", "words"),
    [
        ("lacks_double", "declares T=float64, but has no CPU kernel"),
        ("float_for_double", "crashed with SIGABRT (Aborted) with T=float64"),
        ("truncates_float", "with T=float32, y[1, 2] is 0.0, against 0.43466666 with T=float64"),
    ],
)
def test_a_faulty_dtype_is_found(faulty, op, words):
    assert words in failure(getattr(faulty, op), X, checks="dtypes").message


def test_a_family_of_types_that_is_served_in_part_is_only_a_warning(faulty):
    (finding,) = result("dtypes", faulty.serves_one_of_a_family, X).findings
    assert (finding.level, "T=float64" in finding.message) == ("warning", True)


def test_a_gradient_op_that_lacks_a_declared_kernel_is_found(faulty):
    function = with_gradient(faulty.sound_third, lambda dy, x: faulty.lacks_double(dy))
    assert "The gradient op LacksDouble declares" in failure(function, X, checks="dtypes").message


@pytest.mark.parametrize(
    "gradient",
    [lambda lib, dy: lib.only_float(dy), lambda lib, dy: tf.cast(dy, tf.float32) / 3],
    ids=["by its op", "by a cast"],
)
def test_a_gradient_that_serves_fewer_dtypes_is_found(faulty, gradient):
    tfops.gradient(faulty.sound_third)(lambda op, dy: gradient(faulty, dy))
    found = failures(faulty.sound_third, X, checks="dtypes")
    assert [(f.where, f.also[0].where) for f in found] == [("T=float16", "T=float64")]


def test_rounding_in_half_precision_is_no_disagreement(faulty):
    tfops.gradient(faulty.sound_third)(lambda op, dy: dy / 3)
    assert result("dtypes", faulty.sound_third, X * np.float32([1e-6, 1, 30, 1e4])).covered == [
        "SoundThird (float16, float32, float64)"
    ]
