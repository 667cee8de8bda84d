"""A float attribute reaches the kernel as the number that was given, or is refused."""

import inspect
import math

import numpy as np
import pytest
import tensorflow as tf

from tf_custom_ops.runtime import tf_private, wrappers
from tf_custom_ops.runtime.stubs import stub_text

LIMITS = np.finfo(np.float32)
X = tf.zeros([4])


@pytest.mark.parametrize("value", [1e40, -1e40, 1e-50, -1e-40, 10**400, np.float64(1e40)], ids=str)
def test_a_number_that_would_become_zero_or_infinity_is_refused(declared, faulty, value):
    for name, call in [
        ("value", lambda: declared.declared_constant(value, T=tf.float64)),
        ("value", lambda: declared.Declared_Constant(value=value)),
        ("reals", lambda: declared.declared_echo(reals=(1.0, value))),
        ("rate", lambda: faulty.assumes_short_pair(X, X, X, value)),
        ("rates", lambda: faulty.assumes_short_pair(X, X, X, rates=np.array([0, value]))),
    ]:
        words = f"{name} has the value .* would become {'0' if abs(value) < 1 else 'infinity'}"
        with pytest.raises(tf.errors.InvalidArgumentError, match=words):
            call()
        with tf.Graph().as_default(), pytest.raises(ValueError, match=words):
            call()


@pytest.mark.parametrize(
    "value", [0, -0.0, math.inf, -math.inf, math.nan, 3.4028235e38, 1.17549435e-38, LIMITS.min, 7]
)
def test_every_other_number_arrives(declared, value):
    def call():
        return declared.declared_constant(value)

    for function in (call, tf.function(call)):
        assert function().numpy().tobytes() == np.float32(value).tobytes()


def test_a_default_keeps_all_of_its_digits(declared):
    for function in (declared.declared_constant, lambda: declared.Declared_Constant()):
        assert function() == tf.function(function)() == np.float32(3.14159265)


@pytest.mark.parametrize(
    ("dtype", "value", "seen"),
    [(tf.float16, 7e4, "infinity"), (tf.float16, 1e-9, "0"), (tf.bfloat16, 3.4e38, "infinity")],
)
def test_a_narrow_parameter_refuses_what_it_cannot_hold(declared, dtype, value, seen):
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"would see {seen}. Declare"):
        declared.declared_constant(value, T=dtype)
    for kept in (0, 0.5, math.inf):
        assert declared.declared_constant(kept, T=dtype) == kept


def test_the_kernel_itself_refuses_a_subnormal_number(declared):
    unchecked = inspect.unwrap(declared.declared_constant)
    with pytest.raises(tf.errors.InvalidArgumentError, match="would see 0"):
        unchecked(1e-40)


def test_the_functions_still_describe_their_op(declared):
    plain, raw = declared.declared_constant, declared.Declared_Constant
    assert {tf_private.op_name_of(f) for f in (plain, raw)} == {"Declared>Constant"}
    assert [tf_private.is_raw_op(f) for f in (plain, raw)] == [False, True]
    assert list(inspect.signature(plain).parameters) == ["value", "T", "name"]
    assert "def declared_constant(\n    value: float = ...," in stub_text(declared)
    assert wrappers.wrappers_in(inspect.getmodule(plain))["declared_constant"] is plain


def test_an_op_with_no_float_attribute_is_called_directly(declared):
    assert "_IS_TENSORFLOW_PLUGIN" in declared.declared_total.__wrapped__.__globals__
