"""grid_sample, flow_warp and affine_grid: their values, their gradients and their checks."""

import numpy as np
import psutil
import pytest
import tensorflow as tf
from checking import normal
from numpy.testing import assert_allclose, assert_array_equal
from warping_cases import (
    AFFINE_SIZES,
    ANSWERS,
    PADDINGS,
    SETTINGS,
    label,
    random_call,
    stored_call,
    stored_theta,
    with_gradients,
)

from tf_custom_ops.ops import affine_grid, flow_warp, grid_sample

MODES = ("bilinear", "nearest", "bicubic")
every_setting = pytest.mark.parametrize("settings", SETTINGS, ids=lambda each: label(*each))


@every_setting
def test_values_and_gradients_are_pytorchs(settings):
    with np.load(ANSWERS) as answers:
        expected = answers[label(*settings)]
    for dtype, tolerance in [(np.float64, 1e-12), (np.float32, 5e-5)]:
        parts = with_gradients(grid_sample, *map(dtype, stored_call(settings[0])), *settings[1:])
        assert_allclose(np.concatenate([*map(np.ravel, parts)]), expected, atol=tolerance)


@pytest.mark.parametrize("size", AFFINE_SIZES)
@pytest.mark.parametrize("aligned", [False, True])
def test_the_affine_grid_is_pytorchs(size, aligned):
    theta = stored_theta(size)
    with np.load(ANSWERS) as answers:
        assert_allclose(affine_grid(theta, size, aligned), answers[label(*size, aligned)], 0, 1e-14)
    assert_allclose(
        *tf.test.compute_gradient(lambda t: affine_grid(t, size, aligned), [theta]), atol=1e-10
    )


@pytest.mark.parametrize("aligned", [False, True])
def test_the_identity_map_returns_the_image(aligned):
    for shape in [(1, 5, 7, 3), (1, 1, 4, 2)]:
        image = normal(*shape)
        grid = affine_grid([[[1, 0, 0], [0, 1, 0]]], tf.shape(image)[1:3], aligned)
        assert_allclose(grid_sample(image, grid, align_corners=aligned), image, atol=1e-5)


@every_setting
def test_every_number_of_channels_and_every_type_agree(settings):
    """float64 with one channel takes the plainest loops, and the other calls take their own."""
    axes, *settings = settings
    rng = np.random.default_rng(SETTINGS.index((axes, *settings)))
    for channels in (1, 2, 3, 4, 5, 87):
        input, grid, upstream = random_call(channels, rng.choice([1, 2, 7], axes), 570, channels)
        grid = np.round(grid * 1024) / 1024  # Both types then find the same positions.
        upstream = np.round(upstream * 16) / 16
        stacked = (np.concatenate(np.split(x, channels, -1)) for x in (input, upstream))
        plain = with_gradients(
            grid_sample, next(stacked), np.concatenate([grid] * channels), next(stacked), *settings
        )
        expected = [np.concatenate(np.split(part, channels), -1) for part in plain[:2]]
        expected.append(sum(np.split(plain[2], channels)))
        found = with_gradients(
            grid_sample, np.float32(input), np.float32(grid), upstream, *settings
        )
        for actual, wanted in zip(found, expected):
            assert_allclose(actual, wanted, atol=1e-5 * max(abs(wanted).max(), 1))

        short = tf.cast(input, [tf.float16, tf.bfloat16][channels % 2])
        results = (
            with_gradients(grid_sample, x, np.float32(grid), upstream, *settings)
            for x in (short, tf.cast(short, tf.float32))
        )
        for narrow, wide in zip(*results):
            assert_array_equal(narrow, tf.cast(wide, narrow.dtype))


@pytest.mark.parametrize("channels", [1, 3, 20])
def test_one_image_is_shared_among_threads_without_losing_a_sum(channels):
    input, grid, upstream = (x[:1] for x in random_call(0, (61, 53), 80_000, channels))
    grid = np.sort(grid, -2)
    results = [
        with_gradients(grid_sample, t(input), t(grid), upstream) for t in (np.float32, np.float64)
    ]
    other = normal(*input.shape, dtype=np.float64)
    assert np.vdot(results[1][1], other) == pytest.approx(
        np.vdot(grid_sample(other, grid), upstream)
    )
    assert_allclose(results[0][1], results[1][1], atol=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@every_setting
def test_huge_coordinates_follow_the_padding_rule(settings, dtype):
    axes, _, padding, _ = settings
    image, largest = normal(1, *(3, 5, 4)[-axes:], 3, dtype=dtype), np.finfo(dtype).max
    huge = np.array([2**20 + 1.25, 2**23 + 1, 2**24 + 2, 2**31, 3e9, 1e30, largest, np.inf], dtype)
    huge = np.r_[huge, -huge, np.nan].astype(dtype)
    with np.errstate(invalid="ignore"):
        small = np.fmod(huge, 4) if padding == "reflection" else np.clip(huge, -9, 9)

    def answers(values, axis):
        grid = np.full((*[1] * axes, len(values), axes), 0.3, dtype)
        grid[..., axis] = values
        upstream = np.ones((*grid.shape[:-1], 3))
        return with_gradients(grid_sample, image, grid, upstream, *settings[1:])

    for axis in range(axes):
        found, has_place = answers(huge, axis), ~np.isnan(small)
        assert all(np.isfinite(part).all() for part in found)
        near = answers(small[has_place], axis)
        assert_allclose(found[1], near[1], atol=1e-6)
        for actual, expected in zip(found[::2], near[::2]):
            assert_array_equal(actual.numpy()[..., has_place, :], expected)
            assert not actual.numpy()[..., ~has_place, :].any()


@pytest.mark.parametrize("channels", [1, 3, 17])
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("mode", MODES)
def test_a_whole_flow_copies_values_even_beside_nan(mode, padding, channels):
    image = normal(1, 23, 19, channels)
    image.flat[::7], image.flat[3::11] = np.nan, np.inf
    flow = np.random.default_rng(0).integers(-25, 25, (1, 23, 19, 2))
    kind = {"zeros": "constant", "border": "edge", "reflection": "reflect"}[padding]
    padded = np.pad(image[0], [(25, 25), (25, 25), (0, 0)], kind)
    y, x = np.mgrid[25:48, 25:44]
    expected = padded[y + flow[..., 1], x + flow[..., 0]]
    assert_array_equal(flow_warp(image, flow, mode, padding), expected)
    spread = with_gradients(flow_warp, image, np.float32(0 * flow), image, mode, padding)[1]
    assert_array_equal(spread, image)


@pytest.mark.parametrize("sizes", [(21, 30), (5, 9, 7)])
@pytest.mark.parametrize("padding", PADDINGS)
def test_a_flow_is_a_grid_in_pixels(sizes, padding):
    image, upstream = normal(2, 2, *sizes, 3, dtype=np.float64)
    flow = 4 * normal(2, *sizes, len(sizes), dtype=np.float64)
    origins = np.stack(np.indices(sizes)[::-1], -1)

    def by_grid(image, flow, *settings):
        return grid_sample(
            image, (flow + origins) * 2 / np.subtract(sizes[::-1], 1) - 1, *settings, True
        )

    found, expected = (
        with_gradients(function, image, flow, upstream, "bilinear", padding)
        for function in (flow_warp, by_grid)
    )
    for actual, wanted in zip(found, expected):
        assert_allclose(actual, wanted, atol=1e-11)


@pytest.mark.parametrize("settings", SETTINGS[::2], ids=lambda each: label(*each))
def test_derivatives_of_three_orders_match_differences(settings):
    axes, *settings = settings
    *start, weights = random_call(0, (3, 5, 4)[-axes:], 8, 2)
    directions = random_call(1, (3, 5, 4)[-axes:], 8, 2)[:2]

    def derivative(order, step):
        inputs = [tf.constant(x + step * change) for x, change in zip(start, directions)]

        def at(order):
            if order == 0:
                return tf.reduce_sum(weights * tf.sin(grid_sample(*inputs, *settings)))
            with tf.GradientTape() as tape:
                tape.watch(inputs)
                lower = at(order - 1)
            gradients = tape.gradient(lower, inputs)
            return sum(tf.reduce_sum(g * d) for g, d in zip(gradients, directions))

        return at(order).numpy()

    for order in (1, 2, 3):
        measured = (derivative(order - 1, 1e-6) - derivative(order - 1, -1e-6)) / 2e-6
        assert derivative(order, 0) == pytest.approx(measured, rel=1e-6)


@pytest.mark.parametrize(
    ("input", "grid"),
    [
        ((0, 4, 4, 3), (0, 2, 2, 2)),
        ((2, 0, 4, 3), (2, 2, 2, 2)),
        ((2, 4, 4, 0), (2, 2, 2, 2)),
        ((2, 4, 4, 3), (2, 0, 2, 2)),
    ],
)
def test_empty_tensors(input, grid):
    shape = (*grid[:3], input[3])
    results = with_gradients(grid_sample, np.ones(input), np.zeros(grid), np.ones(shape))
    assert [part.shape for part in results] == [shape, input, grid]
    assert not any(map(np.any, results))


def test_a_float64_grid_is_not_narrowed():
    row = np.arange(2**20, dtype=np.float32).reshape(1, 1, -1, 1) % 2
    x = (2 * (2**20 - 2 + 0.01) + 1) / 2**20 - 1
    assert grid_sample(row, np.array([[[[x, 0]]]])).numpy().item() == pytest.approx(0.01)


IMAGE, GRID = tf.ones([2, 4, 4, 3]), tf.zeros([2, 5, 5, 2])
VOLUME, SPACE = tf.ones([2, 4, 4, 4, 3]), tf.zeros([2, 1, 5, 5, 3])
THETA = tf.ones([1, 2, 3])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: grid_sample(IMAGE, GRID, "linear"), ValueError, "mode must be one of"),
        (lambda: grid_sample(IMAGE, GRID, padding_mode="wrap"), ValueError, "padding_mode"),
        (lambda: grid_sample(IMAGE, tf.cast(GRID, tf.float16)), TypeError, "grid is float16"),
        (lambda: grid_sample(tf.cast(IMAGE, tf.uint8), GRID), TypeError, "not uint8"),
        (lambda: grid_sample(IMAGE, GRID[:1]), None, "images"),
        (lambda: grid_sample(IMAGE[0], GRID), None, "input must be"),
        (lambda: grid_sample(VOLUME, GRID), None, "both have a depth"),
        (lambda: grid_sample(VOLUME, SPACE, "bicubic"), None, "only for images"),
        (lambda: grid_sample(IMAGE[:, :0], GRID, padding_mode="border"), None, "no pixels"),
        (lambda: grid_sample(tf.ones([1, 1, 2**22 + 1, 1]), GRID[:1]), None, r"limit is 2\^22"),
        (lambda: flow_warp(IMAGE, GRID), None, "one vector for each pixel"),
        (lambda: affine_grid(THETA, (1, 3, 4, 4)), None, "size has 4 numbers"),
        (lambda: affine_grid(THETA, (-1, 4)), None, "size"),
        (lambda: affine_grid(THETA, (None, 4)), TypeError, "tf.shape"),
        (lambda: affine_grid(THETA, tf.constant([2**32 + 1, 1])), None, "size must be"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error or tf.errors.InvalidArgumentError, match=words):
        call()


@pytest.mark.skipif(psutil.virtual_memory().available < 14 << 30, reason="needs 14 GiB")
@pytest.mark.exhaustive
def test_offsets_beyond_32_bits():
    side = 4100
    corner = tf.ones([1, 2, 2, 128], tf.float16)
    image = tf.pad(corner, [[0, 0], [side - 2, 0], [side - 2, 0], [0, 0]])
    upstream = corner[:, :1, :1]
    sample, spread, _ = with_gradients(
        grid_sample, image, [[[[1.0, 1]]]], upstream, "bilinear", "border"
    )
    assert_array_equal(sample, upstream)
    assert_array_equal(spread[:, -1:, -1:], upstream)
