"""The detection ops in graphs and saved models, and under every kind of differentiation."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from detection_cases import OPS, make_case
from forking import run_forked
from roi_reference import assert_same_bits

import tf_custom_ops as tfops

trace = functools.partial(tf.function, autograph=False)
MODES = pytest.mark.parametrize("wrap", [lambda f: f, trace], ids=["eager", "function"])
# With a mask and a bias, with neither, and for roi_align, each choice of aligned and of sampling.
CASES = [*((op, 1) for op in OPS), ("deform_conv2d", 3), *(("roi_align", n) for n in (2, 3, 4))]
CASES += [("multilevel_roi_align", 5), ("ps_roi_align", 2)]


def smooth(op, seed):
    """A function of every input that has a gradient, and a point with no kink near it."""
    case = make_case(op, seed)
    point = [tf.constant(x) for x in case.sources.values()]
    if "align" not in op:
        return lambda inputs: tf.sin(case.run(inputs)), point
    images, corners = np.split(case.rois, [1], axis=1)
    corners = corners + np.random.default_rng(0).uniform(0.01, 0.2, corners.shape)
    if op == "multilevel_roi_align":
        corners[1] = [3.3, 5.1, 9.2, 11.7]  # This box is on the finest level.

    def function(inputs):
        return tf.sin(case.run(inputs[:-1], tf.concat([images, inputs[-1]], axis=1)))

    return function, [*point, tf.constant(corners)]


def derivative(function):
    def differentiated(inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            y = tf.sin(function(inputs))
        return tf.concat([tf.reshape(g, [-1]) for g in tape.gradient(y, inputs)], 0)

    return differentiated


def directions(point):
    return [tf.constant(np.random.default_rng(1).standard_normal(x.shape)) for x in point]


def difference(function, point, tangents):
    ends = [function([x + step * t for x, t in zip(point, tangents)]) for step in (1e-7, -1e-7)]
    return (ends[0] - ends[1]) / 2e-7


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize(("op", "seed"), CASES)
def test_gradients_against_finite_differences(op, seed, order):
    function, point = smooth(op, seed)
    for _ in range(order - 1):
        function = derivative(function)
    analytic = derivative(function)(point)
    for i, tangent in enumerate(directions(point)):
        alone = [tangent if i == j else 0 * x for j, x in enumerate(point)]
        numeric = np.sum(difference(lambda x: tf.sin(function(x)), point, alone))
        assert abs(numeric) > 1e-4
        flat = np.concatenate([np.ravel(t) for t in alone])
        assert np.vdot(analytic, flat) == pytest.approx(numeric, rel=1e-4)


@pytest.mark.parametrize("op", OPS)
def test_second_order_in_a_graph(op):
    function, point = smooth(op, 1)
    second = derivative(derivative(function))
    np.testing.assert_allclose(trace(second)(point), second(point), 1e-7, 1e-9)


@MODES
@pytest.mark.parametrize("op", OPS)
def test_forward_mode(wrap, op):
    function, point = smooth(op, 1)
    tangents = directions(point)

    @wrap
    def jvp():
        with tf.autodiff.ForwardAccumulator(point, tangents) as accumulator:
            y = function(point)
        return accumulator.jvp(y)

    np.testing.assert_allclose(jvp(), difference(function, point, tangents), atol=1e-6)


def test_boxes_that_are_rounded_to_pixels_get_no_gradient():
    case = make_case("ps_roi_pool", 1)
    rois = tf.Variable(case.rois)
    with tf.GradientTape() as tape:
        pooled = case.run(list(case.sources.values()), rois)
    assert tape.gradient(pooled, rois) is None


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("op", ["multilevel_roi_align", "ps_roi_align"])
def test_the_boxes_gradient_in_every_type_and_with_many_channels(op, dtype):
    case = make_case(op, 1, wide=True)
    maps = [tf.cast(x, dtype) for x in case.sources.values()]
    rois = np.float32(case.rois + np.array([0, 0.013, 0.027, 0.031, 0.043]))

    def gradient(maps, rois):
        rois = tf.Variable(rois)
        with tf.GradientTape() as tape:
            pooled = case.run(maps, rois)
        return tape.gradient(pooled, rois).numpy()

    expected = gradient([tf.cast(x, "float64") for x in maps], np.float64(rois))
    assert expected[:, 1:].any()
    np.testing.assert_allclose(gradient(maps, rois), expected, atol=1e-4 * abs(expected).max())


def test_a_gather_between_the_orders_of_eager_pooling():
    x = tf.Variable([[[[1.0], [3.0]]], [[[5.0], [2.0]]]])
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            pooled = tfops.ops.roi_pool(x, [[0, 0, 0, 1, 0], [1, 0, 0, 1, 0]], 1)
            y = tf.gather(pooled, [1, 1]) ** 3
        slope = inner.gradient(y, x)
        picked = tf.gather(slope, [1])
    assert np.ravel(slope).tolist() == [0, 0, 150, 0]
    assert np.ravel(outer.gradient(picked, x)).tolist() == [0, 0, 60, 0]


@pytest.mark.parametrize(
    ("op", "watched", "expected"),
    [
        ("roi_align", [0], ["RoiAlignGrad"]),
        ("roi_align", [1], ["RoiAlignBoxGrad"]),
        ("roi_align", [0, 1], ["RoiAlignBoxGrad", "RoiAlignGrad"]),
        ("multilevel_roi_align", [1], ["MultilevelRoiAlignGrad"]),
        ("multilevel_roi_align", [2], ["MultilevelRoiAlignBoxGrad"]),
        ("ps_roi_align", [0], ["PsRoiAlignGrad"]),
        ("deform_conv2d", [4], ["DeformConv2DInputGrad"]),
        ("deform_conv2d", [3], ["DeformConv2DFilterGrad"]),
    ],
)
def test_a_gradient_that_nobody_asks_for_is_not_computed(op, watched, expected):
    function, point = smooth(op, 1)

    def gradient(inputs):
        with tf.GradientTape() as tape:
            tape.watch([inputs[i] for i in watched])
            y = function(inputs)
        return tape.gradient(y, [inputs[i] for i in watched])

    def gradient_ops(nodes):
        return sorted(n.op[6:] for n in nodes if n.op.startswith("TfOps>") and "Grad" in n.op)

    traced = trace(gradient).get_concrete_function(point)
    assert gradient_ops(traced.graph.as_graph_def().node) == expected

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        inputs = [tf.compat.v1.placeholder(tf.float64, x.shape) for x in point]
        fetches = tf.gradients(function(inputs), [inputs[i] for i in watched])
        metadata = tf.compat.v1.RunMetadata()
        options = tf.compat.v1.RunOptions(output_partition_graphs=True)
        session.run(fetches, {x: v.numpy() for x, v in zip(inputs, point)}, options, metadata)
    assert gradient_ops(metadata.partition_graphs[0].node) == expected


@pytest.mark.parametrize("known", ["rank", "nothing"])
@pytest.mark.parametrize("op", OPS)
def test_a_function_of_unknown_shapes_is_saved_and_differentiated(op, known, tmp_path):
    case = make_case(op, 1)
    sources = [tf.constant(x) for x in case.sources.values()]
    specs = [tf.TensorSpec([None] * x.ndim if known == "rank" else None, x.dtype) for x in sources]
    module = tf.Module()
    module.run = trace(lambda inputs: case.run(inputs), input_signature=[specs])
    assert module.run.get_concrete_function().output_shapes.rank == 4
    tf.saved_model.save(module, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    with tf.GradientTape() as tape:
        tape.watch(sources)
        result = loaded.run(sources)
    gradients = tape.gradient(result, sources, tf.constant(case.upstream(result.shape)))
    for actual, expected in zip([result, *gradients], case.answers()):
        assert_same_bits(actual, expected)


@pytest.mark.parametrize("op", OPS)
def test_known_shapes_are_inferred_with_an_unknown_batch(op):
    case = make_case(op, 1)
    shapes = [
        (None, *x.shape[1:]) if name not in ("filters", "bias") else x.shape
        for name, x in case.sources.items()
    ]

    def both(inputs):
        result = case.run(inputs)
        return [result, *tf.gradients(result, inputs)]

    traced = trace(both).get_concrete_function([tf.TensorSpec(s, "float64") for s in shapes])
    result, *gradients = map(tuple, traced.output_shapes)
    assert (result[1:], gradients) == (case.answers()[0].shape[1:], shapes)


@pytest.mark.slow
def test_a_saved_model_runs_without_this_package(tmp_path):
    cases = [make_case(op, 1) for op in OPS]
    module = tf.Module()
    module.run = trace(
        lambda: [tf.reduce_sum(case.run(list(case.sources.values()))) for case in cases],
        input_signature=[],
    )
    tf.saved_model.save(module, str(tmp_path))
    code = """
        import sys, tensorflow as tf
        tf.load_op_library(sys.argv[1])
        print(*map(float, tf.saved_model.load(sys.argv[2]).run()))
    """
    printed = run_forked(code, tfops.ops.load().path, tmp_path).stdout.split()
    assert list(map(float, printed)) == pytest.approx([c.answers()[0].sum() for c in cases])
