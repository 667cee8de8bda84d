"""Optional inputs and outputs, sizes from values, named sizes, and structs of attributes."""

import inspect
import os
import re

import numpy as np
import pytest
import tensorflow as tf
from support import FIXTURES, one_op

import tf_custom_ops as tfops
from tf_custom_ops.runtime import signatures, tf_private
from tf_custom_ops.runtime.stubs import stub_text

Invalid = tf.errors.InvalidArgumentError
X, ROW = np.float32([[1, 2], [3, 4]]), np.float32([10, 20])


@pytest.fixture(scope="module")
def lib():
    library = tfops.load(FIXTURES / "optional_ops.cc")

    @tfops.gradient(library.shift)
    def _(op, grad):
        scale = op.inputs[1] if op.get_attr("has_scale") else 1
        return {
            "x": grad * scale,
            "scale": tf.reduce_sum(grad * op.inputs[0], 0),
            "bias": tf.reduce_sum(grad, 0) * op.get_attr("times"),
        }

    return library


@pytest.mark.parametrize("scale", [None, ROW], ids=["", "scale"])
@pytest.mark.parametrize("bias", [None, ROW + 1], ids=["", "bias"])
def test_an_optional_input_may_be_none(lib, scale, bias):
    def shift(x):
        return lib.shift(x, scale, bias, times=2)

    expected = X * (1 if scale is None else scale) + 2 * (0 if bias is None else bias)
    for function in (shift, tf.function(shift), lambda x: tf.vectorized_map(shift, x)):
        np.testing.assert_array_equal(function(tf.constant(X)), expected)


@pytest.mark.parametrize("name", ["scale", "bias"])
def test_a_gradient_may_name_an_absent_input(lib, name):
    x, row = tf.constant(X), tf.constant(ROW)
    with tf.GradientTape() as tape:
        tape.watch([x, row])
        y = lib.shift(x, **{name: row}, times=3)
    expected = {"scale": ([[10, 20]] * 2, [4, 6]), "bias": ([[1, 1]] * 2, [6, 6])}[name]
    assert tuple(grad.numpy().tolist() for grad in tape.gradient(y, [x, row])) == expected


def test_the_function_of_an_op_with_optional_inputs(lib):
    assert ", scale=None, bias=None, *, times" in str(inspect.signature(lib.shift))
    assert str(inspect.signature(lib.copy_if_given)).startswith("(x, k")
    assert "    bias: _TensorLike | None = ...,\n    *,\n    times: int,\n" in stub_text(lib)
    np.testing.assert_array_equal(lib.Shift(x=X, scale=[], bias=[ROW], times=1), X + ROW)
    with pytest.raises(Invalid, match="biases is 2, but it must be >= 0 and <= 1"):
        lib.Shift(x=X, scale=[], bias=[ROW, ROW], times=1)
    with pytest.raises(Invalid, match=re.escape("but bias is [3] and must be [n]")):
        lib.shift(X, bias=tf.ones([3]), times=1)


def test_an_output_may_follow_an_optional_input(lib):
    (copy,), count = lib.copy_if_given(2.0, 3.0)
    assert (copy, len(count)) == (6, 2)
    copies, count = lib.copy_if_given(None, 3.0)
    assert (copies, len(count)) == ([], 1)


def test_a_type_variable_may_have_a_default(lib):
    (attr,) = [attr for attr in tf_private.op_definition("Shift").attr if attr.name == "T"]
    assert attr.default_value.type == tf.float64.as_datatype_enum


@pytest.mark.parametrize(
    ("op", "arguments", "dtype", "expected"),
    [
        ("total", (np.int64(2**32 + 5), []), tf.int64, 2**32 + 5),
        ("total", (2**32 + 5, [1]), tf.int64, 2**32 + 6),
        ("total", (None, [np.array(2.0**24), np.array(1.0)]), tf.float64, 2**24 + 1),
        ("total", (np.array(2.75, np.float32), [1]), tf.float32, 3.75),
        ("total", (None, [2.75, 1.0]), tf.float32, 3.75),
        ("total", (None, []), tf.int32, 0),
        ("lessen", (None, np.float64(2**24 + 1)), tf.float64, 2**24 + 1),
        ("lessen", (1, np.array(2.0**24 + 2)), tf.float64, 2**24 + 1),
        ("lessen", (np.float32(1), np.array(2.0**24 + 2)), tf.float64, 2**24 + 1),
        ("lessen", (None, np.int64(3)), tf.float32, 3),
        ("lessen", (None, 3), tf.float32, 3),
        ("lessen", (1, 3), tf.float32, 2),
    ],
)
def test_inputs_are_not_cast_to_a_default_that_cannot_hold_them(
    lib, op, arguments, dtype, expected
):
    def call():
        return getattr(lib, op)(*arguments)

    for result in (call(), call(), tf.function(call)()):
        assert (result.dtype, result.numpy()) == (dtype, expected)


@pytest.mark.parametrize(("less", "expected"), [(None, 2**24 + 1), (0.5, 2**24 + 0.5)])
def test_an_optional_input_takes_the_dtype_of_a_later_tensor(lib, less, expected):
    for function in (lib.lessen, tf.function(lib.lessen)):
        assert function(less, tf.constant(2**24 + 1, tf.float64)).numpy() == expected


def test_an_output_that_nothing_reads_is_not_made(lib):
    def made(*kept):
        call = tf.function(lambda x: [lib.extras(x)[index] for index in (0, *kept)])
        return call(tf.ones([3]))[0].numpy().tolist()

    assert lib.extras([1.0]).made.numpy().tolist() == [True, True]
    assert [made(), made(1), made(2)] == [[False, False], [True, False], [False, True]]


def test_an_output_that_is_switched_off_is_empty(lib):
    made, _, second = lib.extras([1.0], with_second=False)
    assert (made.numpy().tolist(), second.shape) == ([True, False], [0])
    traced = tf.function(lib.extras).get_concrete_function(tf.TensorSpec(None), False)
    assert traced.output_shapes.second == [0]


def test_sizes_follow_the_values_from_call_to_call(lib):
    for count, rows in [(1, 3), (2, 3), (2, 0)]:
        expected = np.broadcast_to(ROW, [count + 1, rows, 2])
        np.testing.assert_array_equal(lib.spread(count, [rows, 2], ROW), expected)


def test_a_graph_infers_the_values_that_it_knows(lib):
    with tf.Graph().as_default():
        placeholder = tf.compat.v1.placeholder
        count, sizes = placeholder(tf.int32), placeholder(tf.int64)
        partly_known = tf.shape(placeholder(tf.float32, [5, None]), tf.int64)
        assert lib.spread(3, [4, 2], ROW).shape == [4, 4, 2]
        assert lib.spread(count, sizes, ROW).shape.as_list() == [None, None, 2]
        assert lib.spread(count, partly_known, ROW).shape.as_list() == [None, 5, 2]


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        ("spread", (-1, [1, 2], ROW), "count is -1, but a size cannot be negative"),
        ("spread", (1, [1, 3], ROW), "sizes[1] = 3, but row is [2] and must be [sizes[1]]"),
        ("spread", (1, [1], ROW), "sizes is [1] and must be [2]"),
        ("spread", ([1], [1, 2], ROW), "count is [1], but must have rank 0"),
        (
            "weigh",
            ([[1.0]], [1.0] * 6, 2),
            "Weigh: weights is [1, 1], but its axis 1 must have the size 2: the number of bins, "
            "given that x is [6], so cols = 6; width = 2",
        ),
        (
            "weigh",
            ([[1.0]], [1.0] * 6, 4),
            "the columns must divide into whole bins, but x is [6], so cols = 6; width = 4",
        ),
        ("weigh", ([[1.0]], [], 4), "the number of bins would be -1, given that x is [0]"),
    ],
)
def test_a_wrong_size_is_explained(lib, op, arguments, message):
    with pytest.raises(Invalid, match=re.escape(message)):
        getattr(lib, op)(*arguments)
    with tf.Graph().as_default(), pytest.raises(ValueError, match=re.escape(message)):
        getattr(lib, op)(*arguments)


def test_a_named_size_comes_from_its_formula_or_from_an_input(lib):
    for shapes in [(None, [8]), ([1, 3], None)]:
        traced = tf.function(lib.weigh).get_concrete_function(*map(tf.TensorSpec, shapes), 2)
        assert traced.output_shapes == [3]


def test_structs_take_the_attributes_in_order(lib):
    assert lib.spell().numpy().tobytes() == b"01234567ab"
    assert lib.spell(1.0, height=8, note="n" * 40).numpy().tobytes() == b"01834567a" + b"n" * 40
    with pytest.raises(Invalid, match="last_width is 256, but the kernel takes it as uint8_t"):
        lib.spell(last_width=256)


def test_subnormal_numbers_are_kept_on_request(lib):
    bits = np.full(64, 3, np.uint32)
    assert np.all(lib.twice_exact(bits.view(np.float32)).numpy().view(np.uint32) == 6)
    assert np.all(lib.twice_flushed(bits.view(np.float32)).numpy().view(np.uint32) == 0)


@pytest.mark.parametrize("cost", [-1, 0, 10**6, 2**63 - 1])
def test_uneven_blocks_cover_every_unit_and_shrink(lib, cost):
    for total in [0, 1, 2, 3, 17, 1000, 17, 1000]:
        starts, lengths = np.unique(lib.uneven_blocks(total, cost), return_counts=True)
        assert starts.tolist() == (np.cumsum(lengths) - lengths).tolist()
    if len(os.sched_getaffinity(0)) > 1:
        assert lengths[0] > lengths[-1] == 1
    with pytest.raises(Invalid, match="unit 400 is bad"):
        lib.uneven_blocks(1000, cost, first_bad=400)


def test_a_library_states_its_signatures(lib):
    inputs = {"x": ["...", "n"], "scale": ["n"], "bias": ["n"]}
    expected = (inputs, {"y": ["...", "n"]}, ["scale", "bias"], True)
    assert signatures.signature_of("Shift") == (*expected, False, [], "", {}, {})
    assert signatures.signature_of("Spread").outputs == {"y": ["count + 1", "sizes[0]", "sizes[1]"]}
    assert signatures.chosen_outputs("Spell") == ["text"]


@pytest.mark.slow
def test_a_library_may_add_kernels_to_anothers_op():
    declared = """#include <tfops/op.h>
        void Launch(tfops::GpuContext&, tfops::Out<float, 0>);
        TFOPS_OP("Awaited").Output("y: float[]").Gpu(Launch);
        TFOPS_OP("Misread").Output("y: double[]")
            .Gpu([](tfops::GpuContext&, tfops::Out<double, 0>) {});"""
    with pytest.raises(tfops.BuildError, match=r"No op of .* has a kernel left\. Awaited, Misread"):
        tfops.load_inline(declared)
    with pytest.warns(UserWarning, match="only a GPU kernel"):
        ops = tfops.load_inline(one_op("Present") + declared)
    added = one_op("Awaited") + 'TFOPS_OP("Misread").Output("y: float[]").Cpu(Run);'
    tfops.load_inline(added.replace("TFOPS_OP", "TFOPS_KERNELS"))
    assert ops.awaited() == 1
    with pytest.raises(Invalid, match=r"dtypes \(double\) where this kernel's clauses have"):
        ops.misread()


@pytest.mark.slow
def test_a_library_that_states_no_signatures_still_runs(write):
    """As one from an earlier release does."""
    script = write("hide.map", "{ local: tfops_signatures; };")
    library = tfops.load_inline(one_op("Unstated"), ldflags=[f"-Wl,--version-script={script}"])
    assert signatures.signature_of("Unstated") is None
    assert library.unstated() == 1


@pytest.mark.slow
def test_check_and_xla_take_these_ops(lib, bridge):
    report = tfops.check(lib.shift, np.float64(X), None, np.float64(ROW), times=2)
    assert {report[name].status for name in ("gradient", "xla")} == {"passed"}

    @tf.function(jit_compile=True)
    def compiled(x):
        return lib.spread(1, tf.shape(x, tf.int64), ROW), lib.extras(x[0], with_second=False)

    spread, extras = compiled(X)
    np.testing.assert_array_equal(spread, np.broadcast_to(ROW, [2, 2, 2]))
    assert (extras.first.numpy().tolist(), extras.second.shape) == ([1, 1], [0])


def test_an_inputs_dimension_may_share_its_name_with_a_scalar_input(lib):
    assert lib.add_count([1, 2], -5).numpy().tolist() == [-4, -3]


@pytest.mark.parametrize("first_bad", [0, 17, 63])
def test_the_lowest_blocks_exception_leaves_shard_with_its_own_type(lib, first_bad):
    assert lib.catch_block(first_bad=first_bad) == first_bad
