"""What a TFOPS_OP's function receives, and what becomes of its results and failures."""

import pydoc
import re
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf

Invalid = tf.errors.InvalidArgumentError


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_example(bin_mean, dtype):
    x = np.arange(96, dtype=dtype).reshape(8, 12)
    y = bin_mean(x, width=4)
    assert y.dtype == dtype
    np.testing.assert_array_equal(y, x.reshape(8, 3, 4).mean(axis=2))


@pytest.mark.parametrize(
    "dtype", ["float32", "float64", "float16", "bfloat16", "int32", "int64", "complex64"]
)
@pytest.mark.parametrize("batch", [(), (2,), (2, 1, 2), (3, 0)])
def test_dtypes_batches_scalars_and_several_outputs(declared, dtype, batch):
    x = np.arange(np.prod(batch) * 3).reshape(*batch, 3)
    y, sums = declared.declared_affine(*(tf.cast(value, dtype) for value in (x, [1, 2, 3], 5)))
    expected = x * [1, 2, 3] + 5
    assert (y.dtype, sums.shape) == (dtype, batch)
    np.testing.assert_array_equal(tf.cast(y, tf.int64), expected)
    np.testing.assert_array_equal(tf.cast(sums, tf.int64), expected.sum(axis=-1))


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
def test_short_floats_convert_as_numpy_does(declared, dtype):
    every = np.arange(1 << 16, dtype=np.uint16).view(dtype.as_numpy_dtype)
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        np.testing.assert_array_equal(declared.declared_widen(every), wide)

        ties = ((wide[1:].astype(np.float64) + wide[:-1]) / 2).astype(np.float32)
        noise = np.random.default_rng(0).integers(1 << 32, size=1 << 18, dtype=np.uint32)
        x = np.concatenate([wide, ties, np.nextafter(ties, 0), noise.view(np.float32), [65520]])
        x = x.astype(np.float32)
        expected = x.astype(dtype.as_numpy_dtype)
    narrow = declared.declared_narrow(x, To=dtype).numpy()
    np.testing.assert_array_equal(np.isnan(narrow.astype(np.float32)), np.isnan(x))
    np.testing.assert_array_equal(*(a.view(np.uint16)[~np.isnan(x)] for a in (narrow, expected)))


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
def test_short_floats_have_their_limits(declared, dtype):
    info = ml_dtypes.finfo(dtype.as_numpy_dtype)
    values, counts = declared.declared_limits(T=dtype)
    expected = [info.min, info.max, info.tiny, info.smallest_subnormal, info.eps, 0.5, np.inf]
    np.testing.assert_array_equal(np.float64(values), [*map(float, expected), np.nan])
    assert counts.numpy().tolist() == [info.nmant + 1, info.maxexp, info.minexp + 1]


def test_a_lambda_sums_integers_exactly(declared):
    assert declared.declared_total([2**60 + 1, 2]) == 2**60 + 3


def test_an_outputs_own_dtype_defaults_to_the_first(declared):
    assert declared.declared_narrow([1.0]).dtype == tf.float16


def test_two_type_variables(declared):
    assert declared.declared_pick([1.0, 2.0], np.int64([[1, 0]])).numpy().tolist() == [[2, 1]]
    assert declared.declared_pick([True, False], np.int32(1)).numpy().tolist() is False
    with pytest.raises(tf.errors.NotFoundError):
        declared.declared_pick([True], np.int64(0))


def echo(declared, **attributes):
    return declared.declared_echo(**attributes).numpy().tobytes().decode()


def test_attributes_and_their_defaults(declared):
    note = 'a """ and enough words after it for the line to be too long to keep'
    assert echo(declared) == f"7|0.500000|T|fast|{note}|1,20,<x>"
    given = {"count": 255, "rate": 0.1, "flag": False, "mode": "it's exact", "note": "ö\0"}
    lists = {"reals": [], "flags": [True, False], "words": ["", "b c"]}
    assert echo(declared, **given, **lists) == "255|0.100000|F|it's exact|ö\0|TF<><b c>"


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"count": 0}, "Echo: count is 0, but it must be >= 1 and <= 1000"),
        ({"count": 256}, "count is 256, but the kernel takes it as uint8_t"),
        ({"rate": 1}, "rate is 1, but it must be >= 0.1 and < 1"),
        ({"rate": float("nan")}, "rate is nan"),
        ({"mode": "slow"}, '"slow" is not in the list of allowed values'),
        ({"reals": [1, 1, 1, 1]}, "reals is [1, 1, 1, 1], but its length must be <= 3"),
        ({"reals": [1, 0]}, "each element must be > 0"),
    ],
)
def test_attributes_out_of_bounds(declared, attributes, message):
    with pytest.raises(Invalid, match=re.escape(message)):
        echo(declared, **attributes)


def test_bounds_are_checked_while_tracing(declared):
    with pytest.raises(ValueError, match="rate is 2, but"):
        tf.function(lambda: declared.declared_echo(rate=2)).get_concrete_function()


def test_doc_text_reaches_help(declared):
    text = pydoc.render_doc(declared.declared_affine, renderer=pydoc.plaintext)
    assert "    Scales the last axis.\n" in text
    assert '    Note: a backslash \\N, "" "quotes"" ", größe and a last \\\n' in text
    assert "      This line is indented.\n" in text
    words = " ".join(text.split())
    assert "The values. Its shape is `[..., n]`." in words
    assert "Café weights." in words
    assert "Of each row." in words
    assert "How many. It must be >= 1 and <= 1000." in declared.declared_echo.__doc__
    assert "Requires `n > 0 || copies == 1`." in declared.declared_windows.__doc__


@pytest.mark.parametrize("shape", [(3, 5), (0, 2)])
def test_an_output_sized_by_the_data(declared, shape):
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    for function in (declared.declared_positives, tf.function(declared.declared_positives)):
        where, count = function(tf.constant(x))
        np.testing.assert_array_equal(where, np.argwhere(x > 0))
        assert count == (x > 0).sum()


def test_a_value_check_names_the_first_bad_element_at_any_split(declared):
    ids = np.zeros(1000, np.int32)
    ids[400:] = -3
    for _ in range(20):
        with pytest.raises(Invalid, match=r"Pick: ids\[400\] is -3, not below 2"):
            declared.declared_pick([1.0, 2.0], ids)


@pytest.mark.parametrize("on_worker", [False, True])
@pytest.mark.parametrize(
    ("how", "error", "message"),
    [
        ("runtime_error", tf.errors.InternalError, "Misbehave: café closed"),
        ("out_of_range", Invalid, "_M_range_check"),
        ("bad_alloc", tf.errors.ResourceExhaustedError, "out of memory"),
        ("text", tf.errors.InternalError, "plain text"),
        ("odd", tf.errors.InternalError, "a value of type Odd"),
        ("require", Invalid, "0.1 1e+300 true 18446744073709551615 require"),
        ("overflowing scratch", tf.errors.ResourceExhaustedError, "[4294967296, 4294967296]"),
        ("huge scratch", tf.errors.ResourceExhaustedError, "scratch of shape [1125899906842624]"),
        ("huge output", tf.errors.ResourceExhaustedError, "larger than this machine's memory"),
        ("negative scratch", Invalid, "scratch cannot have the size -1"),
        ("negative total", Invalid, "a total of -1"),
        ("negative cost", Invalid, "a cost of -1"),
        ("negative output", Invalid, "y cannot have the size -1"),
        ("overflowing output", Invalid, "the shape of y is too large"),
        ("two sizes", tf.errors.InternalError, "one size for each ? in [?, 4], and was given 2"),
        ("twice", tf.errors.InternalError, "y.Allocate was called twice"),
        ("nothing", tf.errors.InternalError, "did not call y.Allocate"),
    ],
)
def test_a_failure_is_a_python_error(declared, how, on_worker, error, message):
    with pytest.raises(error, match=re.escape(message)):
        declared.declared_misbehave(how, on_worker)


def test_one_kernel_serves_calls_of_many_shapes_at_once(bin_mean):
    def agrees(seed):
        x = np.random.default_rng(seed).integers(9, size=(seed % 7, 2 * (seed % 5), 2)) * 1.0
        return np.array_equal(bin_mean(x.reshape(len(x), 2 * x.shape[1]), 2), x.mean(axis=2))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(agrees, range(2000)))


def test_constant_folding_and_tf_data(bin_mean):
    x = [[1.0, 3.0, 5.0, 7.0]]
    folded = tf.function(lambda: tf.zeros(tf.cast(bin_mean(x, 2)[0], tf.int32)))
    assert folded().shape == (2, 6)
    mapped = tf.data.Dataset.from_tensors(x).repeat(3).map(lambda x: bin_mean(x, 2), 2)
    assert [y.tolist() for y in mapped.as_numpy_iterator()] == [[[2, 6]]] * 3
