"""The derivatives of code that was written with no thought of them."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from derivative_cases import assert_derivatives, gradients


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape)


@pytest.mark.parametrize(
    "kind",
    [
        *("helpers", "extremes", "containers", "sorts_output", "recurrence", "sum_then_scale"),
        *("sum_then_overwrite", "sum_then_restore", "memcpy", "nested_shard", "newton", "stated"),
        *("matmul", "copy"),
    ],
)
def test_habits_within_a_unit(derived, kind):
    assert_derivatives(functools.partial(derived.habits, kind=kind), normal(3, 5))


@pytest.mark.parametrize(
    "kind",
    [
        "independent",
        "normalize",
        "wavefront",
        "reversed_afterwards",
        "caught",
        "by_threads",
        "mutex",
    ],
)
@pytest.mark.parametrize("shape", [(4, 3), (70, 1)])
def test_units_and_serial_code(derived, kind, shape):
    assert_derivatives(functools.partial(derived.stages, kind=kind), normal(*shape), 0.7)


@pytest.mark.parametrize("has_bias", [False, True])
def test_lists_integers_options_and_chosen_sizes(derived, has_bias):
    def function(first, second, empty, bias):
        picks, bias = [0, 1, 1, 3, 2], bias if has_bias else None
        return derived.mixed([first, second, empty], picks, bias, 1.5, with_doubled=has_bias)

    assert_derivatives(function, [0.5, 1.5, -1.0, 2.0], normal(2), normal(0), normal(5))


def test_empty_tensors_have_empty_gradients(derived):
    (dx,) = gradients(functools.partial(derived.habits, kind="helpers"), [normal(0, 5)])
    assert dx.shape == (0, 5)
    dx, dgain = gradients(functools.partial(derived.stages, kind="mutex"), [normal(0, 2), normal()])
    assert dx.shape == (0, 2) and dgain == 0


_SMALL, _POSITIVE, _ANY = [-0.8, 0.1, 0.6], [1.2, 2.7, 25.3], [-2.3, 0.4, 1.7]
_DOMAINS = {
    **dict.fromkeys(["asin", "acos", "atanh", "log1p", "tan"], _SMALL),
    **dict.fromkeys(["sqrt", "log", "log2", "log10", "acosh", "pow"], _POSITIVE),
    **dict.fromkeys(["abs", "fabs", "cbrt", "exp", "exp2", "expm1", "sin", "cos", "atan"], _ANY),
    **dict.fromkeys(["sinh", "cosh", "tanh", "asinh", "erf", "erfc", "lgamma", "tgamma"], _ANY),
    **dict.fromkeys(["hypot", "atan2", "fmin", "fmax", "fdim", "fmod", "remainder", "fma"], _ANY),
    **dict.fromkeys(["copysign", "ldexp", "scalbn", "hypot3", "frexp", "modf", "cube"], _ANY),
    "fraction": _ANY,
}


@pytest.mark.parametrize("name", _DOMAINS)
def test_cmath(derived, name):
    function = functools.partial(derived.functions, function=name)
    assert_derivatives(function, _DOMAINS[name], [0.9, -1.3, 0.7])


@pytest.mark.parametrize(
    ("name", "x", "y", "expected"),
    [
        ("abs", 0, 0, [1, 0]),
        ("max", 2, 2, [1, 0]),
        ("fmax", 2, 2, [1, 0]),
        ("fmin", 2, 2, [1, 0]),
        ("fmin", np.nan, 2, [0, 1]),
        ("norm", 0, 0, [0, 0]),
        ("hypot", 0, 0, [0, 0]),
        ("atan2", 0, 0, [0, 0]),
        ("pow", 0, 2, [0, 0]),
        ("pow", 0, 0, [0, 0]),
        ("pow", -3, 2, [-6, 0]),
        ("sqrt", 0, 0, [np.inf, 0]),
        ("guarded", -1, 3, [0, 1]),
        ("guarded", 0, 3, [0, 1]),
    ],
)
def test_ties_kinks_and_branches_not_taken(derived, name, x, y, expected):
    function = functools.partial(derived.functions, function=name)
    found = gradients(function, np.array([[x], [y]], np.float64))
    np.testing.assert_allclose(np.ravel(found), expected)


@pytest.mark.parametrize("dtype", [tf.float32, tf.float16, tf.bfloat16])
def test_narrow_types_are_summed_in_wide_ones(derived, dtype):
    x, w = tf.cast(1 + normal(3000, 3) / 10, dtype), tf.cast(normal(3), dtype)
    wide = [tf.cast(tensor, tf.float64) for tensor in (x, w)]
    expected = gradients(lambda x, w: [tf.tensordot(x, w, 1), tf.reduce_logsumexp(x, 1)], wide)
    tolerance = 2.0 ** -{tf.float32: 20, tf.float16: 10, tf.bfloat16: 7}[dtype]
    for found, wanted in zip(gradients(derived.precisions, [x, w]), expected):
        assert found.dtype == dtype
        np.testing.assert_allclose(tf.cast(found, tf.float64), wanted, tolerance, 1e-6)


@pytest.mark.parametrize("channels", [1, 5, 32, 77])
@pytest.mark.parametrize("dtype", [tf.float32, tf.bfloat16])
def test_rows_times_weights(derived, channels, dtype):
    """Whole numbers make every order of summing exact."""
    rng = np.random.default_rng(channels)
    x, w, dy = (
        tf.cast(rng.integers(-2, 3, shape), dtype)
        for shape in ([90, channels], [100, 3], [100, channels])
    )
    rows = rng.integers(0, 90, [100, 3], np.int32)
    found = gradients(lambda x, w: derived.rows(x, w, rows), [x, w], [dy])
    expected = gradients(
        lambda x, w: 2 * tf.einsum("nk,nkc->nc", w, tf.gather(x, rows)),
        [tf.cast(x, tf.float32), tf.cast(w, tf.float32)],
        [tf.cast(dy, tf.float32)],
    )
    for actual, wanted in zip(found, expected):
        np.testing.assert_array_equal(tf.cast(actual, tf.float32), tf.convert_to_tensor(wanted))


def test_an_output_with_no_gradient_adds_no_nan(derived):
    x, dy = np.ones([1, 16], np.float32), np.ones([1, 16], np.float32)
    x[0, 3::4], dy[0, 3::4] = np.inf, 0
    _, dw = gradients(lambda x, w: derived.rows(x, w, [[0]]), [x, [[1.0]]], [tf.constant(dy)])
    assert dw.numpy().tolist() == [[24]]
