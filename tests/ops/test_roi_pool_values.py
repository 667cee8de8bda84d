"""Values and gradients, bit for bit. test_machines.py repeats these cases in other settings."""

import numpy as np
import pytest
import roi_pool_cases as cases
import roi_reference as reference
from roi_pool_cases import BFLOAT16, DTYPES, pool_and_gradient
from roi_reference import assert_same_bits

import tf_custom_ops as tfops


def check_against_reference(features, rois, size, scale, upstream):
    expected, argmax = reference.roi_pool(features, rois, size, scale)
    expected_gradient = reference.roi_pool_gradient(features.shape, rois, argmax, upstream)
    for actual, wanted in zip(
        cases.answers(features, rois, size, scale, upstream),
        [expected, expected, expected_gradient, np.int32(argmax), expected_gradient],
    ):
        assert_same_bits(actual, wanted)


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
    for case in cases.random_cases(dtype):
        check_against_reference(*case)


@pytest.mark.parametrize("dtype", DTYPES)
def test_special_values(dtype):
    for case in cases.special_cases(dtype):
        check_against_reference(*case)


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
@pytest.mark.parametrize("channels", [1, 64])
def test_every_half_value_survives_and_sums_round_once(dtype, channels):
    values, rois, size, scale, upstream = cases.every_half_value(dtype, channels)
    assert_same_bits(tfops.ops.roi_pool(values, rois[: len(values)], size), values)
    expected = reference.roi_pool_gradient(
        values.shape, rois, np.zeros(upstream.shape, int), upstream
    )
    assert_same_bits(pool_and_gradient(values, rois, size, scale, upstream)[1], expected)


@pytest.mark.parametrize(("shape", "boxes", "dtype"), cases.LARGE)
def test_inputs_large_enough_for_many_threads(shape, boxes, dtype):
    check_against_reference(*cases.large_case(shape, boxes, dtype))


@pytest.mark.parametrize("index_type", [np.int32, np.uint16])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exactly_the_argmax_values_outside_their_bin_are_refused(index_type, dtype):
    for case, place, pixel, errors in cases.altered_argmax_cases(dtype, index_type):
        features, rois, size, scale, _ = case
        height, width = features.shape[1:3]
        # A pixel is in the bin if it wins when it is the only large one.
        marker = (np.arange(height * width) == pixel).astype(dtype).reshape(1, height, width, 1)
        box = [[0, *rois[place[0], 1:]]]
        if pixel == -1 or reference.roi_pool(marker, box, size, scale)[0][0][place[1:3]][0]:
            assert errors == [None, None]
        else:
            words = f"argmax{list(place)} is {pixel.astype(index_type)},"
            assert [words in error for error in errors] == [True, True]
