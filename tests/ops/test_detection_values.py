"""The values and first gradients of the detection ops."""

import functools
import os

import numpy as np
import pytest
import tensorflow as tf
from detection_cases import ANSWERS, OPS, has_true_gradient, make_case
from roi_reference import assert_same_bits

import tf_custom_ops as tfops

STORED = np.load(os.environ.get("TFOPS_TEST_ANSWERS", ANSWERS))
RAMP = np.arange(48, dtype=np.float32).reshape(1, 6, 8, 1)  # 8 * y + x


def flat(arrays):
    return np.concatenate([array.ravel() for array in arrays])


def assert_close(actual, expected, tolerance):
    assert np.shape(actual) == np.shape(expected)
    atol = tolerance * np.abs(expected).max(initial=1)
    np.testing.assert_allclose(np.float64(actual), expected, rtol=0, atol=atol, equal_nan=False)


@pytest.mark.parametrize("name", [name for name in STORED if " " in name])
def test_values_and_gradients_are_torchvisions(name):
    op, seed = name.split()
    case = make_case(op, int(seed), bool(STORED["wide"]))
    ours = flat(case.answers()[: None if has_true_gradient(case) else 1])
    assert_close(ours, STORED[name][: None if has_true_gradient(case) else ours.size], 2e-7)


@pytest.mark.parametrize("seed", [1, 2, 3, 4, 7, 11])
@pytest.mark.parametrize("op", OPS)
def test_each_dtype_gives_the_wider_ones_answer(op, seed):
    case = make_case(op, seed, wide=True)
    if case.rois is not None:
        case.rois = case.rois + np.array([0, 0.013, 0.017, 0.019, 0.023])  # Off every tie.
    else:
        case.sources["offset"] = (case.sources["offset"] * 16).round() / 16  # Adds up exactly.
    for single, double in zip(case.answers("float32"), case.answers(round_to="float32")):
        assert_close(single, double, 2e-5)
    for dtype in (tf.float16, tf.bfloat16):
        for half, single in zip(case.answers(dtype), case.answers("float32", round_to=dtype)):
            assert_same_bits(half, single.astype(dtype.as_numpy_dtype))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("op", ["roi_align", "ps_roi_pool", "ps_roi_align"])
def test_many_channels_give_what_each_gives_alone(op, seed):
    case = make_case(op, seed, wide=True)
    features = case.sources["level0"].astype(np.float32)
    pooled = case.run([features]).numpy()
    parts = [case.run([part]) for part in np.split(features, pooled.shape[3], axis=3)]
    assert_same_bits(np.concatenate(parts, axis=3), pooled)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("op", OPS)
def test_a_gradient_is_the_transpose_of_a_linear_op(op, seed):
    case = make_case(op, seed, wide=True)
    case.sources.pop("bias", None)
    result, *gradients = case.answers()
    parts = {name: np.vdot(x, g) for (name, x), g in zip(case.sources.items(), gradients)}
    parts.pop("offset", None)
    totals = parts.values() if op == "deform_conv2d" else [sum(parts.values())]
    for total in totals:
        assert total == pytest.approx(np.vdot(result, case.upstream(result.shape)), rel=1e-9)


def test_tensors_larger_than_the_caches_take_another_path_to_the_same_bits():
    rng = np.random.default_rng(0)
    features = rng.random((1, 130, 130, 256), np.float32)
    rois = np.hstack([np.zeros((340, 1)), np.sort(rng.uniform(0, 130, (340, 4)))])
    pooled = tfops.ops.roi_align(features, rois, 7, sampling_ratio=2).numpy()
    assert min(features.nbytes, pooled.nbytes) > 16 << 20
    few = tfops.ops.roi_align(features[..., -3:], rois, 7, sampling_ratio=2)
    assert_same_bits(few, np.ascontiguousarray(pooled[..., -3:]))


@pytest.mark.parametrize(("shape", "size"), [((1, 1201, 1201, 3), 685), ((1, 260, 260, 64), 9)])
def test_large_crops_and_gradients_are_written_past_the_caches(shape, size):
    features, rois = np.ones(shape, np.float32), [[0, 0, 0, *shape[1:3]]] * 3
    align = functools.partial(tfops.ops.roi_align, output_size=size)
    pooled, to_features, _ = values_and_gradients(align, features, rois)
    assert features.nbytes > 16 << 20
    assert np.abs(pooled - 1).max() < 1e-5
    assert np.min(to_features) > 0
    assert np.sum(to_features.numpy(), dtype=float) == pytest.approx(pooled.numpy().size, rel=1e-5)


@pytest.mark.parametrize(
    ("corners", "options", "expected"),
    [
        ([2.5, 1.5, 2.5, 1.5], {}, [0, 0]),
        ([2.5, 1.5, 2.5, 1.5], {"sampling_ratio": 2}, [10, 10]),
        ([5.5, 0.5, 1.5, 2.5], {}, [0, 0]),
        ([5.5, 2.5, 1.5, 0.5], {}, [0, 0]),
        ([5.5, 0.5, 1.5, 2.5], {"sampling_ratio": 2}, [12, 10]),
        ([2, 1, 2, 1], {"aligned": False}, [14.25, 14.75]),
        ([2, 1, -9, -9], {"aligned": False}, [14.25, 14.75]),
    ],
)
def test_boxes_with_no_area_give_what_the_docs_say(corners, options, expected):
    features, rois = tf.constant(RAMP), tf.constant([[0.0, *corners]])
    with tf.GradientTape() as tape:
        tape.watch([features, rois])
        pooled = tfops.ops.roi_align(features, rois, (1, 2), **options)
    assert pooled.numpy().ravel().tolist() == expected
    to_features, to_boxes = tape.gradient(pooled, [features, rois])
    assert np.sum(to_features) == 2 * any(expected)
    assert np.isfinite(to_boxes).all()
    if "aligned" not in options:
        sensitive = tfops.ops.ps_roi_align(RAMP.repeat(2, axis=3), rois, (1, 2), **options)
        assert sensitive.numpy().ravel().tolist() == expected


def test_a_rounded_box_is_at_least_the_pixel_at_its_first_corner():
    pooled = tfops.ops.ps_roi_pool(RAMP, [[0, 2, 1, 2, 1], [0, 3, 2, 0, 0], [0, 7, 5, 9, 9]], 1)
    assert pooled.numpy().ravel().tolist() == [10, 19, 0]


@pytest.mark.parametrize("side", [1e7, 2e9])
@pytest.mark.parametrize("op", ["roi_align", "ps_roi_align"])
def test_a_huge_box_samples_only_the_map(op, side):
    # One by one, these samples would take days.
    features = tf.ones([1, 6, 8, 1], tf.float64)
    rois = tf.constant([[0, -side / 2, -side / 2, side / 2, side / 2]] * 1000, tf.float64)
    with tf.GradientTape() as tape:
        tape.watch([features, rois])
        pooled = getattr(tfops.ops, op)(features, rois, 1)
    # The samples are whole numbers, and those from -1 to the size count.
    np.testing.assert_allclose(pooled[0] * side**2, 8 * 10, rtol=0.25)
    np.testing.assert_allclose(np.sum(tape.gradient(pooled, [features, rois])[0]), np.sum(pooled))
    assert np.isfinite(getattr(tfops.ops, op)(np.float32(features), rois, 1)).all()


def values_and_gradients(op, features, rois):
    inputs = [tf.constant(features), tf.constant(rois, features.dtype)]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        pooled = op(*inputs)
    return [pooled, *tape.gradient(pooled, inputs, pooled)]


@pytest.mark.parametrize("ratio", [9, 32])
def test_crowded_samples_give_the_mean_of_as_many_bins(ratio):
    rng = np.random.default_rng(0)
    features = rng.random((1, 6, 8, 2))
    rois = np.hstack([np.zeros((40, 1)), rng.uniform(-3, 11, (40, 4))])
    # These have samples exactly on the pixels' centres and on the map's outer limits.
    rois[:2, 1:] = np.array([[-2, -2, 14, 14], [14, 14, -2, -2]]) + 0.375

    def one_by_one(x, boxes):
        samples = tfops.ops.roi_align(x, boxes, 2 * ratio, sampling_ratio=1)
        return tf.reduce_mean(tf.reshape(samples, [-1, 2, ratio, 2, ratio, 2]), [2, 4])

    actual = values_and_gradients(
        lambda x, boxes: tfops.ops.roi_align(x, boxes, 2, sampling_ratio=ratio), features, rois
    )
    for ours, expected in zip(actual, values_and_gradients(one_by_one, features, rois)):
        assert_close(ours, expected, 1e-12)


@pytest.mark.parametrize(
    ("channels", "size", "ratio"), [(1, (37, 19), 2), (3, (33, 5), -1), (3, 2, 1), (21, 7, 2)]
)
def test_few_channels_give_what_they_give_among_many(channels, size, ratio):
    rng = np.random.default_rng(0)
    features = rng.random((2, 90, 70, 64), np.float32)
    features[0, 40, 30], features[1, -1, -1] = np.nan, np.inf
    rois = np.hstack([rng.integers(2, size=(12, 1)), rng.uniform(-9, 99, (12, 4))])
    rois[:2] = [[0, 0, 0, 70, 90], [1, 60, 80, 70, 90]]
    align = functools.partial(tfops.ops.roi_align, output_size=size, sampling_ratio=ratio)
    few = values_and_gradients(align, features[..., :channels], rois)
    many = values_and_gradients(align, features, rois)
    np.testing.assert_array_equal(few[0], many[0][..., :channels])
    np.testing.assert_allclose(few[1], many[1][..., :channels], rtol=1e-5)


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
@pytest.mark.parametrize("channels", [3, 161])
def test_16_bit_sums_of_many_boxes_are_rounded_once_and_keep_nan(channels, dtype):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(1, 9, 9, channels)).astype(dtype.as_numpy_dtype)
    features.view(np.uint16)[0, 0, 0, :3] = [0x7FFF, 0xFFFF, 0x7F81]  # Rounding must not carry.
    rois = np.hstack([np.zeros((30, 1)), np.sort(rng.uniform(-1, 10, (30, 4)))])
    results, grad = [], None
    for x in (tf.constant(features), tf.cast(features, tf.float32)):
        with tf.GradientTape() as tape:
            tape.watch(x)
            pooled = tfops.ops.roi_align(x, rois, 12)
        grad = pooled if grad is None else tf.cast(grad, x.dtype)
        results.append([pooled, tape.gradient(pooled, x, grad)])
    for short, wide in zip(*results):
        assert np.isnan(wide).any()
        np.testing.assert_array_equal(np.float32(short), np.float32(tf.cast(wide, dtype)))


def test_the_largest_ratio_costs_only_the_pixels():
    # There are 6e11 samples. Each bin lies between four pixels, so its mean is its middle sample.
    align = functools.partial(tfops.ops.roi_align, output_size=(5 * 128, 7 * 128))
    features, rois = np.float64(RAMP), [[0, 0.5, 0.5, 7.5, 5.5]]
    many, one = (
        values_and_gradients(functools.partial(align, sampling_ratio=ratio), features, rois)
        for ratio in (1024, 1)
    )
    for actual, expected in zip(many, one):
        assert_close(actual, expected, 1e-9)


def test_each_box_goes_to_its_level_and_keeps_its_place():
    maps = [np.full((1, 512 >> k, 512 >> k, 1), k, np.float32) for k in (2, 3, 4, 5)]
    sides = [448, 10, 224, 223.9, 112, 111.9, 500, 0]
    rois = [[0, 4, 4, 4 + side, 4 + side] for side in sides] + [[0, 500, 4, 4, 500]]
    pooled = tfops.ops.multilevel_roi_align(maps, rois, 1, [1 / 4, 1 / 8, 1 / 16, 1 / 32], 1)
    assert pooled.numpy().ravel() == pytest.approx([5, 2, 4, 3, 3, 2, 5, 2, 2])


@pytest.mark.parametrize("padding", ["SAME", "valid"])
@pytest.mark.parametrize(("strides", "dilations"), [(1, 1), ((2, 3), 1), (1, (3, 2))])
def test_with_no_offsets_it_is_tensorflows_convolution(padding, strides, dilations):
    rng = np.random.default_rng(0)
    x, filters = rng.random((2, 12, 11, 3), np.float32), rng.random((2, 3, 3, 5), np.float32)
    expected = tf.nn.conv2d(x, filters, strides, padding.upper(), dilations=dilations).numpy()
    offset = np.zeros((*expected.shape[:3], 12))
    actual = tfops.ops.deform_conv2d(x, offset, filters, None, strides, padding, dilations)
    assert_close(actual, expected, 1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
@pytest.mark.parametrize("wild", [np.nan, np.inf, -np.inf, 3e38, -1e19, 2.0**31, 2.0**63, -6e4])
def test_a_wild_offset_samples_zero(wild, dtype):
    case = make_case("deform_conv2d", 1)
    case.sources["offset"].reshape(-1)[::3] = 1000
    expected = case.answers(dtype)
    case.sources["offset"].reshape(-1)[::3] = wild
    for actual, same in zip(case.answers(dtype), expected):
        assert_same_bits(actual, same)
