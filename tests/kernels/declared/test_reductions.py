"""The reductions and scatters of <tfops/reduce.h>."""

import numpy as np
import pytest
import tensorflow as tf
from forking import run_forked
from support import FIXTURES


@pytest.mark.parametrize("size", [1, 127, 129, 100_003])
@pytest.mark.parametrize("dtype", [np.float64, np.int32])
def test_sum_min_and_max(varied, size, dtype):
    x = np.random.default_rng(size).normal(0, 100, size).astype(dtype)
    np.testing.assert_allclose(varied.extremes(x), [x.sum(), x.min(), x.max()], rtol=1e-11)


def test_no_values_nan_and_half_precision(varied):
    assert varied.extremes(np.zeros(0)).numpy().tolist() == [0, np.inf, -np.inf]
    assert varied.extremes(np.zeros(0, np.int32)).numpy().tolist() == [0, 2**31 - 1, -(2**31)]
    for place in (0, 150, 299):
        assert np.isnan(varied.extremes(np.where(np.arange(300) == place, np.nan, 1))).all()
    assert varied.extremes(np.full(1 << 20, 2.0**-7, np.float16))[0] == 8192


def test_a_combine_keeps_the_order(varied):
    words = [str(i) for i in range(1000)]
    assert varied.concatenated(words) == "".join(words)


# A few rows are scattered into copies, and many are shared out among the threads.
SHAPES = [(5000, 7, 3), (5000, 9, 2000), (5000, 1, 100_000), (0, 2, 3), (0, 2, 0)]


@pytest.mark.parametrize(("size", "width", "count"), SHAPES)
def test_scatter_add(varied, size, width, count):
    rng = np.random.default_rng(0)
    x, ids = rng.normal(size=(size, width)).astype("f"), rng.integers(0, count, size, np.int32)
    y, firsts = varied.segment_sums(x, ids, count)
    expected = tf.math.unsorted_segment_sum(x.astype("d"), ids, count)
    np.testing.assert_allclose(y, expected, atol=1e-4)
    np.testing.assert_allclose(firsts, expected[:, 0], atol=1e-4)


@pytest.mark.parametrize("count", [2, 5000])
def test_a_scatter_of_halves_does_not_stall(varied, count):
    assert varied.segment_sums(np.ones((4096, 1), np.float16), [1] * 4096, count).firsts[1] == 4096


@pytest.mark.parametrize(("count", "index"), [(2, 2), (2, -1), (5000, 5000)])
def test_the_first_bad_index_is_named(varied, count, index):
    ids = np.where(np.arange(1000) % 400 == 399, index, 0)
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"position 399 is {index}, which is"):
        varied.segment_sums(tf.ones([1000, 1]), ids, count)


@pytest.mark.parametrize("count", [3, 500])
def test_gradients_are_derived_through_them(varied, count):
    rng = np.random.default_rng(0)
    x, ids = tf.constant(rng.normal(size=(600, 5))), rng.integers(0, count, 600, np.int32)
    weights = rng.normal(size=(count, 5)).astype("f")
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        scattered = varied.segment_sums(tf.cast(x, tf.float32), ids, count).y * weights
        reduced = varied.extremes(flat := tf.reshape(x, [-1])) * [1, 10, 100]
    np.testing.assert_array_equal(tape.gradient(scattered, x), weights[ids])
    expected = 1 + 10 * (flat == np.min(flat)).numpy() + 100 * (flat == np.max(flat)).numpy()
    np.testing.assert_array_equal(tape.gradient(reduced, flat), expected)


@pytest.mark.slow
def test_the_bits_do_not_depend_on_the_number_of_threads(varied):
    program = """
        import hashlib, sys
        import numpy as np, tensorflow as tf, tf_custom_ops as tfops
        tf.config.threading.set_intra_op_parallelism_threads(int(sys.argv[2]))
        lib, rng = tfops.load(sys.argv[1]), np.random.default_rng(0)
        x = rng.normal(size=(200_000, 5))
        results = [lib.extremes(x.ravel()), *lib.draws(5000, seed=[1, 2])]
        for count in (10, 50_000):
            results += lib.segment_sums(x.astype("f"), rng.integers(0, count, len(x), "i"), count)
        print(hashlib.sha256(b"".join(y.numpy().tobytes() for y in results)).hexdigest())
    """
    digests = {run_forked(program, FIXTURES / "varied_ops.cc", n).stdout for n in (1, 2, 7)}
    assert len(digests) == 1
