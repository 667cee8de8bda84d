"""RoIAlign of rotated boxes: its values, its gradients and its checks."""

import math

import numpy as np
import pytest
import tensorflow as tf
from checking import normal
from rotated_cases import pooled_by_definition, random_rois, with_gradients

import tf_custom_ops as tfops

pool = tfops.ops.roi_align_rotated
FEATURES = normal(2, 9, 11, 3, dtype=np.float64)
ROIS = random_rois(0, 30, FEATURES.shape, np.float64)
every_rule = pytest.mark.parametrize(
    ("ratio", "aligned"), [(-1, True), (0, False), (1, True), (2, False), (23, True)]
)


@every_rule
def test_values_and_their_transpose(ratio, aligned):
    features = normal(2, 41, 37, 3, dtype=np.float64)
    rois = random_rois(1, 24, features.shape, np.float64) * [1, 2, 2, 2, 2, 1]
    rois[:3, 3:5] *= [[-1, 1], [-1, -1], [0, 1]]
    rois[3:7, 5] = [0, math.pi / 2, math.pi, 1e6]
    rois[7] = [1, 40, 30, 500, 300, 0.3]
    settings = ((2, 3), 0.5, ratio, aligned)
    pooled, to_features, _ = with_gradients(lambda x, r: pool(x, r, *settings), features, rois)
    np.testing.assert_allclose(pooled, pooled_by_definition(features, rois, *settings), atol=1e-12)
    other = normal(*features.shape, dtype=np.float64, seed=1)
    assert np.vdot(to_features, other) == pytest.approx(
        np.vdot(pool(other, rois, *settings), pooled)
    )


@pytest.mark.parametrize("angle", [0, 1, math.pi])
@pytest.mark.parametrize("sides", [(0.2, 0.2), (-4, 4), (3, 0)])
def test_a_short_side_is_widened_about_the_centre(sides, angle):
    positions = np.stack(np.meshgrid(np.arange(20.0), np.arange(20.0)), -1)[None]
    pooled = pool(positions, [[0, 10, 9, *sides, angle]], 1, aligned=False)
    np.testing.assert_allclose(pooled[0, 0, 0], [10, 9], atol=1e-12)


@every_rule
def test_at_angle_zero_it_is_roi_align(ratio, aligned):
    def upright(features, rois):
        centres, halves = rois[:, 1:3], rois[:, 3:5] / 2
        corners = tf.concat([rois[:, :1], centres - halves, centres + halves], 1)
        return tfops.ops.roi_align(features, corners, (2, 3), 0.7, ratio, aligned)

    rois = ROIS * [1, 1, 1, 1, 1, 0]
    rois[:3, 3] *= -1
    if not aligned:  # roi_align widens a side from its corner.
        rois[:, 3:5] = np.abs(rois[:, 3:5]) + 1.5
    actual = with_gradients(lambda x, r: pool(x, r, (2, 3), 0.7, ratio, aligned), FEATURES, rois)
    actual[2] *= [1, 1, 1, 1, 1, 0]
    for ours, theirs in zip(actual, with_gradients(upright, FEATURES, rois)):
        np.testing.assert_allclose(ours, theirs, atol=1e-11)


def test_a_quarter_turn_reads_along_y():
    features = FEATURES[:1, :4, :4]
    pooled = pool(features, [[0, 2, 2, 4, 4, math.pi / 2]], 4)
    np.testing.assert_allclose(pooled, np.rot90(features, 1, (1, 2)), atol=1e-12)


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
def test_16_bit_results_are_rounded_once(dtype):
    features = tf.cast(normal(2, 30, 30, 21), dtype)
    rois = tf.constant(random_rois(0, 20, features.shape))
    grad, results = tf.cast(normal(20, 1, 2, 21), dtype), []
    for x in (features, tf.cast(features, tf.float32)):
        with tf.GradientTape() as tape:
            tape.watch([x, rois])
            pooled = pool(x, rois, (1, 2))
        results.append([pooled, *tape.gradient(pooled, [x, rois], tf.cast(grad, x.dtype))])
    assert [part.dtype for part in results[0]] == [dtype, dtype, tf.float32]
    for short, wide in zip(*results):
        assert short.numpy().tobytes() == tf.cast(wide, short.dtype).numpy().tobytes()


@pytest.mark.parametrize("aligned", [True, False])
def test_derivatives_of_three_orders_match_differences(aligned):
    rois = np.float64([[1, 5.2, 4.1, 9.3, 3.4, 0.7], [0, 0.4, 8.3, 0.6, 5.1, -2.1]])
    directions = normal(*FEATURES.shape, dtype=np.float64), normal(2, 6, dtype=np.float64)
    weights = normal(2, 2, 2, 3, dtype=np.float64, seed=2)

    def derivative(order, step):
        inputs = [tf.constant(FEATURES + step * directions[0])]
        inputs.append(tf.constant(rois + step * directions[1] * [0, 1, 1, 1, 1, 1]))

        def at(order):
            if order == 0:
                return tf.reduce_sum(weights * tf.sin(pool(*inputs, 2, 0.9, 2, aligned)))
            with tf.GradientTape() as tape:
                tape.watch(inputs)
                lower = at(order - 1)
            return sum(
                tf.reduce_sum(g * d) for g, d in zip(tape.gradient(lower, inputs), directions)
            )

        return at(order).numpy()

    for order in (1, 2, 3):
        measured = (derivative(order - 1, 1e-6) - derivative(order - 1, -1e-6)) / 2e-6
        assert derivative(order, 0) == pytest.approx(measured, rel=1e-6)


def test_forward_mode_and_vectorization():
    features, rois = tf.constant(FEATURES), tf.constant(ROIS[:3])
    with tf.GradientTape() as tape:
        tape.watch(rois)
        pooled = pool(features, rois, 1)
    with tf.autodiff.ForwardAccumulator([features, rois], [features, rois]) as forward:
        result = pool(features, rois, 1)
    expected = pooled + np.tensordot(tape.jacobian(pooled, rois), rois, 2)
    np.testing.assert_allclose(forward.jvp(result), expected, atol=1e-12)
    mapped = tf.vectorized_map(lambda x: pool(x, rois, 1), tf.stack([features, 2 * features]))
    np.testing.assert_array_equal(mapped, [pooled, 2 * pooled])


@pytest.mark.parametrize("shape", [(20, 30), (1, 100_000), (100_000, 1)])
@pytest.mark.parametrize("angle", [0, 0.7, math.pi / 2])
def test_a_huge_box_costs_only_its_part_on_the_map(shape, angle):
    """All its 2^60 samples would never finish. About one falls on each pixel of the map's reach."""
    rois = np.float64([[0, 3.25, 2.25, 2**30, 2**30, angle]])
    pooled, *gradients = with_gradients(lambda x, r: pool(x, r, 3), np.ones((1, *shape, 1)), rois)
    area = (shape[0] + 1) * (shape[1] + 1)
    assert pooled[0, 1, 1, 0].numpy() * (2**30 / 3) ** 2 == pytest.approx(area, rel=0.02)
    assert np.count_nonzero(pooled) == 1
    assert all(np.isfinite(part).all() for part in gradients)


def test_a_nan_reaches_only_the_bins_that_weigh_it():
    features = np.ones((1, 4, 4, 1), np.float32)
    features[0, 1, 2] = np.nan
    np.testing.assert_array_equal(pool(features, [[0, 2, 2, 4, 4, 0]], 4), features)


def test_a_large_result_is_written_past_the_caches():
    features = normal(1, 6, 6, 256)
    rois = random_rois(0, 350, features.shape)
    parts = [pool(features, part, 7) for part in np.split(rois, 2)]
    np.testing.assert_array_equal(pool(features, rois, 7), np.concatenate(parts))


def test_every_form_of_boxes():
    boxes = ROIS[:6, 1:].reshape(2, 3, 5)
    expected = pool(FEATURES, np.c_[[0, 0, 0, 1, 1, 1], ROIS[:6, 1:]], 2).numpy()
    np.testing.assert_array_equal(pool(FEATURES, boxes, 2), expected.reshape(2, 3, 2, 2, 3))
    np.testing.assert_array_equal(pool(FEATURES, [[], boxes[1]], 2), expected[3:])
    for rank in (1, 2):
        ragged = tf.ragged.constant([boxes[0].tolist(), boxes[1, :1].tolist()], tf.float64, rank)
        np.testing.assert_array_equal(pool(FEATURES, ragged, 2).values, expected[:4])
    specs = [tf.TensorSpec(shape, tf.float64) for shape in ([None, None, None, 3], [None] * 3)]
    traced = tf.function(lambda x, r: pool(x, r, 2)).get_concrete_function(*specs)
    assert traced.output_shapes.as_list() == [None, None, 2, 2, 3]
    np.testing.assert_array_equal(traced(FEATURES, boxes), expected.reshape(2, 3, 2, 2, 3))


@pytest.mark.parametrize(
    ("shape", "count"), [((2, 4, 4, 3), 0), ((0, 4, 4, 3), 0), ((2, 0, 4, 3), 3), ((2, 4, 4, 0), 3)]
)
def test_empty_tensors(shape, count):
    results = with_gradients(lambda x, r: pool(x, r, 2), np.ones(shape), ROIS[:count])
    assert [part.shape for part in results] == [(count, 2, 2, shape[3]), shape, (count, 6)]
    assert not any(map(np.any, results))


@pytest.mark.parametrize(
    ("rois", "words"),
    [
        ([[2, 1, 1, 1, 1, 0]], "image index 2"),
        ([[0.5, 1, 1, 1, 1, 0]], "image index 0.5"),
        ([[0, np.nan, 1, 1, 1, 0]], "x = nan, which is not finite"),
        ([[0, 1, 1, 1, 1e10, 0]], "height = .* beyond the limit"),
        ([[0, 1, 1, 1, 1, np.inf]], "angle = inf"),
        ([[1, 1, 1, 1, 0]], r"must be \[boxes, 6\]"),
        (np.ones((2, 3, 4)), r"\(None, None, 5\)"),
        (np.ones((3, 3, 5)), "boxes for 3 images"),
        (tf.ragged.constant([[[1.0] * 4], []]), "must have 5 numbers"),
    ],
)
def test_bad_boxes(rois, words):
    with pytest.raises(tf.errors.InvalidArgumentError, match=words):
        pool(FEATURES, rois, 2)


def test_a_ratio_that_could_take_hours_is_refused():
    with pytest.raises(tf.errors.InvalidArgumentError, match="sampling_ratio is 33, but"):
        pool(FEATURES, ROIS, 512, sampling_ratio=33)


@pytest.mark.exhaustive
def test_offsets_beyond_32_bits():
    side = 4100
    corner = tf.ones([1, 4, 4, 128], tf.float16)
    features = tf.pad(corner, [[0, 0], [side - 4, 0], [side - 4, 0], [0, 0]])
    rois = [[0, side - 2, side - 2, 1, 1, 0.5]]
    with tf.GradientTape() as tape:
        tape.watch(features)
        pooled = pool(features, rois, 1)
    np.testing.assert_array_equal(pooled, corner[:, :1, :1])
    np.testing.assert_array_equal(
        tape.gradient(pooled, features)[0, -3:-1, -3:-1], corner[0, :2, :2] / 4
    )
