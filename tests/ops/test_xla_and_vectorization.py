"""The built-in ops under XLA, tf.vectorized_map and tape.jacobian."""

import numpy as np
import pytest
import tensorflow as tf
from checking import normal
from detection_cases import OPS, make_case
from forking import run_forked

import tf_custom_ops as tfops

ROIS = np.float64([[0, 0.2, 0.1, 3.3, 3.1], [1, 1.4, 2.2, 4.9, 5.1]])
EVERY_OP = pytest.mark.parametrize("op", [*OPS, "roi_pool"])


def function_and_point(op):
    if op == "roi_pool":
        features = tf.constant(normal(2, 6, 6, 3, dtype=np.float64))
        return lambda x: tfops.ops.roi_pool(x[0], ROIS, 2), [features]
    case = make_case(op, 1)
    point = [tf.constant(x) for x in case.sources.values()]
    if "align" not in op:
        return case.run, point
    images, corners = np.split(case.rois, [1], axis=1)
    return (
        lambda x: case.run(x[:-1], tf.concat([images, x[-1]], axis=1)),
        [*point, tf.constant(corners)],
    )


def with_gradients(function):
    def both(inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            y = tf.sin(function(inputs))
        return [y, *tape.gradient(y, inputs)]

    return both


def assert_all_close(found, expected):
    assert len(found) == len(expected)
    for one, other in zip(found, expected):
        np.testing.assert_allclose(one, other, 1e-9, 1e-11)


@EVERY_OP
def test_values_and_gradients_under_xla(bridge, op):
    function, point = function_and_point(op)
    both = with_gradients(function)
    assert_all_close(tf.function(both, jit_compile=True, autograph=False)(point), both(point))


@EVERY_OP
def test_vectorized_values_and_gradients(op):
    function, point = function_and_point(op)
    both, points = with_gradients(function), [[x * k for x in point] for k in (1, -0.5, 0.3)]
    found = tf.vectorized_map(both, [*map(tf.stack, zip(*points))], warn=False)
    assert_all_close(found, [*map(np.stack, zip(*map(both, points)))])


@EVERY_OP
def test_jacobians(op):
    function, point = function_and_point(op)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(point)
        y = tf.reshape(function(point), [-1])
        parts = [tf.reduce_sum(tf.sin(y[i::3])) for i in range(3)]
        stacked = tf.stack(parts)
    rows = [tape.gradient(part, point) for part in parts]
    assert all(np.any(gradient) for gradient in rows[0])
    assert_all_close(tape.jacobian(stacked, point), [*map(np.stack, zip(*rows))])


@pytest.mark.parametrize("op", ["roi_pool", "roi_align"])
def test_a_jacobian_under_xla(bridge, op):
    def jacobian(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = getattr(tfops.ops, op)(x, ROIS, 1)
        return tape.jacobian(y, x)

    x = tf.constant(normal(2, 6, 6, 2, dtype=np.float64))
    assert_all_close([tf.function(jacobian, jit_compile=True, autograph=False)(x)], [jacobian(x)])


@pytest.mark.parametrize("op", ["roi_pool", "roi_align"])
def test_a_gradient_taken_outside_the_compiled_function(bridge, op):
    def function(x):
        return getattr(tfops.ops, op)(x[0], ROIS, 2)

    spec = [[tf.TensorSpec([None, None, None, 3], tf.float64)]]
    point = [tf.constant(normal(2, 6, 6, 3, dtype=np.float64))]
    compiled = tf.function(function, spec, jit_compile=True, autograph=False)
    assert_all_close(with_gradients(compiled)(point), with_gradients(function)(point))


def test_boxes_by_image_and_a_bad_box(bridge):
    align = tf.function(lambda x, boxes: tfops.ops.roi_align(x, boxes, 2), jit_compile=True)
    x, boxes = normal(2, 6, 6, 3), np.float32(ROIS[:, None, 1:])
    np.testing.assert_array_equal(align(x, boxes), tfops.ops.roi_align(x, boxes, 2))
    with pytest.raises(tf.errors.OpError, match=r"rois.*7"):
        align(x, np.float32([[7, 0, 0, 1, 1]]))


def ragged(*by_image):
    return tf.ragged.constant(by_image, tf.float32)


@pytest.mark.parametrize(
    ("good", "bad", "words"),
    [
        ([ROIS[:, None, 1:]], [ROIS[:1, None, 1:]], "boxes for 1 images, but the features have 2"),
        ([list(ROIS[:, None, 1:])], [[ROIS[:, 1:]]], "boxes for 1 images, but the features have 2"),
        ([ragged([], [[0, 0, 1, 1]])], [ragged([[0, 0, 1, 1]])], "boxes for 1 images"),
        (
            [ragged([[0, 0, 1, 1]], [[0, 0, 1, 1]])],
            [ragged([[0, 0, 1]], [[0, 0, 1, 1, 1]])],
            "must have 4 corners",
        ),
        ([ROIS, np.ones(2)], [ROIS, -np.ones(2)], "image_size must be positive"),
    ],
    ids=["dense", "list", "ragged", "corners", "image_size"],
)
def test_the_checks_on_boxes_hold_under_xla(bridge, good, bad, words):
    def align(x, rois, image_size=None):
        return tfops.ops.roi_align(x, rois, 2, box_format="rel_xyxy", image_size=image_size)

    def of_any_size(value):
        if isinstance(value, tf.RaggedTensor):
            return tf.RaggedTensorSpec([None] * 3, value.dtype)
        return tf.TensorSpec([None] * value.ndim, value.dtype)

    def compiled(*inputs):
        specs = tf.nest.map_structure(of_any_size, inputs)
        return tf.function(lambda *x: align(*x), specs, autograph=False, jit_compile=True)(*inputs)

    x = normal(2, 6, 6, 3)
    results = [tf.nest.flatten(f(x, *good), expand_composites=True) for f in (compiled, align)]
    assert_all_close(*results)
    with pytest.raises(tf.errors.OpError, match=words):
        compiled(x, *bad)


@pytest.mark.parametrize("op", ["multilevel_roi_align", "ps_roi_align"])
def test_second_order_under_xla(bridge, op):
    function, point = function_and_point(op)
    both = with_gradients(lambda x: with_gradients(function)(x)[-1])
    assert_all_close(tf.function(both, jit_compile=True, autograph=False)(point), both(point))


@pytest.mark.slow
def test_keras_fits_under_xla(bridge):
    pytest.importorskip("keras", "3")
    code = """
        import warnings, keras, numpy as np, tf_custom_ops as tfops
        warnings.filterwarnings("error", message=".*jit_compile")
        rng = np.random.default_rng(0)
        x = rng.random((8, 6, 6, 3), np.float32)
        boxes = np.tile(np.float32([0.5, 1, 4, 5]), (8, 2, 1))

        def weights(jit_compile):
            keras.utils.set_random_seed(0)
            images, rois = keras.Input((6, 6, 3)), keras.Input((2, 4))
            offset = keras.layers.Conv2D(18, 1)(images)
            maps = tfops.layers.DeformConv2D(4, 3, padding="same")(images, offset)
            pooled = tfops.layers.RoiAlign(2)(maps, rois) + tfops.layers.RoiPool(2)(maps, rois)
            model = keras.Model([images, rois], pooled)
            model.compile("sgd", "mse", jit_compile=jit_compile)
            before = model.get_weights()
            model.fit([x, boxes], np.ones((8, 2, 2, 2, 4)), 4, 2, verbose=0, shuffle=False)
            assert model.jit_compile == jit_compile
            return np.concatenate([(a - b).ravel() for a, b in zip(model.get_weights(), before)])

        compiled = weights(True)
        assert abs(compiled).max() > 1e-3
        np.testing.assert_allclose(compiled, weights(False), atol=1e-6)
    """
    run_forked(code)
