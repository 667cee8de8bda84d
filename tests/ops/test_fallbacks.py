"""The built-in ops' fallbacks have the kernels' values and refusals, in all three runtimes."""

import functools
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from fallback_cases import (
    RUNTIMES,
    Node,
    assert_fails_in,
    assert_same,
    save,
    traced,
)
from forking import run_forked
from support import run

import tf_custom_ops as tfops
from tf_custom_ops.loading.families import DETECTION_FAMILIES
from tf_custom_ops.ops.common import fallback_for

BINS = {"pooled_height": 7, "pooled_width": 3}
PYRAMID = {**BINS, "canonical_scale": 12.0, "canonical_level": 2}
GROUPED = {"filters": (3, 2, 3, 4), "groups": 2, "offset_groups": 3}
NODES = {
    "require": Node("Require", {"message": "{} boxes for {} images"}),
    "pool": Node("RoiPool", BINS),
    "pool_alone": Node("RoiPool", {**BINS, "with_argmax": False}),
    "pool_uint16": Node("RoiPool", {"pooled_height": 1, "pooled_width": 6, "Targmax": tf.uint16}),
    "align": Node("RoiAlign", BINS),
    "align_legacy": Node("RoiAlign", {**BINS, "sampling_ratio": 0, "aligned": False}),
    "align_1": Node("RoiAlign", {"pooled_height": 1, "pooled_width": 1, "sampling_ratio": 1}),
    "align_7": Node("RoiAlign", {**BINS, "sampling_ratio": 7}),
    "align_slope": Node("RoiAlign", {**BINS, "aligned": False, "derivative": [1, 2]}),
    "pyramid": Node("MultilevelRoiAlign", {**PYRAMID, "sampling_ratio": 2}, levels=3),
    "pyramid_legacy": Node("MultilevelRoiAlign", {**PYRAMID, "aligned": False}, levels=2),
    "pyramid_of_one": Node("MultilevelRoiAlign", BINS),
    "ps_pool": Node("PsRoiPool", BINS),
    "ps_align": Node("PsRoiAlign", {**BINS, "sampling_ratio": 2}),
    "ps_align_adaptive": Node("PsRoiAlign", BINS),
    "conv": Node(
        "DeformConv2D",
        {"same_padding": True, "strides": [2, 1], "dilations": [1, 2]},
        optional=("mask", "bias"),
        **GROUPED,
    ),
    "conv_padded": Node("DeformConv2D", {"padding": [2, 1], "strides": [1, 3]}),
    "conv_depthwise": Node("DeformConv2D", {}, filters=(1, 1, 1, 4), groups=4, optional=("bias",)),
    "conv_slope": Node("DeformConv2D", {"derivative": [1, 0]}, optional=("mask",), **GROUPED),
}
# Converting takes seconds, so by default only these do. Between them they have all the code.
ALWAYS_CONVERTED = ("require", "pool", "align", "pyramid", "ps_pool", "conv")
ONE_OF_EACH_OP = (*ALWAYS_CONVERTED[1:], "ps_align")
SEEDS = range(12)
exhaustive = pytest.mark.exhaustive


def everywhere(names, always_converted=ALWAYS_CONVERTED):
    cases = [
        pytest.param(name, runtime, marks=[] if is_quick else [exhaustive])
        for name in names
        for runtime in RUNTIMES
        for is_quick in [runtime == "tensorflow" or name in always_converted]
    ]
    return pytest.mark.parametrize(("name", "runtime"), cases)


@functools.cache
def graph_of(name):
    return traced(NODES[name].fallback, NODES[name].specs())


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    @functools.cache
    def convert(name, runtime):
        return RUNTIMES[runtime](graph_of(name), tmp_path_factory.mktemp(name))

    yield convert
    graph_of.cache_clear()  # TensorFlow 2.15 reports errors if a graph lives until Python exits.


def test_every_forward_op_has_one_and_no_other_op_does():
    names = tfops.ops.load().op_names
    assert [name for name in names if fallback_for(name)] == [n for n in names if "Grad" not in n]
    names = [name for name in names if any(f.defines(name) for f in DETECTION_FAMILIES)]
    assert {f"TfOps>{node.op}" for node in NODES.values()} == set(filter(fallback_for, names))
    assert fallback_for("RoiAlign") is None


@pytest.mark.slow
def test_it_needs_no_library():
    code = """
        import tensorflow as tf
        from tf_custom_ops.ops.common import fallback_for
        from tf_custom_ops.runtime.tf_private import op_definition
        arguments = {"features": tf.ones([1, 4, 4, 1]), "rois": tf.constant([[0.0, 0, 0, 3, 3]])}
        arguments |= {"spatial_scale": tf.constant(1.0), "pooled_height": 1, "pooled_width": 1}
        pooled = fallback_for("TfOps>RoiAlign")(**arguments)
        print(round(pooled.numpy().item(), 4), op_definition("TfOps>RoiAlign"))
    """
    assert run_forked(code).stdout == "1.0 None\n"


@everywhere(NODES)
def test_values_as_shapes_change(name, runtime, converted):
    for seed in SEEDS:
        inputs = NODES[name].inputs(seed)
        assert_same(converted(name, runtime)(inputs), NODES[name].kernel(inputs))


@pytest.mark.parametrize("dtype", [tf.float64, tf.float16, tf.bfloat16], ids=lambda t: t.name)
@pytest.mark.parametrize("name", ONE_OF_EACH_OP)
def test_other_dtypes(name, dtype):
    node = replace(NODES[name], dtype=dtype)
    for seed in (0, 4):
        inputs = node.inputs(seed)
        outputs = {key: value.numpy() for key, value in node.fallback(inputs).items()}
        assert_same(outputs, node.kernel(inputs))


@exhaustive
@everywhere(ONE_OF_EACH_OP)
@pytest.mark.parametrize("known", ["shapes", "settings", "all but features", "no boxes", "ranks"])
def test_whatever_the_graph_knows(name, runtime, known, tmp_path):
    """The converters fold constants and reorder the arithmetic around them."""
    if (known, runtime) == ("no boxes", "litert"):
        pytest.skip("LiteRT's Python interface cannot read an output that is always empty")
    node = NODES[name]
    inputs = node.inputs(1 if known == "no boxes" else 5)
    constant = {
        "settings": ("spatial_scale", "spatial_scales", "filters", "bias"),
        "all but features": list(inputs)[1:],
    }.get(known, ())
    fed = {key: value for key, value in inputs.items() if key not in constant}
    specs = {
        key: tf.TensorSpec(
            [None] * value.ndim if known == "ranks" else value.shape, value.dtype, key
        )
        for key, value in fed.items()
    }
    graph = traced(lambda tensors: node.fallback(inputs | tensors), specs)
    expected = node.kernel(inputs)
    assert_same(RUNTIMES[runtime](graph, tmp_path)(fed), expected)
    if known != "ranks":
        for key, output in graph.structured_outputs.items():
            assert output.shape == expected[key].shape


@pytest.mark.parametrize("name", ONE_OF_EACH_OP)
def test_unknown_ranks_and_no_channels(name):
    node = NODES[name]
    inputs = node.inputs(4)
    specs = {key: tf.TensorSpec(None, value.dtype, key) for key, value in inputs.items()}
    graph = traced(node.fallback, specs)
    emptied = ("filters", "bias", "features", "level0", "level1", "level2")
    hollow = {key: value[..., :0] if key in emptied else value for key, value in inputs.items()}
    for call in (inputs, hollow):
        outputs = graph(*map(tf.constant, call.values()))
        assert_same({key: value.numpy() for key, value in outputs.items()}, node.kernel(call))


@everywhere(["pool", "align", "ps_pool"])
def test_no_images(name, runtime, converted):
    inputs = NODES[name].inputs(1)
    inputs["features"] = inputs["features"][:0]
    assert_same(converted(name, runtime)(inputs), NODES[name].kernel(inputs))


@everywhere(["pool", "align", "ps_pool"])
def test_every_length_of_box_rounds_as_in_the_kernel(name, runtime, converted):
    """Multiplying by 1/7 in place of dividing by 7 moves the borders of some of these bins."""
    inputs = NODES[name].inputs(4)
    channels = inputs["features"].shape[3]
    inputs["features"] = np.random.default_rng(0).random((1, 130, 9, channels), np.float32)
    below_half = np.nextafter(np.float32(0.5), 0)
    rois = [
        [0, near, near, 6, far] for near in (-2.5, below_half) for far in np.arange(0, 130, 0.5)
    ]
    inputs |= {"rois": np.float32(rois), "spatial_scale": np.array(1, np.float32)}
    assert_same(converted(name, runtime)(inputs), NODES[name].kernel(inputs))


@everywhere(["pyramid"])
def test_boxes_within_a_rounding_of_the_next_level(name, runtime, converted):
    inputs = NODES[name].inputs(4)
    far = np.float32([[6], [12]]) * (1 + np.arange(-40, 9, dtype=np.float32) * 2**-24)
    inputs["rois"] = np.float32([[0, 0, 0, x, y] for row in far for x in row for y in row[::6]])
    inputs["spatial_scales"] = np.float32([1, 0.5, 0.25])
    assert_same(converted(name, runtime)(inputs), NODES[name].kernel(inputs))


@everywhere(["pool", "align"])
def test_one_huge_box_does_not_pad_the_others(name, runtime, converted):
    """Padded to the huge box, the others would need 200 GB. They also take several chunks."""
    rng = np.random.default_rng(0)
    near = rng.uniform(0, 990, (16_000, 2))
    rois = np.hstack([np.zeros((len(near), 1)), near, near + rng.uniform(0, 15, near.shape)])
    rois[77, 1:] = [0, 0, 1000, 1000]
    inputs = {"features": rng.random((1, 1000, 1000, 3), np.float32), "rois": np.float32(rois)}
    inputs["spatial_scale"] = np.array(1, np.float32)
    assert_same(converted(name, runtime)(inputs), NODES[name].kernel(inputs))


def test_argmax_is_pruned_when_nothing_reads_it():
    pooled = graph_of("pool").structured_outputs["out0"]
    graph = graph_of("pool").graph.as_graph_def()
    needed = tf.compat.v1.graph_util.extract_sub_graph(graph, [pooled.op.name])
    assert [
        [node.op for node in part.node].count("StatelessWhile") for part in (graph, needed)
    ] == [2, 1]


def changed(key, place, value):
    def change(inputs):
        inputs[key][place] = value

    return change


def cut(key, axis):
    return lambda inputs: inputs.update({key: np.delete(inputs[key], 0, axis)})


def swap_levels(inputs):
    inputs["level0"], inputs["level1"] = inputs["level1"], inputs["level0"]


BAD_BOXES = [
    *(("image index", changed("rois", (3, 0), index)) for index in (3, -1, 0.5, np.nan, np.inf)),
    *(("corner", changed("rois", (3, 2), corner)) for corner in (np.nan, -np.inf, 1e11)),
]
BAD_SCALES = [("positive", changed("spatial_scale", (), s)) for s in (0, -1, np.nan, np.inf, 1e-40)]
# For each node: words of the message, and a function that spoils valid inputs.
REFUSED = {
    "require": [("boxes for", changed("holds", (), False))],
    "pool": BAD_BOXES + BAD_SCALES,
    "align": BAD_BOXES + BAD_SCALES,
    "ps_pool": BAD_BOXES + BAD_SCALES,
    "pyramid": [
        *BAD_BOXES,
        ("half of the one before", changed("spatial_scales", 2, 1e-3)),
        ("same images", cut("level2", 0)),
        ("finest level", swap_levels),
    ],
    "conv": [("offset must", cut("input", 2)), ("mask must", cut("mask", 1))],
}


@everywhere(REFUSED)
def test_what_the_kernel_refuses_fails(name, runtime, converted):
    function = converted(name, runtime)
    for words, spoil in REFUSED[name]:
        inputs = NODES[name].inputs(4)
        spoil(inputs)
        with pytest.raises(tf.errors.InvalidArgumentError):
            NODES[name].kernel(inputs)
        assert_fails_in(runtime, function, inputs, words)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_check_that_fails_while_converting_still_fails(runtime, tmp_path):
    def function(inputs):
        zero = NODES["require"].fallback({"holds": False, "numbers": np.array([2, 3])})["out0"]
        return {"y": inputs["x"] + zero}

    graph = traced(function, {"x": tf.TensorSpec([2], tf.int32, "x")})
    with pytest.raises(Exception, match=r"boxes.for|out of (data )?bounds"):
        RUNTIMES[runtime](graph, tmp_path)({"x": np.int32([1, 2])})


def test_tensorflow_reports_the_numbers_of_a_failed_check(converted):
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"2\W+boxes for\W+3\W+images"):
        converted("require", "tensorflow")({"holds": np.array(False), "numbers": np.array([2, 3])})


@pytest.mark.slow
def test_the_oldest_tensorflow_runs_what_this_one_saved(oldest_python, tmp_path):
    calls = {name: [NODES[name].inputs(seed) for seed in range(4)] for name in ALWAYS_CONVERTED}
    for name in calls:
        save(graph_of(name), tmp_path / name)
    for name, inputs in calls.items():
        for seed, arrays in enumerate(inputs):
            np.savez(tmp_path / f"{name}-{seed}.npz", **arrays)
    code = """if True:
        import pathlib, numpy as np, tensorflow as tf
        for folder in filter(pathlib.Path.is_dir, pathlib.Path().iterdir()):
            model = tf.saved_model.load(str(folder))
            for file in pathlib.Path().glob(f"{folder}-*"):
                np.savez(file, **model.signatures["serving_default"](**np.load(file)))
    """
    run([oldest_python, "-c", code], cwd=tmp_path)
    for name, inputs in calls.items():
        for seed, arrays in enumerate(inputs):
            assert_same(dict(np.load(tmp_path / f"{name}-{seed}.npz")), NODES[name].kernel(arrays))
