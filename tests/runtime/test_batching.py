"""tf.vectorized_map over ops whose signature has `...`."""

import numpy as np
import tensorflow as tf
from checking import normal

import tf_custom_ops as tfops

A, B, WEIGHTS = normal(5, 2, 3), normal(5, 2, seed=1), normal(5, 3, seed=2)


def mapped(function, *inputs):
    """The result, and whether it took a loop."""
    traced = tf.function(lambda *x: tf.vectorized_map(lambda row: function(*row), x, warn=False))
    graph = traced.get_concrete_function(*inputs).graph.as_graph_def()
    return traced(*inputs), "While" in str(graph)


def test_all_inputs_with_dots_are_batched_in_one_call(batched):
    found, loops = mapped(lambda a, b: batched.batched_mix(a, b, WEIGHTS[0]), A, B)
    np.testing.assert_allclose(found, A * WEIGHTS[0] + B[..., None], 1e-5)
    assert not loops


def test_one_that_does_not_vary_is_repeated(batched):
    found, loops = mapped(lambda b: batched.batched_mix(A[0], b, WEIGHTS[0]), B)
    np.testing.assert_allclose(found, A[0] * WEIGHTS[0] + B[..., None], 1e-5)
    assert not loops


def test_an_input_without_dots_takes_a_loop(batched):
    found, loops = mapped(batched.batched_mix, A, B, WEIGHTS)
    np.testing.assert_allclose(found, A * WEIGHTS[:, None] + B[..., None], 1e-5)
    assert loops


def test_an_output_without_dots_takes_a_loop(batched):
    found, loops = mapped(batched.batched_sum, A)
    np.testing.assert_allclose(found, A.sum((1, 2)), 1e-5)
    assert loops


def test_dots_in_the_middle_take_a_loop(declared):
    a, b = normal(4, 1, 2, 5), normal(4, 2, 2, 3)
    found, loops = mapped(declared.declared_windows, a, b)
    np.testing.assert_array_equal(found, [*map(declared.declared_windows, a, b)])
    assert loops


def test_a_jacobian_needs_no_loop(batched):
    mix = batched.batched_mix
    tfops.gradient(mix)(lambda op, dy: {"a": mix(dy, tf.zeros_like(op.inputs[1]), op.inputs[2])})

    @tf.function
    def jacobian(a):
        with tf.GradientTape() as tape:
            tape.watch(a)
            y = mix(a, 0.0, WEIGHTS[0])
        return tape.jacobian(y, a)

    np.testing.assert_array_equal(jacobian(A[0, 0]), np.diag(WEIGHTS[0]))
    assert "While" not in str(jacobian.get_concrete_function(A[0, 0]).graph.as_graph_def())


def test_an_op_that_does_not_ask_for_batching_takes_a_loop(batched):
    running = batched.looped_running
    found, loops = mapped(running, B)
    np.testing.assert_allclose(found, B.cumsum(1), 1e-5)
    assert loops

    tfops.gradient(running)(lambda op, dy: running(dy[::-1])[::-1])
    with tf.GradientTape() as tape:
        tape.watch(x := tf.constant(WEIGHTS[0]))
        y = running(x)
    np.testing.assert_array_equal(tape.jacobian(y, x), np.tri(3))


def test_a_reload_can_add_and_remove_the_clause(write):
    source = """#include <tfops/op.h>
        void Run(tfops::Context&, tfops::In<float, 1> x, tfops::Out<float, 1> y) {
          for (int64_t i = 0; i < x.dim(0); ++i) y(i) = x(i) + i * %d;
        }
        TFOPS_OP("Rebatched").Input("x: float[...]").Output("y: float[...]")%s.Cpu(Run);"""
    for step, clause in [(1, ""), (0, ".Batched()"), (2, "")]:
        op = tfops.load(write("rebatched.cc", source % (step, clause))).rebatched
        found, loops = mapped(op, B)
        np.testing.assert_array_equal(found, B + np.float32([0, step]))
        assert loops == (not clause)
