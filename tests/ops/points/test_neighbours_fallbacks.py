"""The searches' fallbacks have the kernels' values and refusals, in all three runtimes."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from fallback_cases import RUNTIMES, assert_fails_in, assert_same, kernel_for, traced
from neighbours_cases import KINDS, cloud

from tf_custom_ops.ops.common import fallback_for

K = 4
everywhere = pytest.mark.parametrize(
    ("runtime", "dtype"),
    [
        ("tensorflow", np.float32),
        *(
            pytest.param(*case, marks=pytest.mark.exhaustive)
            for case in [("onnx", np.float32), ("litert", np.float32), ("tensorflow", np.float64)]
        ),
    ],
)


def searches(inputs, find):
    """Runs the six ops. `find` gives each one's function."""

    def ragged(values, name):
        return tf.RaggedTensor.from_row_splits(values, inputs[f"{name}_splits"], validate=False)

    both = {name: ragged(inputs[name], name) for name in ("points", "queries")}
    nearest, squares = find("TfOps>NeighboursNearest")(**both, k=K)
    in_ball, counts = find("TfOps>NeighboursInBall")(
        **both, radius=tf.identity(inputs["radius"]), k=K
    )
    in_b, in_a = find("TfOps>NeighboursBothWays")(a=both["points"], b=both["queries"])
    weights = find("TfOps>NeighbourWeights")(**both, indices=nearest, power=1.0)
    sums = find("TfOps>NeighbourSum")(
        features=ragged(inputs["features"], "points"),
        weights=ragged(weights, "queries"),
        indices=nearest,
    )
    distances = find("TfOps>NeighbourDistances")(**both, indices=nearest)
    found = (nearest, squares, in_ball, counts, in_b, in_a, weights, sums, distances)
    return {f"y{i}": result for i, result in enumerate(found)}


def call(dtype, kind="normal", sizes=((90, 30), (0, 0), (2, 5)), dimensions=3, scale=1.0):
    inputs = {"radius": np.array(0.4 * scale, dtype)}
    for side, name in enumerate(["points", "queries"]):
        inputs[f"{name}_splits"] = splits = np.cumsum([0, *(pair[side] for pair in sizes)])
        inputs[name] = cloud(kind, splits[-1], dimensions, side, dtype) * dtype(scale)
    inputs["features"] = cloud("normal", len(inputs["points"]), 2, dtype=dtype)
    inputs["features"][::9, 0] = np.inf
    return inputs


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    @functools.cache
    def convert(runtime, dtype):
        specs = {k: tf.TensorSpec([None] * v.ndim, v.dtype, k) for k, v in call(dtype).items()}
        graph = traced(lambda inputs: searches(inputs, fallback_for), specs)
        return RUNTIMES[runtime](graph, tmp_path_factory.mktemp(runtime))

    yield convert
    convert.cache_clear()


@everywhere
def test_values_as_shapes_change(runtime, dtype, converted):
    calls = [call(dtype, kind, dimensions=each) for kind in KINDS for each in (1, 3, 7)]
    calls += [call(dtype, scale=np.finfo(dtype).max ** power) for power in (-0.7, 0.7)]
    calls += [call(dtype, sizes=sizes) for sizes in [((1500, 700),), ((0, 0),), ()]]
    for inputs in calls:
        expected = tf.nest.map_structure(np.array, searches(inputs, kernel_for))
        assert_same(converted(runtime, dtype)(inputs), expected)


@everywhere
def test_what_the_kernels_refuse_fails(runtime, dtype, converted):
    spoiled = [
        (call(dtype, sizes=((4, 4), (0, 1))), "is empty"),
        (call(dtype) | {"radius": np.array(np.nan, dtype)}, "0 or more"),
    ]
    for name, value in [("points", np.nan), ("queries", -np.inf)]:
        spoiled.append((call(dtype), "not finite"))
        spoiled[-1][0][name][3, 1] = value
    for inputs, words in spoiled:
        with pytest.raises(tf.errors.InvalidArgumentError, match=words):
            searches(inputs, kernel_for)
        assert_fails_in(runtime, converted(runtime, dtype), inputs, words)
