import numpy as np
import pytest
import tensorflow as tf
from checking import X, normal, only_in, with_gradient

import tf_custom_ops as tfops


def failure(function, *inputs, **attrs):
    with pytest.raises(tfops.CheckError) as raised:
        tfops.check_gradient(function, *inputs, **attrs)
    (finding,) = raised.value.report.findings
    return finding


def square(backward):
    return with_gradient(tf.square, backward)


def max_pool(x):
    return tf.nn.max_pool2d(x[None, :, :, None], 2, 1, "VALID")


def spoil_last(tensor):
    last = tf.one_hot(tf.size(tensor) - 1, tf.size(tensor), dtype=tensor.dtype)
    return tensor * (1 + tf.reshape(last, tf.shape(tensor)))


@pytest.mark.parametrize(
    "backward",
    [
        lambda dy, x: dy * x,
        lambda dy, x: -2 * dy * x,
        lambda dy, x: 2.001 * dy * x,
        lambda dy, x: 2 * x,
        lambda dy, x: 2 * dy[::-1] * x,
        lambda dy, x: tf.zeros_like(x),
    ],
    ids=["factor", "sign", "a thousandth", "ignores dy", "rows mixed up", "zero"],
)
@pytest.mark.parametrize("shape", [(3, 4), (40, 50)])
def test_a_wrong_value_is_found(backward, shape):
    finding = failure(square(backward), normal(*shape))
    assert finding.where.startswith("x[") or finding.where.startswith("input 0[")
    assert finding.expected != pytest.approx(finding.actual, rel=1e-4)


@pytest.mark.parametrize(
    ("dtype", "shape"), [("float64", (3, 4)), ("float64", (300, 400)), ("float32", (30, 40))]
)
def test_one_wrong_element_is_named_with_both_values(dtype, shape):
    x = np.full(shape, 1.5, dtype)
    finding = failure(only_in(dtype, square(lambda dy, x: spoil_last(2 * dy * x))), x)
    index = f"[{shape[0] - 1}, {shape[1] - 1}]"
    assert finding.where == f"x{index}"
    assert f"derivative of output{index}" in finding.message
    assert (finding.expected, finding.actual) == pytest.approx((3, 6), rel=1e-3)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_an_op_with_only_a_half_type_is_judged_too(dtype):
    x = tf.cast(1 + np.abs(X), dtype)
    assert tfops.check_gradient(only_in(dtype, tf.square), x).passed
    assert dtype in failure(only_in(dtype, square(lambda dy, x: -2 * dy * x)), x).message


def test_a_fault_of_the_samples_own_dtype_does_not_hide_behind_float64():
    function = square(lambda dy, x: dy * x * (2 if x.dtype == tf.float64 else 3))
    assert "in float32" in failure(function, X).message


def test_a_wrong_gradient_does_not_hide_behind_ties():
    def doubled(x):
        return max_pool(with_gradient(tf.identity, lambda dy, x: 2 * dy)(x))

    assert "near the sample" in failure(doubled, np.ones((4, 4), np.float32)).message


@pytest.mark.parametrize(
    ("backward", "expected", "actual"),
    [
        (lambda dy, x: tf.reduce_sum(dy, 0), [3, 4], [4]),
        (lambda dy, x: tf.cast(dy, tf.float64), "float32", "float64"),
    ],
)
def test_a_wrong_shape_or_dtype_is_found(backward, expected, actual):
    finding = failure(square(backward), X)
    assert (finding.expected, finding.actual) == (expected, actual)


def test_a_gradient_that_raises_or_gives_nan_is_found():
    assert "ZeroDivisionError" in failure(square(lambda dy, x: 1 / 0), X).message
    finding = failure(square(lambda dy, x: 2 * dy * x * x / x), np.float32([1, 0, 2]))
    assert (finding.where[-3:], np.isnan(finding.actual)) == ("[1]", True)


def test_a_test_of_the_gradient_alone_fails_if_nothing_was_checked(faulty):
    assert "No gradient is registered for SoundDouble" in failure(faulty.sound_double, X).message
    assert "gradient of x is None" in failure(lambda x: tf.stop_gradient(x), X).message
    assert "no input is a floating-point" in failure(tf.square, np.arange(3)).message
    assert "vary from call to call" in failure(lambda x: tf.nn.dropout(x, 0.5), normal(99)).message


def test_a_warning_does_not_let_an_unchecked_gradient_pass():
    with pytest.raises(tfops.CheckError, match="could not be checked: all of x"):
        tfops.check_gradient(lambda x, w: (tf.sqrt(x), tf.stop_gradient(w)), -1 - X**2, X)


def wave(offset, height, sign):
    """In float32 alone, where the offset rounds the slope away."""
    return only_in(
        "float32",
        with_gradient(
            lambda x: offset + height * tf.sin(x), lambda dy, x: sign * height * dy * tf.cos(x)
        ),
    )


def test_larger_steps_judge_a_small_slope():
    offset, height = 1, 1e-4
    assert tfops.check_gradient(wave(offset, height, 1), X).passed
    finding = failure(wave(offset, height, -1), X)
    assert finding.expected == pytest.approx(-finding.actual, rel=0.2)
    assert failure(wave(offset, height, 0), X).actual == 0


@pytest.mark.parametrize(("height", "sign"), [(1e-6, -1), (1e-9, -1), (1e-9, 1)])
def test_a_slope_that_no_step_can_measure_is_no_pass(height, sign):
    finding = failure(wave(1, height, sign), X[0])
    assert "could not be checked" in finding.message
    assert "float64" in finding.cause


def test_a_part_that_is_right_does_not_vouch_for_a_part_that_is_hidden():
    def function(x):
        return tf.concat([tf.nn.relu(x[:2]), wave(1, 1e-9, -1)(x[2:])], 0)

    sample = np.float32([-1, -2, 0.5, 1])
    assert "part of x" in failure(only_in("float32", function), sample).message


@pytest.mark.slow
def test_check_fails_an_unjudged_gradient_unless_the_reference_vouches_for_it():
    def reference(x):
        return 1 + 1e-9 * tf.sin(x)

    checks = ["gradient", "reference"]
    assert tfops.check(wave(1, 1e-9, 1), X[0], checks=checks, reference=reference).passed
    with pytest.raises(tfops.CheckError, match="could not be checked"):
        tfops.check(wave(1, 1e-9, -1), X[0], checks=checks)
    with pytest.raises(tfops.CheckError, match="vary from call to call"):
        tfops.check(lambda x: tf.nn.dropout(x, 0.5), normal(99), checks=checks)


@pytest.mark.parametrize(
    ("function", "sample"),
    [
        (tf.tanh, 8 * X),
        (tf.exp, X / 1e6),
        (lambda x: tf.reduce_sum(tf.nn.softmax(x), -1), X),
        (with_gradient(tf.round, lambda dy, x: 0 * dy), 5 * normal(30, 40)),
    ],
    ids=["saturated", "tiny input", "terms that cancel", "staircase"],
)
def test_a_right_gradient_passes_where_the_function_is_nearly_flat(function, sample):
    assert tfops.check_gradient(only_in("float32", function), sample).passed


def test_an_input_that_is_left_out_is_a_warning():
    report = tfops.check_gradient(lambda x, w: x * tf.stop_gradient(w), X, X)
    assert [(f.level, f.where) for f in report.findings] == [("warning", "w")]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("shape", [(3, 4), (40, 50)])
@pytest.mark.parametrize("bypass", [0, 1])
def test_half_precision_inside_a_function_is_no_fault_and_hides_none(dtype, shape, bypass):
    def mixed(function):
        return lambda x: bypass * x + tf.cast(function(tf.cast(x, dtype)), x.dtype)

    assert tfops.check_gradient(mixed(tf.sin), normal(*shape)).passed
    wrong = with_gradient(tf.sin, lambda dy, x: -3 * dy * tf.cos(x))
    assert "derivative" in failure(mixed(wrong), normal(*shape)).message


def test_keras_variables_and_ragged_and_sparse_tensors_are_inputs():
    report = tfops.check_gradient(
        lambda w, ragged, sparse: w * tf.reduce_sum(ragged) * tf.sparse.to_dense(sparse),
        tf.keras.layers.Layer().add_weight(name="w", shape=[2], initializer="ones"),
        tf.ragged.constant([[1.0], [2.0, 3.0]]),
        tf.sparse.from_dense([0.0, 4.0]),
    )
    names = [text.split()[0] for text in report["gradient"].covered[:3]]
    assert names == ["w", "ragged[0]", "sparse[1]"]


def test_a_wrong_second_order_is_found():
    function = square(lambda dy, x: dy * (x + tf.stop_gradient(x)))
    assert failure(function, X).message.startswith("Second order")


def test_a_wrong_forward_mode_is_found(faulty):
    # Only forward mode traces the gradient function.
    op = faulty.asks_for_one_thread
    tfops.gradient(op)(lambda _, dy: dy * (2 if tf.executing_eagerly() else 3))
    finding = failure(op, X)
    assert "forward mode" in finding.message
    assert finding.actual == pytest.approx(1.5 * finding.expected, rel=1e-4)


def test_a_complex_gradient_must_be_conjugated():
    z = X + 1j * X[::-1]
    assert tfops.check_gradient(tf.square, z).passed
    assert failure(square(lambda dy, x: 2 * dy * x), z).expected is not None


SOUND = {
    "relu": tf.nn.relu,
    "sum of relu": lambda x: tf.reduce_sum(tf.nn.relu(x)),
    "max pool": max_pool,
    "sort": tf.sort,
    "jumps": lambda x: x - tf.floor(x),
    "fast sine": lambda x: tf.sin(20 * x),
    "half undefined": tf.sqrt,
    "float inside": lambda x: tf.cast(tf.sin(tf.cast(x, tf.float32)), x.dtype),
}


@pytest.mark.parametrize("name", SOUND)
@pytest.mark.parametrize(("dtype", "shape"), [("float64", (3, 4)), ("float32", (40, 30))])
def test_kinks_ties_and_noise_raise_no_false_alarm(name, dtype, shape):
    x = normal(*shape, dtype=dtype)
    for seed, sample in enumerate([x, np.round(x), 100 + x]):
        report = tfops.check_gradient(only_in(dtype, SOUND[name]), sample, seed=seed)
        assert report["gradient"].covered


@pytest.mark.parametrize("function", [tf.tanh, max_pool])
def test_a_large_input_takes_a_few_dozen_calls(function):
    calls = []
    x = np.maximum(normal(300, 400), 0)
    report = tfops.check_gradient(lambda x: calls.append(1) or function(x), x)
    assert report["gradient"].covered == [
        "x (2 projections, float64)",
        "second order",
        "forward mode",
    ]
    assert len(calls) <= 48


def test_lists_attributes_and_keywords_are_taken_as_the_op_takes_them(bin_mean):
    def wrapped(rows, width):
        mean = with_gradient(
            lambda x: bin_mean(x, width=width), lambda dy, x: tf.repeat(dy / width, width, 1)
        )
        return mean(rows)

    covered = "rows (4 elements, float64)"
    assert covered in tfops.check_gradient(wrapped, [[1.0, 2, 3, 4]], 2)["gradient"].covered
    assert (
        covered
        in tfops.check_gradient(wrapped, rows=tf.Variable(X[:1]), width=2)["gradient"].covered
    )
    both = tfops.check_gradient(tf.raw_ops.AddN, [X, X])["gradient"].covered
    assert both[:2] == [f"inputs[{i}] (12 elements, float64)" for i in range(2)]


def test_the_callers_arrays_and_random_state_are_untouched(faulty):
    x, state = X.copy(), np.random.get_state()[1].copy()
    failure(faulty.changes_input, x)
    np.testing.assert_array_equal(x, X)
    np.testing.assert_array_equal(np.random.get_state()[1], state)
