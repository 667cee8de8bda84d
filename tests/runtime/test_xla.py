"""Users' ops under jit_compile=True."""

import re

import numpy as np
import pytest
import tensorflow as tf
from checking import X, normal
from forking import run_forked
from support import one_op

import tf_custom_ops as tfops
from tf_custom_ops.builder.recipe import Recipe
from tf_custom_ops.loading import enabling_xla as compiling
from tf_custom_ops.runtime import compiled_functions

pytestmark = pytest.mark.usefixtures("bridge")


def jit(function):
    return tf.function(function, jit_compile=True, autograph=False)


def scaling(name, factor, clauses="", parameters=""):
    return f"""#include <tfops/op.h>
        void Run(tfops::Context&, tfops::In<float, 1> x, tfops::Out<float, 1> y{parameters}) {{
          for (int64_t i = 0; i < x.dim(0); ++i) y(i) = {factor} * x(i);
        }}
        TFOPS_OP("{name}").Input("x: float[...]").Output("y: float[...]"){clauses}.Cpu(Run);"""


def test_an_op_can_be_enabled_late_and_twice(bin_mean):
    jit(tf.sin)(X)
    for _ in range(2):
        tfops.enable_xla(bin_mean)
        found = jit(lambda x: bin_mean(tf.transpose(x), width=3) + 1)(X)
        np.testing.assert_allclose(found, X.mean(0)[:, None] + 1, 1e-6)


@pytest.mark.parametrize("shape", [(), (0, 3), (1,), (3, 5, 7), (300, 1000)])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "int64", "complex128"])
def test_an_output_that_the_kernel_did_not_allocate(bridged, shape, dtype):
    x = (50 * abs(normal(*shape))).astype(dtype)
    np.testing.assert_array_equal(jit(bridged.bridged_pass)(x), x)


def test_an_input_that_is_read_again_is_not_overwritten(bridged):
    def twice(x):
        x = x + 1
        return bridged.bridged_negate(bridged.bridged_negate(x)[1:]), bridged.bridged_negate(x), x

    x = normal(200_001)
    for found, expected in zip(jit(twice)(x), [x[1:] + 1, -(x + 1), x + 1]):
        np.testing.assert_array_equal(found, expected)


def test_lists_of_tensors_and_more_than_255_outputs(list_ops):
    values = [tf.constant(float(i)) for i in range(260)]
    assert [*map(float, jit(list_ops.copies)(values))] == list(range(260))


def test_a_shape_from_a_constant_input(bridged):
    assert jit(lambda x: bridged.bridged_ones(tf.shape(x) * 2))(X).shape == (6, 8)


def test_control_flow(bridged):
    def loop(x, count):
        body = lambda i, x: (i + 1, bridged.bridged_negate(x) * 2)  # noqa: E731
        return tf.while_loop(lambda i, _: i < count, body, (0, x))[1]

    np.testing.assert_array_equal(jit(loop)(X, tf.constant(3)), -8 * X)


def test_a_function_that_was_traced_without_xla_can_be_compiled():
    op = tfops.load_inline(scaling("TracedEarlier", 3)).traced_earlier
    inner = tf.function(op, autograph=False).get_concrete_function(tf.constant(X))
    outer = tf.function(
        lambda x: tf.cond(x[0, 0] < 9, lambda: inner(x), lambda: x), autograph=False
    )
    np.testing.assert_array_equal(jit(outer.get_concrete_function(X))(tf.constant(X)), 3 * X)


@pytest.mark.parametrize("through", ["tfops.gradient", "tf.RegisterGradient"])
def test_a_gradient_may_use_another_library(through):
    tag = "Ours" if through == "tfops.gradient" else "Theirs"
    forward = getattr(tfops.load_inline(scaling(f"Forward{tag}", 3)), f"Forward{tag}")
    backward = getattr(tfops.load_inline(scaling(f"Backward{tag}", 3)), f"Backward{tag}")
    register = tfops.gradient if through == "tfops.gradient" else tf.RegisterGradient
    register(f"Forward{tag}")(lambda op, dy: backward(x=dy))

    x = tf.constant(X)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = jit(lambda x: forward(x=x))(x)
    np.testing.assert_array_equal(tape.gradient(y, x), np.full_like(X, 3))


def test_a_reload_reaches_compiled_functions():
    op = tfops.load_inline(scaling("Recompiled", 2)).recompiled
    function = jit(op)
    np.testing.assert_array_equal(function(X), 2 * X)
    tfops.load_inline(scaling("Recompiled", 5))
    np.testing.assert_array_equal(function(X), 5 * X)

    renamed = tfops.load_inline(scaling("Recompiled", "k", '.Attr("k: int")', ", int k"))
    np.testing.assert_array_equal(jit(lambda x: renamed.recompiled(x, k=7))(X), 7 * X)


def test_a_kernels_error_is_raised(declared):
    pick = jit(declared.declared_pick)
    with pytest.raises(tf.errors.InvalidArgumentError) as eager:
        declared.declared_pick([1.0], [4])
    words = eager.value.message.partition("Pick: ")[2].partition(" [")[0]
    assert len(words) > 10
    with pytest.raises(tf.errors.OpError) as raised:
        pick(tf.constant([1.0]), tf.constant([4]))
    assert words in raised.value.message
    if tuple(map(int, tf.__version__.split(".")[:2])) >= (2, 18):
        assert raised.type is tf.errors.InvalidArgumentError
    assert pick(tf.constant([1.0]), tf.constant([0])) == 1


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("bridged_shapeless", "Shapeless cannot run under XLA: it has no shape function"),
        ("bridged_stateful", "Stateful cannot run under XLA: it has state"),
        ("bridged_text", "Text cannot run under XLA: x is a string tensor"),
    ],
)
def test_what_cannot_work_is_refused_when_it_is_named(bridged, name, reason):
    with pytest.raises(tfops.Error, match=reason):
        tfops.enable_xla(getattr(bridged, name))


def test_a_size_that_the_kernel_chooses_is_refused(declared):
    with pytest.raises(tfops.Error, match="the shape of where depends on the data"):
        tfops.enable_xla(declared.declared_positives)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"gives where the shape \[\?,2\]"):
        jit(declared.declared_positives)(X)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda lib, x: lib.bridged_shapeless(x), "it has no shape function"),
        (lambda lib, x: lib.bridged_stateful(x), "it has state.*jit_compile=False"),
        (lambda lib, x: lib.bridged_text(tf.as_string(x)), "Text cannot .* x is a string tensor"),
        (lambda lib, x: lib.bridged_pass(tf.as_string(x)), "Pass cannot .* pass it a string"),
        (lambda lib, x: lib.bridged_vague(x), r"its shape function gives y the shape \?"),
        (lambda lib, x: lib.bridged_lying(x), r"float\[3,4\], but XLA compiled it as float\[\]"),
        (lambda lib, x: lib.bridged_negate(x[x > 0]), "the shape of x depends on the data"),
        (
            lambda lib, x: lib.bridged_ones(tf.cast(abs(x[0]), tf.int32)),
            "the shape of y depends on the data in sizes",
        ),
    ],
)
def test_what_cannot_work_says_why_when_it_is_compiled(bridged, call, reason):
    with pytest.raises(tf.errors.OpError, match=reason):
        jit(lambda x: call(bridged, x))(X)


def test_an_unused_op_is_not_refused(bridged):
    try:
        jit(lambda x: [tf.as_string(x), x][1])(X)
    except tf.errors.InvalidArgumentError:
        pytest.skip("this TensorFlow prunes no unused op before it compiles")
    np.testing.assert_array_equal(jit(lambda x: [bridged.bridged_text("a"), x][1])(X), X)


def test_a_gpu_is_refused_with_the_next_step(bridged):
    """Only a GPU gives this error, so the test words it as TensorFlow does."""
    traced = jit(bridged.bridged_negate).get_concrete_function(X)
    error = "Detected unsupported operations when trying to compile graph f[] on XLA_GPU_JIT: "
    reason = compiled_functions._explain(error, lambda: traced.function_def.node_def)
    assert re.match(r"Bridged>Negate cannot run under XLA: .* tf\.device\('CPU'\)", reason)


@pytest.mark.slow
def test_only_compiling_an_op_that_xla_can_run_needs_the_bridge(bridged):
    code = """
        import sys, pytest, tensorflow as tf, tf_custom_ops as tfops
        from unittest.mock import Mock
        from tf_custom_ops.runtime import bridge_supply
        lib, x = tfops.load_library(sys.argv[1]), tf.ones([2])
        bridge_supply.find = Mock(side_effect=tfops.BuildError("There is no compiler."))
        jit = lambda function: tf.function(function, jit_compile=True, autograph=False)

        tf.function(lambda x: lib.bridged_negate(jit(tf.sin)(x)), autograph=False)(x)
        with pytest.raises(tf.errors.InvalidArgumentError, match="^Bridged>Stateful .* has state"):
            jit(lib.bridged_stateful)(x)
        bridge_supply.find.assert_not_called()

        traced = jit(lib.bridged_negate).get_concrete_function(x)
        with pytest.raises(tf.errors.InvalidArgumentError, match="^There is no compiler"):
            traced(x)
    """
    run_forked(code, bridged.path)


@pytest.mark.parametrize("given", [None, 3, print, np, "NoSuchOp"])
def test_what_is_no_op_is_refused(given):
    with pytest.raises(tfops.Error, match=r"neither an op nor a library|No op named"):
        tfops.enable_xla(given)


def test_an_op_of_tensorflows_keeps_its_own_kernel():
    tfops.enable_xla(tf.sin)
    assert "custom-call" not in jit(lambda x: tf.sin(x)).experimental_get_compiler_ir(X)("hlo")


@pytest.mark.slow
def test_headers_that_the_wheel_lacks_are_named(write, monkeypatch):
    source = write("bridge.cc", '#include "llvm/ADT/NotInTheWheel.h"\n')
    monkeypatch.setattr(compiling, "bridge_recipe", lambda _: Recipe.of([source], {"fixes": False}))
    with pytest.raises(
        tfops.BuildError, match=r"include llvm/ADT/NotInTheWheel\.h, which its wheel"
    ):
        compiling._installed_bridge.__wrapped__()


def test_an_op_with_no_input():
    op = tfops.load_inline(one_op("BridgedConstant", "y() = 4;")).bridged_constant
    assert jit(op)() == 4


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 3])
def test_shard_has_every_thread_and_does_not_hang(bridged, threads):
    code = """
        import sys, tensorflow as tf, tf_custom_ops as tfops
        threads = int(sys.argv[2])
        tf.config.threading.set_intra_op_parallelism_threads(threads)
        module = tf.load_op_library(sys.argv[1])
        tfops.enable_xla(module.bridged_crowd)

        # After a large product, XLA carries on from a thread of the pool.
        @tf.function(jit_compile=True, autograph=False)
        def crowd(x, count, waits):
            return [module.bridged_crowd(tf.matmul(x + i, x), waits) for i in range(count)]

        x = tf.ones([300, 300])
        for _ in range(30):
            crowd(x, 8, False)
        print({tuple(crowd(x, 1, True)[0].numpy().tolist()) for _ in range(3)})
    """
    result = run_forked(code, bridged.path, threads, timeout=200)
    assert result.stdout == f"{{({threads}, {threads})}}\n"
