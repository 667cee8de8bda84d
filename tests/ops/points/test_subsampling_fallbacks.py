"""The subsampling ops' fallbacks have the kernels' values and refusals, in all three runtimes."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from fallback_cases import RUNTIMES, assert_fails_in, kernel_for, traced
from subsampling_cases import KINDS, cloud

from tf_custom_ops.ops.common import fallback_for

exhaustive = pytest.mark.exhaustive
everywhere = pytest.mark.parametrize(
    ("runtime", "dtype"),
    [
        ("tensorflow", np.float32),
        pytest.param("onnx", np.float32, marks=exhaustive),
        pytest.param("litert", np.float32, marks=exhaustive),
        pytest.param("tensorflow", np.float64, marks=exhaustive),
        pytest.param("onnx", np.float64, marks=exhaustive),
    ],
)


def subsample(inputs, find):
    """Runs the three ops. `find` gives each one's function."""
    inputs = {name: tf.convert_to_tensor(value) for name, value in inputs.items()}
    points = tf.RaggedTensor.from_row_splits(inputs["values"], inputs["splits"], validate=False)
    voxels, members, counts = find("TfOps>VoxelGroups")(points=points, voxel_size=inputs["sides"])
    mean = functools.partial(find("TfOps>VoxelMean"), members=members, counts=counts.values)
    return {
        "picks": find("TfOps>FarthestPointSample")(points=points, count=inputs["count"]),
        "voxels": voxels,
        "members": members,
        "counts": counts.values,
        "voxel_splits": counts.row_splits,
        "means": mean(values=inputs["values"]),
        "mean_features": mean(values=inputs["features"]),
    }


def call(dtype, kind="normal", sizes=(30, 1, 70), dims=3, count=50, side=0.7):
    values = cloud(kind, sum(sizes), dims, dtype)
    features = cloud("normal", len(values), 2, dtype)
    features[::40, 0], features[3::50, 1] = np.inf, np.nan
    return {
        "values": values,
        "splits": np.cumsum([0, *sizes]),
        "count": np.array(count),
        "sides": np.full(dims, side, dtype),
        "features": features,
    }


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    @functools.cache
    def convert(runtime, dtype):
        specs = {k: tf.TensorSpec([None] * v.ndim, v.dtype, k) for k, v in call(dtype).items()}
        graph = traced(lambda inputs: subsample(inputs, fallback_for), specs)
        return RUNTIMES[runtime](graph, tmp_path_factory.mktemp(runtime))

    yield convert
    convert.cache_clear()


def assert_like_the_kernels(actual, inputs):
    for name, expected in subsample(inputs, kernel_for).items():
        assert (actual[name].dtype, actual[name].shape) == (expected.dtype, expected.shape)
        if expected.dtype.is_integer:
            np.testing.assert_array_equal(actual[name], expected, name)
        else:
            np.testing.assert_allclose(actual[name], expected, rtol=1e-4, atol=1e-6, err_msg=name)


@everywhere
def test_values_as_shapes_change(runtime, dtype, converted):
    calls = [call(dtype, kind, dims=dims) for kind in KINDS for dims in (1, 3, 9)]
    calls += [call(dtype, "lattice", side=0.1), call(dtype, "tiny", side=1e30)]
    calls += [call(dtype, "far off", side=1e-3), call(dtype, count=1), call(dtype, count=99)]
    if runtime != "litert":  # It cannot return an empty array to Python.
        calls += [call(dtype, sizes=sizes, count=0) for sizes in [(0, 4, 0, 0, 9, 0), (0, 0), ()]]
    for inputs in calls:
        assert_like_the_kernels(converted(runtime, dtype)(inputs), inputs)


@everywhere
@exhaustive
def test_one_large_cloud_or_voxel_does_not_pad_the_others(runtime, dtype, converted):
    """Padded to the largest, the clouds would need 12 GB."""
    inputs = call(dtype, sizes=[1] * 20_000 + [50_000], count=3, side=100)
    assert_like_the_kernels(converted(runtime, dtype)(inputs), inputs)


@everywhere
def test_what_the_kernels_refuse_fails(runtime, dtype, converted):
    spoiled = [(call(dtype, side=side), "positive and finite") for side in (0, -1, np.nan, np.inf)]
    spoiled += [(call(dtype, count=-1), "negative"), (call(dtype, sizes=(4, 0)), "is empty")]
    for value in (np.nan, -np.inf):
        spoiled.append((call(dtype), "not finite"))
        spoiled[-1][0]["values"][40, 1] = value
    for inputs, words in spoiled:
        with pytest.raises(tf.errors.InvalidArgumentError):
            subsample(inputs, kernel_for)
        assert_fails_in(runtime, converted(runtime, dtype), inputs, words)


@exhaustive
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_constant_settings_round_as_in_the_kernels(runtime, tmp_path):
    """A converter may turn a division by a constant into a product."""
    inputs = call(np.float32, "lattice", sizes=(300, 300), side=0.3)
    specs = {"values": tf.TensorSpec([600, 3], tf.float32, "values")}
    graph = traced(lambda fed: subsample(inputs | fed, fallback_for), specs)
    actual = RUNTIMES[runtime](graph, tmp_path)({"values": inputs["values"]})
    assert_like_the_kernels(actual, inputs)
