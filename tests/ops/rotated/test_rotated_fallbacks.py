"""The fallbacks of the ops on rotated boxes have the kernels' values and refusals."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from checking import normal
from fallback_cases import RUNTIMES, assert_fails_in, assert_same, traced
from rotated_cases import hard_pairs, random_boxes, random_rois

from tf_custom_ops.ops.common import allowing_float64, fallback_for
from tf_custom_ops.ops.rotated.functions import LIBRARY

BINS = {"pooled_height": 2, "pooled_width": 3}
# By name: the op, its function in the library, and its attributes.
NODES = {
    "iou": ("RotatedIou", "iou", {}),
    "batched iou": ("RotatedIou", "iou", {}),
    "nms": ("RotatedNms", "nms", {}),
    "nms by class": ("RotatedNms", "nms", {}),
    "align": ("RotatedRoiAlign", "roi_align", BINS),
    "legacy align": ("RotatedRoiAlign", "roi_align", {**BINS, "aligned": False}),
    "fixed align": ("RotatedRoiAlign", "roi_align", {**BINS, "sampling_ratio": 2}),
}
exhaustive = pytest.mark.exhaustive


def everywhere(*names):
    cases = [
        pytest.param(name, runtime, marks=[] if runtime == "tensorflow" else [exhaustive])
        for name in names
        for runtime in RUNTIMES
    ]
    return pytest.mark.parametrize(("name", "runtime"), cases)


def spoil(array, rng, values=(np.nan, np.inf, -np.inf, 0, -2)):
    if array.size:
        array.flat[rng.integers(array.size, size=len(values))] = values


def inputs_of(name, seed):
    """Seeds 1 and 2 have empty tensors, and every third seed has special values."""
    rng = np.random.default_rng(seed)
    n, m = (0 if seed == empty else rng.integers(5, 60) for empty in (1, 2))
    if "iou" in name:
        batch = [(2, 1, 3, 0)[seed % 4], 2] if name == "batched iou" else []
        inputs = {"a": random_boxes(seed, *batch, n), "b": random_boxes(seed + 1, *batch, m)}
        special = ["a", "b"]
    elif "nms" in name:
        inputs = {
            "boxes": random_boxes(seed, n, spread=15),
            "scores": np.float32(rng.normal(size=n).round()),
            "iou_threshold": np.array([0.3, 0, 0.1, 1][seed % 4], np.float32),
            "max_output_size": np.array({2: 0, 4: 5}.get(seed, 2**40)),
        }
        inputs |= {"classes": rng.integers(3, size=n) << 33} if "class" in name else {}
        special = ["boxes", "scores"]
    else:
        features = normal(2, m // 3, 13, 3, seed=seed)
        rois = random_rois(seed, n, features.shape)
        rois[:3, 3:5] *= np.float32([[-1, 1], [0, 1], [1e7, 1e7]])[:n]
        inputs = {"features": features, "rois": rois, "spatial_scale": np.array(0.9, np.float32)}
        special = ["features"]
    for key in special if seed % 3 == 0 else ():
        spoil(inputs[key], rng)
    return inputs


def kernel(name, inputs):
    _, function, attributes = NODES[name]
    return {
        "y": getattr(LIBRARY.load(), f"tf_ops_rotated_{function}")(**inputs, **attributes).numpy()
    }


def graph_of(name, runtime, specs, constants=None):
    op, _, attributes = NODES[name]

    def function(inputs):
        given = {key: tf.constant(value) for key, value in (constants or {}).items()}
        return {"y": fallback_for(f"TfOps>{op}")(**inputs, **given, **attributes)}

    with allowing_float64(runtime != "litert"):
        return traced(function, specs)


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    @functools.cache
    def convert(name, runtime):
        specs = {
            key: tf.TensorSpec([None] * value.ndim, value.dtype, key)
            for key, value in inputs_of(name, 0).items()
        }
        return RUNTIMES[runtime](graph_of(name, runtime, specs), tmp_path_factory.mktemp("rotated"))

    return convert


@everywhere(*NODES)
def test_values_as_shapes_change(name, runtime, converted):
    for seed in range(10):
        inputs = inputs_of(name, seed)
        if runtime == "litert" and "rois" in inputs:  # The huge box's samples need float64.
            inputs["rois"] = inputs["rois"][3:]
        expected = kernel(name, inputs)
        if expected["y"].size or runtime != "litert":  # It cannot return an empty array to Python.
            assert_same(converted(name, runtime)(inputs), expected)


@everywhere("iou")
def test_hard_pairs(name, runtime, converted):
    for kind, (a, b) in hard_pairs(0, np.float32).items():
        if runtime == "litert" and kind in ("many turns", "a million"):
            assert_fails_in(runtime, converted(name, runtime), {"a": a, "b": b}, "an angle")
        elif (kind, runtime) != ("thin", "litert"):  # Those need float64.
            actual, expected = (
                converted(name, runtime)({"a": a, "b": b}),
                kernel(name, {"a": a, "b": b}),
            )
            np.testing.assert_allclose(actual["y"], expected["y"], rtol=0, atol=1e-5, err_msg=kind)


@everywhere("iou")
def test_boxes_of_zeros_overlap_nothing(name, runtime, converted):
    boxes = np.float32([[0, 0, 0, 0, 0], [1, 1, 2, 2, 0]])
    assert converted(name, runtime)({"a": boxes, "b": boxes})["y"].tolist() == [[0, 0], [0, 1]]


@everywhere("iou", "align")
def test_work_that_takes_several_chunks(name, runtime, converted):
    inputs = {"a": random_boxes(0, 300, spread=30), "b": random_boxes(1, 400, spread=30)}
    if name == "align":
        inputs = inputs_of(name, 4)
        inputs["features"] = normal(2, 100, 100, 32) / 10
        inputs["rois"] = random_rois(0, 1500, (2, 10, 10))
        inputs["rois"][77] = [1, 50, 50, 300, 300, 0.5]
    assert_same(converted(name, runtime)(inputs), kernel(name, inputs))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*((name, "float64") for name in ("iou", "nms", "align")), ("align", "float16")],
)
def test_other_dtypes_and_unknown_ranks(name, dtype):
    inputs = inputs_of(name, 4)
    for key, value in inputs.items():
        if value.dtype == np.float32 and (dtype == "float64" or key == "features"):
            inputs[key] = value.astype(dtype)
    specs = {key: tf.TensorSpec(None, value.dtype, key) for key, value in inputs.items()}
    outputs = graph_of(name, "tensorflow", specs)(*map(tf.constant, inputs.values()))
    assert_same({"y": outputs["y"].numpy()}, kernel(name, inputs))


@exhaustive
@everywhere("iou", "batched iou", "nms by class", "align", "fixed align")
@pytest.mark.parametrize("fed", [1, 2])
def test_known_shapes_and_constants(name, runtime, fed, tmp_path):
    inputs = inputs_of(name, 4)
    given, constants = (dict(part) for part in ([*inputs.items()][:fed], [*inputs.items()][fed:]))
    specs = {key: tf.TensorSpec(value.shape, value.dtype, key) for key, value in given.items()}
    function = RUNTIMES[runtime](graph_of(name, runtime, specs, constants), tmp_path)
    assert_same(function(given), kernel(name, inputs))


def with_roi(column, value):
    return {"rois": np.float32([np.where(np.arange(6) == column, value, 1)])}


# For each node: words of the message, and inputs that replace valid ones.
REFUSED = {
    "batched iou": [
        ("same leading", {"a": random_boxes(0, 1, 2, 3)}),
        ("5 columns", {"a": np.ones((2, 2, 5, 4), np.float32)}),
    ],
    "nms by class": [
        *(("from 0 to 1", {"iou_threshold": np.array(t, np.float32)}) for t in (-1, 2, np.nan)),
        ("not be negative", {"max_output_size": np.array(-1)}),
        ("one entry", {"scores": np.ones(99, np.float32)}),
        ("one entry", {"classes": np.ones(99, np.int64)}),
    ],
    "align": [
        ("image index", with_roi(0, 2)),
        ("not finite", with_roi(1, np.nan)),
        ("beyond the limit", with_roi(3, 1e10)),
        ("an angle", with_roi(5, np.inf)),
        ("positive", {"spatial_scale": np.array(0, np.float32)}),
    ],
}


@everywhere(*REFUSED)
def test_what_the_kernel_refuses_fails(name, runtime, converted):
    for words, changes in REFUSED[name]:
        inputs = inputs_of(name, 4) | changes
        with pytest.raises(tf.errors.InvalidArgumentError):
            kernel(name, inputs)
        assert_fails_in(runtime, converted(name, runtime), inputs, words)
