"""FlowNet's correlation."""

import numpy as np
import pytest
import tensorflow as tf
from correlation_cases import maps, reference, with_gradients
from fallback_cases import RUNTIMES, assert_same, traced

import tf_custom_ops as tfops
from tf_custom_ops.ops.common import fallback_for

correlation = tfops.ops.correlation


def test_the_channel_of_the_best_match_is_the_displacement():
    a = np.zeros((1, 5, 6, 1), np.float32)
    b = a.copy()
    a[0, 2, 3], b[0, 1, 5] = 2, 3
    costs = correlation(a, b, 2).numpy().reshape(5, 6, 5, 5)
    assert (costs[2, 3, 2 - 1, 2 + 2], np.count_nonzero(costs)) == (6, 1)


@pytest.mark.parametrize("seed", range(24))
def test_values_and_gradients_follow_the_definition(seed):
    rng = np.random.default_rng(seed)
    shape = (*rng.integers(1, 9, 3), rng.choice([1, 3, 4, 7, 16, 23, 64, 150]))
    settings = [rng.integers(7), rng.choice([1, 1, 3, 5]), *rng.integers(1, 4, 2)]
    dtype, tolerance = [(np.float32, 2e-5), (np.float64, 1e-12)][seed % 2]
    (a, b), (da, db) = maps(seed, *shape, dtype=dtype), maps(seed + 99, *shape, dtype=dtype)
    costs, a_grad, b_grad = (x.numpy() for x in with_gradients(a, b, *settings))
    np.testing.assert_allclose(costs, reference(a, b, *settings), atol=tolerance)
    # The costs are linear in each map, so these differences are exact derivatives.
    for gradient, change, moved in [(a_grad, da, (da, b)), (b_grad, db, (a, db))]:
        expected = (reference(*moved, *settings) * costs).sum()
        np.testing.assert_allclose((gradient * change).sum(), expected, 0, 10 * tolerance)


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16], ids=lambda t: t.name)
def test_16_bits_give_the_float32_result_rounded_once(dtype):
    a, b = tf.cast(maps(0, 2, 5, 6, 20), dtype)
    wide = correlation(tf.cast(a, tf.float32), tf.cast(b, tf.float32), 2, 3)
    assert np.array_equal(correlation(a, b, 2, 3), tf.cast(wide, dtype))


def test_a_displacement_that_leaves_the_map_costs_zero_even_beside_infinity():
    a = np.full((1, 1, 1, 2), np.inf, np.float32)
    assert correlation(a, a, 1).numpy().ravel().tolist() == [0] * 4 + [np.inf] + [0] * 4


@pytest.mark.parametrize("shape", [(0, 3, 3, 2), (1, 0, 3, 2), (1, 3, 0, 2)])
def test_empty_maps(shape):
    results = with_gradients(*maps(0, *shape), 1)
    assert [x.shape for x in results] == [(*shape[:3], 9), shape, shape]


def test_gradients_of_higher_order_and_forward_mode():
    def gradients(a, b):
        return tf.concat(with_gradients(a, b, 2, 1, 1, 2)[1:], 0)

    a, b = tf.constant(maps(0, 1, 3, 3, 2, dtype=np.float64))
    analytic, numeric = tf.test.compute_gradient(gradients, [a, b], delta=1e-5)
    np.testing.assert_allclose(analytic, numeric, atol=1e-7)
    with tf.autodiff.ForwardAccumulator(a, b) as accumulator:
        costs = correlation(a, b, 1)
    np.testing.assert_allclose(accumulator.jvp(costs), correlation(b, b, 1), atol=1e-12)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ((-1,), "max_displacement is -1, but must be from 0 to 1024"),
        ((10**30,), "max_displacement is 10*, but must be from 0 to 1024"),
        ((1, 2), "kernel_size is 2, but must be odd"),
        ((1, 1, 0), "stride is 0"),
        ((1, 1, 1, 0), "displacement_stride is 0"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        correlation(*maps(0, 1, 2, 2, 1), *settings)


def test_bad_maps():
    a = tf.zeros([1, 2, 3, 4])
    with pytest.raises(tf.errors.InvalidArgumentError, match="width"):
        correlation(a, a[:, :, :2], 1)
    with pytest.raises(tf.errors.InvalidArgumentError, match="at least one channel"):
        correlation(a[..., :0], a[..., :0], 1)
    with pytest.raises(TypeError, match="b is float64, but a is float32"):
        correlation(a, tf.cast(a, tf.float64), 1)


@pytest.mark.parametrize("convert", RUNTIMES.values())
def test_the_fallback_as_shapes_change(convert, tmp_path):
    def fallback(inputs):
        return {"costs": fallback_for("TfOps>Correlation")(**inputs, radius=2, spacing=2)}

    specs = {name: tf.TensorSpec([None, None, None, 3], name=name) for name in "ab"}
    run = convert(traced(fallback, specs), tmp_path)
    for shape in [(2, 7, 6, 3), (1, 1, 9, 3), (0, 2, 2, 3)]:
        a, b = maps(0, *shape)
        a[:, 0, 1], b[:, -1, -1] = np.inf, np.nan
        assert_same(run({"a": a, "b": b}), {"costs": correlation(a, b, 4, 1, 1, 2).numpy()})
    with pytest.raises(Exception, match=r"(?i)same.shape|gather"):
        run(dict(zip("ab", [maps(0, 1, 2, 3, 3)[0], maps(0, 1, 3, 2, 3)[0]])))
