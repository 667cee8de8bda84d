"""Random numbers in a TFOPS_OP."""

import numpy as np
import pytest
import tensorflow as tf


@pytest.fixture(autouse=True)
def no_global_seed():
    yield
    tf.random.set_seed(None)


def philox(key, counter, count):
    return tf.raw_ops.StatelessRandomUniformFullIntV2(
        shape=[count], key=np.uint64([key]), counter=np.uint64(counter), alg=1, dtype=tf.uint32
    ).numpy()


def test_each_unit_has_a_stream_of_tensorflows_own_philox(varied):
    key, first = philox(0, [11, 12], 4).view(np.uint64)
    expected = [philox(key, [0, first + np.uint64(unit)], 8) for unit in range(40)]
    np.testing.assert_array_equal(varied.draws(40, seed=[11, 12]).bits, expected)


def test_the_distributions(varied):
    _, uniform, normal, below = map(np.asarray, varied.draws(200_000, seed=[1, 2]))
    assert uniform.min() >= 0 and uniform.max() < 1
    np.testing.assert_allclose(np.quantile(uniform, [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.005)
    np.testing.assert_allclose(np.quantile(normal, [0.023, 0.5, 0.841]), [-2, 0, 1], atol=0.03)
    np.testing.assert_allclose(np.bincount(below) / 200_000, [1 / 6] * 6, atol=0.004)
    assert abs(np.corrcoef(uniform, normal)[0, 1]) < 0.01
    # Without rejection, the lower two thirds of this range would get three quarters of the draws.
    wide = varied.draws(20_000, bound=3 << 61, seed=[1, 2]).below.numpy()
    assert abs(np.mean(wide < 1 << 62) - 2 / 3) < 0.02
    with pytest.raises(tf.errors.InvalidArgumentError, match="Below was given the limit 0"):
        varied.draws(bound=0)


def test_a_uniform_number_of_16_bits_stays_below_one(varied):
    drawn = tf.cast(varied.coarse(seed=[1, 2]), tf.float32)
    np.testing.assert_array_equal(np.unique(drawn), np.arange(256) / 256)


@pytest.mark.parametrize("is_traced", [False, True])
@pytest.mark.parametrize("global_seed", [None, 5])
@pytest.mark.parametrize("seed", [None, 0, 3])
def test_calls_repeat_exactly_when_tensorflows_own_do(varied, is_traced, global_seed, seed):
    def pattern(draw):
        results = []
        for _ in range(2):
            tf.random.set_seed(global_seed)
            twice = (tf.function if is_traced else lambda f: f)(lambda: [draw(), draw()])
            results += [tensor.numpy().tobytes() for tensor in twice() + twice()]
        return [results.index(result) for result in results]

    ours = pattern(lambda: varied.draws(seed=seed).uniform)
    assert ours == pattern(lambda: tf.random.uniform([4], seed=seed))


def test_each_element_of_a_dataset_gets_new_numbers(varied):
    dataset = tf.data.Dataset.range(5).map(lambda _: varied.noisy([1.0])[0])
    assert len(set(dataset.as_numpy_iterator())) == 5


def test_what_a_seed_can_be(varied):
    expected = varied.noisy([1.0], seed=[1, 2])
    for seed in [(1, 2), np.uint32([1, 2]), tf.constant([1, 2]), tf.Variable([1, 2])]:
        assert varied.noisy([1.0], seed=seed) == expected
    assert varied.noisy([1.0], seed=[2, 1]) != expected
    generators = [tf.random.Generator.from_seed(1) for _ in range(2)]
    first, again, second = (varied.noisy([1.0], seed=generators[i]) for i in (0, 1, 0))
    assert first == again != second
    for seed in [1.5, [1, 2, 3], tf.constant(1), "a"]:
        with pytest.raises(TypeError, match="seed must be None, an int or a pair of integers"):
            varied.noisy([1.0], seed=seed)


def test_a_derived_gradient_sees_the_same_numbers(varied):
    x = tf.ones(50)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = varied.noisy(x)
    np.testing.assert_array_equal(tape.gradient(y, x), y)
