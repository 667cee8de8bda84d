"""Graphs, saving, shape inference and every kind of differentiation."""

import functools

import numpy as np
import pytest
import roi_reference as reference
import tensorflow as tf
from forking import run_forked
from roi_reference import assert_same_bits, random_case

import tf_custom_ops as tfops

FEATURES, ROIS, SIZE, SCALE, UPSTREAM = random_case(1)
POOLED, ARGMAX = reference.roi_pool(FEATURES, ROIS, SIZE, SCALE)
GRADIENT = reference.roi_pool_gradient(FEATURES.shape, ROIS, ARGMAX, UPSTREAM)

# Distinct values a whole step apart, so that finite differences cross no tie.
SMALL = np.random.default_rng(0).permutation(120).reshape(2, 5, 6, 2) / 10
SMALL_ROIS = [[0, 0, 0, 5, 4], [1, 1, 1, 8, 3], [0, 2, 1, 3, 2]]
traced = functools.partial(tf.function, autograph=False)
MODES = pytest.mark.parametrize("wrap", [lambda f: f, traced], ids=["eager", "function"])


def pool(features, rois=ROIS):
    return tfops.ops.roi_pool(features, rois, SIZE, SCALE)


def small_pool(x):
    return tfops.ops.roi_pool(x, SMALL_ROIS, (2, 3))


def check_function(function):
    assert_same_bits(function(FEATURES), POOLED)
    features = tf.Variable(FEATURES)
    with tf.GradientTape() as tape:
        pooled = function(features)
    assert_same_bits(tape.gradient(pooled, features, tf.constant(UPSTREAM)), GRADIENT)


def derivative(function):
    def differentiated(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return tape.gradient(y, x)

    return differentiated


def test_eager_with_a_variable():
    check_function(pool)


@pytest.mark.parametrize("shape", [FEATURES.shape, [None] * 4, None])
def test_a_function_traced_without_a_tape_is_differentiable(shape):
    check_function(traced(lambda x: pool(x), input_signature=[tf.TensorSpec(shape)]))


def test_the_raw_op_without_argmax_is_differentiable():
    op = tfops.ops.load().tf_ops_roi_pool
    check_function(lambda x: op(x, ROIS, SCALE, *SIZE, with_argmax=False).pooled)


def test_inside_control_flow():
    @tf.function
    def looped(x):
        total = tf.zeros(POOLED.shape)
        for i in tf.range(2):
            if i == 1:
                total = pool(x)
        return total

    check_function(looped)


def test_v1_graphs_write_argmax_only_when_it_is_read():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        features = tf.compat.v1.placeholder(tf.float32)
        pooled = tfops.ops.roi_pool(features, ROIS, SIZE, SCALE, name="pool")
        (gradient,) = tf.gradients(pooled, features, UPSTREAM)
        options = tf.compat.v1.RunOptions(trace_level=tf.compat.v1.RunOptions.FULL_TRACE)
        for fetch, expected, outputs in ((pooled, POOLED, 1), (gradient, GRADIENT, 2)):
            trace = tf.compat.v1.RunMetadata()
            assert_same_bits(session.run(fetch, {features: FEATURES}, options, trace), expected)
            nodes = [node for device in trace.step_stats.dev_stats for node in device.node_stats]
            assert [len(node.output) for node in nodes if node.node_name == "pool"] == [outputs]


def test_constant_inputs_and_tf_data():
    assert_same_bits(traced(lambda: pool(FEATURES))(), POOLED)
    assert_same_bits(next(iter(tf.data.Dataset.from_tensors(FEATURES).map(pool))), POOLED)


@pytest.fixture(scope="module")
def saved_model(tmp_path_factory):
    module = tf.Module()
    module.pool = traced(lambda x: pool(x), input_signature=[tf.TensorSpec([None] * 4)])
    folder = str(tmp_path_factory.mktemp("model"))
    tf.saved_model.save(module, folder)
    return folder


def test_a_model_saved_without_a_tape_is_differentiable(saved_model):
    check_function(tf.saved_model.load(saved_model).pool)


@pytest.mark.slow
def test_a_saved_model_runs_without_this_package(saved_model, tmp_path):
    np.save(tmp_path / "x.npy", FEATURES)
    code = """
        import sys, numpy as np, tensorflow as tf
        tf.load_op_library(sys.argv[1])
        np.save("y.npy", tf.saved_model.load(sys.argv[2]).pool(np.load("x.npy")))
    """
    run_forked(code, tfops.ops.load().path, saved_model, cwd=tmp_path)
    assert_same_bits(np.load(tmp_path / "y.npy"), POOLED)


@pytest.mark.parametrize(
    ("features", "rois", "expected"),
    [
        ([2, 9, 9, 6], [4, 5], [4, 2, 3, 6]),
        ([None, None, None, 6], [None, None], [None, 2, 3, 6]),
        (None, [4, 5], [4, 2, 3, None]),
        (None, None, [None, 2, 3, None]),
    ],
)
def test_shape_inference(features, rois, expected):
    def both(x, boxes):
        pooled = tfops.ops.roi_pool(x, boxes, (2, 3))
        return pooled, tf.gradients(pooled, x)[0]

    graph = traced(both).get_concrete_function(tf.TensorSpec(features), tf.TensorSpec(rois))
    assert [shape.as_list() for shape in graph.output_shapes] == [expected, features or [None] * 4]


@MODES
@pytest.mark.parametrize("order", [1, 2, 3])
def test_gradients_against_finite_differences(wrap, order):
    def function(x):
        return tf.sin(small_pool(x))

    for _ in range(order - 1):
        function = derivative(function)
    (analytic,), (numeric,) = tf.test.compute_gradient(wrap(function), [tf.constant(SMALL)])
    assert np.abs(analytic).max() > 0.5
    np.testing.assert_allclose(analytic, numeric, atol=1e-4)


def test_float32_gradient_against_finite_differences():
    (analytic,), (numeric,) = tf.test.compute_gradient(small_pool, [np.float32(SMALL)])
    np.testing.assert_allclose(analytic, numeric, atol=1e-3)


@MODES
@pytest.mark.parametrize("over_reverse", [False, True])
def test_forward_mode(wrap, over_reverse):
    def function(x):
        return tf.sin(small_pool(x))

    function = derivative(function) if over_reverse else function
    x, tangent = tf.constant(SMALL), tf.constant(np.random.default_rng(1).random(SMALL.shape))

    @wrap
    def jvp():
        with tf.autodiff.ForwardAccumulator(x, tangent) as accumulator:
            y = function(x)
        return accumulator.jvp(y)

    numeric = (function(x + 1e-6 * tangent) - function(x - 1e-6 * tangent)) / 2e-6
    np.testing.assert_allclose(jvp(), numeric, atol=1e-6)


@MODES
def test_boxes_get_no_gradient(wrap):
    assert wrap(derivative(lambda rois: pool(FEATURES, rois)))(tf.constant(ROIS)) is None


def test_a_sparse_upstream_gradient():
    gradient = derivative(lambda x: tf.gather(small_pool(x), [1]))(tf.constant(SMALL))
    assert_same_bits(gradient, derivative(lambda x: small_pool(x)[1])(tf.constant(SMALL)).numpy())
