"""The overlap of rotated boxes: its values, its gradients and its checks."""

import math

import numpy as np
import pytest
import shapely
import tensorflow as tf
from rotated_cases import corners_about, exact_iou, hard_pairs, random_boxes

import tf_custom_ops as tfops

iou = tfops.ops.box_iou_rotated
BOX = [1.0, 2.0, 4.0, 2.0, 0.0]


def matched(a, b):
    return iou(a, b, matched=True)


def gradients(function, *inputs, weights=None):
    inputs = [tf.constant(np.asarray(value)) for value in inputs]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        result = function(*inputs)
    return [part.numpy() for part in tape.gradient(result, inputs, weights)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [12, pytest.param(1000, marks=pytest.mark.exhaustive)])
def test_hard_pairs_have_the_exact_overlap(dtype, count):
    for kind, (a, b) in hard_pairs(count, dtype, count).items():
        expected = [exact_iou(*pair) for pair in zip(a, b)]
        for actual in (matched(a, b).numpy(), matched(b, a).numpy(), np.diag(iou(a, b))):
            assert actual.dtype == dtype
            assert ((actual >= 0) & (actual <= 1)).all(), kind
            np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-7, err_msg=kind)
        assert (matched(a, a).numpy() == 1).all(), kind
        assert (matched(b, b).numpy() == 1).all(), kind
        assert all(np.isfinite(part).all() for part in gradients(matched, a, b)), kind


def test_all_pairs_agree_with_shapely():
    """The rows are longer than one unit of work, and most pairs lie apart."""
    a, b = random_boxes(0, 2, 5, spread=40), random_boxes(1, 2, 1031, spread=40)
    first, second = (
        shapely.polygons(np.float64([[corners_about(box, (0, 0)) for box in row] for row in boxes]))
        for boxes in (a, b)
    )
    first, second = first[:, :, None], second[:, None]
    shared = shapely.area(shapely.intersection(first, second))
    actual = iou(a, b).numpy()
    expected = shared / (shapely.area(first) + shapely.area(second) - shared)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-7)
    np.testing.assert_array_equal(actual == 0, shared == 0)
    np.testing.assert_array_equal(actual, matched(*np.broadcast_arrays(a[:, :, None], b[:, None])))


def test_a_positive_angle_turns_x_towards_y():
    spot = [[3, 3, 1, 1, 0]]
    turned = iou([[0, 0, 12, 2, math.pi / 4], [0, 0, 12, 2, -math.pi / 4]], spot)
    np.testing.assert_allclose(turned, [[1 / 24], [0]], atol=1e-7)


def test_subnormal_and_largest_sides():
    for dtype in (np.float32, np.float64):
        for side in (np.finfo(dtype).smallest_subnormal * 64, np.finfo(dtype).max):
            a, b = np.array([[0, 0, side, side, 1], [0, 0, side / 2, side, 1]], dtype)
            assert matched(a, b).numpy() == pytest.approx(0.5, rel=1e-12)


def test_sides_of_zero_and_below():
    flat = [[1, 2, 0, 2, 0], [1, 2, 4, 0, 1], [0, 0, 0, 0, 0]]
    np.testing.assert_array_equal(iou(flat, [*flat, BOX]), np.zeros((3, 4)))
    assert not np.any(gradients(matched, np.float32(flat), np.float32([BOX] * 3)))
    a, b = random_boxes(0, 9, spread=3), random_boxes(1, 9, spread=3)
    for signs in np.float32([[1, 1, -1, 1, 1], [1, 1, -1, -1, 1]]):
        np.testing.assert_array_equal(iou(a * signs, b), iou(a, b))
        np.testing.assert_array_equal(
            gradients(iou, a * signs, b)[0], gradients(iou, a, b)[0] * signs
        )


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_number_that_is_not_finite_spoils_only_its_own_pairs(value):
    a, b = random_boxes(0, 7), random_boxes(1, 11)
    clean = iou(a, b).numpy()
    clean_gradients = gradients(iou, a[5:], b)
    a[range(5), range(5)], clean[:5] = value, np.nan
    np.testing.assert_array_equal(iou(a, b), clean)
    np.testing.assert_array_equal(np.isnan(iou(b, a)), np.isnan(clean.T))
    assert np.isnan(gradients(iou, a, b)[0][:5]).all()
    masked = gradients(lambda a, b: iou(a, b)[5:], a, b)
    np.testing.assert_array_equal(masked[0], np.r_[np.zeros((5, 5)), clean_gradients[0]])
    np.testing.assert_array_equal(masked[1], clean_gradients[1])


def test_gradients_of_three_orders_match_differences():
    a, b = (random_boxes(seed, 2, 3 + seed, spread=4, dtype=np.float64) for seed in (0, 1))

    def slopes_of(function):
        def slopes(a, b):
            with tf.GradientTape() as tape:
                tape.watch([a, b])
                result = tf.sin(function(a, b))
            return tf.concat(tape.gradient(result, [a, b]), 1)

        return slopes

    for function in (iou, slopes_of(iou), slopes_of(slopes_of(iou))):
        exact, measured = tf.test.compute_gradient(function, [a[:1], b[:1]], delta=1e-6)
        for ours, theirs in zip(exact, measured):
            np.testing.assert_allclose(ours, theirs, atol=1e-6)
    np.testing.assert_array_equal(gradients(iou, a, b)[1][1], gradients(iou, a[1], b[1])[1])


@pytest.mark.parametrize(
    "other",
    [BOX, [2, 2, 4, 2, 0], [1, 2, 2, 2, 0], [2, 2.5, 2, 1, 0], [2, 3, 4, 2, 0], [9, 9, 1, 1, 1]],
    ids=["identical", "collinear", "same height", "same corner", "parallel", "apart"],
)
def test_the_gradient_at_a_kink_is_the_mean_of_both_sides(other):
    exact, measured = tf.test.compute_gradient(matched, [*np.float64([BOX, other])], delta=1e-7)
    np.testing.assert_allclose(exact, measured, atol=1e-6)


def test_identical_and_touching_boxes_have_no_gradient():
    boxes = random_boxes(0, 50)
    np.testing.assert_allclose(gradients(matched, boxes, boxes), 0, atol=1e-15)
    assert not np.any(gradients(matched, BOX, [5.0, 2.5, 4, 2, 0]))


def test_nearly_parallel_edges_have_bounded_gradients():
    for kind in ("nearly identical", "relabelled", "half turn", "nearly collinear", "touching"):
        assert np.abs(gradients(matched, *hard_pairs(0, np.float64, 300)[kind])).max() < 10, kind


def test_descent_fits_boxes():
    targets = random_boxes(0, 32)
    start = targets + np.float32([0.4, -0.4, 1, 0.5, 0.4])
    start[:8, 4] = targets[:8, 4]

    @tf.function
    def fit(boxes):
        for step in tf.range(400.0):
            with tf.GradientTape() as tape:
                tape.watch(boxes)
                loss = 1 - matched(boxes, targets)
            boxes -= 0.985**step * tape.gradient(loss, boxes) * [1, 1, 2, 2, 0.05]
        return boxes

    assert matched(start, targets).numpy().mean() < 0.6
    assert matched(fit(start), targets).numpy().min() > 0.98


@pytest.mark.parametrize("function", [iou, matched])
def test_every_mode_has_the_same_jacobian(function):
    a, b = (tf.constant(random_boxes(seed, 2, 3, spread=3)) for seed in (0, 1))

    def jacobian(a, b):
        with tf.GradientTape() as tape:
            tape.watch(a)
            result = function(a, b)
        return tape.jacobian(result, a)

    expected = jacobian(a, b).numpy()
    np.testing.assert_array_equal(tf.vectorized_map(lambda x: function(*x), (a, b)), function(a, b))
    with tf.autodiff.ForwardAccumulator(a, b) as forward:
        result = function(a, b)
    np.testing.assert_allclose(forward.jvp(result), np.tensordot(expected, b, 3), atol=1e-5)
    unknown = tf.function(function, input_signature=[tf.TensorSpec(None)] * 2)
    np.testing.assert_array_equal(gradients(unknown, a, b), gradients(function, a, b))


def test_shapes_and_types():
    assert iou([], [BOX]).shape == (0, 1)
    assert matched(BOX, BOX).shape == ()
    assert matched(np.zeros((0, 3, 5)), np.zeros((0, 3, 5))).shape == (0, 3)
    assert not gradients(iou, [BOX], np.zeros((0, 5)))[0].any()
    assert iou(np.int64([BOX]), [BOX]).dtype == tf.float32
    far = np.float64([[1e9 + 0.5, 0, 1, 1, 0]])
    assert iou(np.float32([[1e9, 0, 1, 1, 0]]), far).numpy() == 1 / 3
    specs = tf.TensorSpec([2, None, 5]), tf.TensorSpec([None, 7, None])
    assert tf.function(iou).get_concrete_function(*specs).output_shapes.as_list() == [2, None, 7]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: iou([BOX[:4]], [BOX]), "last dimension must be 5"),
        (lambda: iou(1.0, [BOX]), "last dimension must be 5"),
        (lambda: iou(BOX, [BOX]), "matched=True"),
        (lambda: iou([[BOX]] * 2, [[BOX]] * 3), "RotatedIou"),
        (lambda: matched([BOX] * 2, [BOX]), "must have one shape"),
    ],
)
def test_bad_shapes(call, words):
    with pytest.raises(tf.errors.InvalidArgumentError, match=words):
        call()
    with pytest.raises(ValueError, match=words):
        tf.function(call, autograph=False)()


def test_bad_types():
    with pytest.raises(TypeError, match="b is float16"):
        iou([BOX], np.float16([BOX]))
    with pytest.raises(TypeError, match="a is ragged"):
        iou(tf.ragged.constant([[BOX], []], ragged_rank=1), [BOX])


@pytest.mark.exhaustive
def test_more_overlaps_than_32_bits_can_count():
    a, b = np.zeros((2, 46_400, 5), np.float32)
    b[:, 0] = 100
    a[-1] = b[-1] = BOX
    result = iou(a, b)
    assert result[-1, -1] == 1
    assert tf.reduce_sum(result) == 1
