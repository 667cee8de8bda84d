"""Values and gradients, bit for bit. test_roi_pool_machines.py reruns this in other settings."""

import ctypes
import os

import numpy as np
import pytest
import roi_reference as reference
import tensorflow as tf
from roi_reference import assert_same_bits, random_case

import tf_custom_ops as tfops
from tf_custom_ops.ops.roi_pool.functions import LIBRARY

BFLOAT16 = tf.bfloat16.as_numpy_dtype
DTYPES = [np.float32, np.float64, np.float16, BFLOAT16]


def pool_and_gradient(features, rois, size, scale, upstream):
    features = tf.constant(features)
    with tf.GradientTape() as tape:
        tape.watch(features)
        pooled = tfops.ops.roi_pool(features, rois, size, scale)
    return pooled, tape.gradient(pooled, features, tf.constant(upstream))


def check_against_reference(features, rois, size, scale, upstream):
    expected, argmax = reference.roi_pool(features, rois, size, scale)
    expected_gradient = reference.roi_pool_gradient(features.shape, rois, argmax, upstream)
    assert_same_bits(tfops.ops.roi_pool(features, rois, size, scale), expected)
    pooled, gradient = pool_and_gradient(features, rois, size, scale, upstream)
    assert_same_bits(pooled, expected)
    assert_same_bits(gradient, expected_gradient)

    # The 32-bit argmax of large maps.
    library = tfops.ops.load()
    scale = rois.dtype.type(scale)
    pooled, wide = library.tf_ops_roi_pool(features, rois, scale, *size)
    np.testing.assert_array_equal(wide, argmax)
    gradient = library.tf_ops_roi_pool_grad(features.shape, rois, wide, upstream, scale, *size)
    assert_same_bits(gradient, expected_gradient)


def test_the_instruction_set_is_the_widest_or_the_forced_one():
    function = ctypes.CDLL(str(LIBRARY.load().path)).tfops_chosen_isa_name
    function.restype = ctypes.c_char_p
    expected = os.environ.get("TFOPS_ISA") or reference.instruction_sets()[-1]
    assert function().decode() == expected


def test_a_reversed_box_is_one_pixel():
    features = np.arange(64, dtype=np.float32).reshape(1, 8, 8, 1)
    upstream = np.ones((1, 1, 1, 1), np.float32)
    pooled, gradient = pool_and_gradient(features, [[0, 5, 5, 2, 2]], 1, 1.0, upstream)
    assert pooled.numpy().item() == 45
    np.testing.assert_array_equal(gradient, features == 45)


def test_corners_round_half_away_from_zero():
    row = np.arange(1, 9, dtype=np.float32).reshape(1, 1, 8, 1)
    pooled = tfops.ops.roi_pool(row, [[0, -0.5, 0, 2.5, 0]], (1, 5))
    assert pooled.numpy().ravel().tolist() == [0, 1, 2, 3, 4]  # Pixels -1 to 3.


def test_the_first_maximum_wins_and_an_empty_bin_is_zero():
    features, rois = -np.ones((1, 2, 2, 1), np.float32), [[0, 0, 0, 3, 1]]
    pooled, gradient = pool_and_gradient(features, rois, (1, 2), 1.0, np.float32([[[[3], [5]]]]))
    assert pooled.numpy().ravel().tolist() == [-1, 0]
    assert gradient.numpy().ravel().tolist() == [3, 0, 0, 0]


def test_float64_boxes_use_the_whole_scale():
    row = np.arange(8.0).reshape(1, 1, 8, 1)
    # 5 * 0.7 is 3.5, but falls short of it with 0.7 cut to 32 bits.
    assert tfops.ops.roi_pool(row, [[0, 0, 0, 5, 0]], 1, 0.7).numpy().item() == 4


@pytest.mark.parametrize("dtype", DTYPES)
def test_random_cases(dtype):
    for seed in range(40):
        check_against_reference(*random_case(seed, dtype))


@pytest.mark.parametrize("dtype", DTYPES)
def test_special_values(dtype):
    tiny = {np.float32: 1e-42, np.float64: 1e-320, np.float16: 1e-7, BFLOAT16: 1e-39}[dtype]
    specials = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, tiny, 2 * tiny, -tiny]).astype(dtype)
    for seed in range(8):
        features, rois, size, scale, upstream = random_case(seed, dtype)
        rng = np.random.default_rng(seed)
        upstream = rng.choice(specials[3:], upstream.shape)
        check_against_reference(rng.choice(specials, features.shape), rois, size, scale, upstream)


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
@pytest.mark.parametrize("channels", [1, 64])
def test_every_half_value_survives_and_sums_round_once(dtype, channels):
    values = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    values = np.where(np.isfinite(values.astype(np.float32)), values, dtype(1))
    values = values.reshape(-1, 1, 1, channels)
    rois = np.zeros((len(values), 5), np.float32)
    rois[:, 0] = np.arange(len(values))
    assert_same_bits(tfops.ops.roi_pool(values, rois, 1), values)

    upstream = np.concatenate([values, np.roll(values, 1), np.roll(values, 3000)])
    rois = np.tile(rois, (3, 1))
    expected = reference.roi_pool_gradient(
        values.shape, rois, np.zeros(upstream.shape, int), upstream
    )
    assert_same_bits(pool_and_gradient(values, rois, 1, 1.0, upstream)[1], expected)


@pytest.mark.parametrize(
    ("shape", "boxes", "dtype"),
    [
        ((1, 38, 50, 512), 180, np.float32),  # Ordered strips and streamed stores.
        ((2, 30, 40, 256), 180, np.float64),
        ((1, 38, 50, 1024), 180, np.float16),
        ((1, 120, 90, 3), 300, np.float32),  # Bands only.
        ((1, 2, 300, 200), 100, BFLOAT16),  # Slices only.
        ((1, 255, 257, 16), 3, np.float32),  # The largest map for the 16-bit argmax.
        ((1, 256, 256, 16), 3, np.float32),
    ],
)
def test_inputs_large_enough_for_many_threads(shape, boxes, dtype):
    rng = np.random.default_rng(0)
    corners = np.sort(rng.uniform(-0.1, 1.1, (boxes, 2, 2)), axis=1) * [shape[2], shape[1]]
    corners[0] = [[shape[2] - 3, shape[1] - 3], [shape[2], shape[1]]]
    rois = np.hstack([rng.integers(shape[0], size=(boxes, 1)), corners.reshape(-1, 4)])
    features = rng.standard_normal(shape, np.float32).astype(dtype)
    upstream = rng.standard_normal((boxes, 7, 7, shape[3]), np.float32).astype(dtype)
    check_against_reference(
        features, rois.astype(reference.wide_type(dtype)), (7, 7), 1.0, upstream
    )


@pytest.mark.parametrize("index_type", [np.int32, np.uint16])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exactly_the_argmax_values_outside_their_bin_are_refused(index_type, dtype):
    library = tfops.ops.load()
    for seed in range(150):
        features, rois, size, scale, upstream = random_case(seed, dtype)
        rng, scale = np.random.default_rng(seed), dtype(scale)
        argmax = library.tf_ops_roi_pool(features, rois, scale, *size).argmax.numpy()
        place = tuple(rng.integers(argmax.shape).tolist())
        height, width = features.shape[1:3]
        near = argmax[place] + rng.choice([-width, -1, 1, width])
        argmax[place] = pixel = rng.choice([near, near, near, -2, height * width, 60000])

        # A pixel is in the bin if it wins when it is the only large one.
        marker = (np.arange(height * width) == pixel).astype(dtype).reshape(1, height, width, 1)
        box = [[0, *rois[place[0], 1:]]]
        valid = pixel == -1 or reference.roi_pool(marker, box, size, scale)[0][0][place[1:3]][0]
        argmax = argmax.astype(index_type)
        for op, inputs in [
            (library.tf_ops_roi_pool_grad, (features.shape, rois, tf.constant(argmax), upstream)),
            (library.tf_ops_roi_pool_grad_grad, (features, rois, tf.constant(argmax))),
        ]:
            if valid:
                op(*inputs, scale, *size)
            else:
                with pytest.raises(tf.errors.InvalidArgumentError) as caught:
                    op(*inputs, scale, *size)
                assert f"argmax{list(place)} is {argmax[place]}," in caught.value.message
