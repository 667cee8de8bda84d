"""Built-in ops as standard ONNX operators, against the ops themselves on awkward input."""

import os
import pickle

import numpy as np
import pytest
import tensorflow as tf
from onnx_support import assert_same, converted, converting, onnx, onnxruntime, spec

import tf_custom_ops as tfops

FIRST_SEED = int(os.environ.get("TFOPS_TEST_SEED", 0))
SEEDS = range(FIRST_SEED, FIRST_SEED + 40)
TOLERANCES = {"float32": 2e-5, "float64": 1e-12, "float16": 2e-3, "bfloat16": 2e-2}
SCALES = [1 / 4, 1 / 8, 1 / 16]
needs_deform_conv = pytest.mark.skipif(
    tuple(map(int, onnxruntime.__version__.split(".")[:2])) < (1, 25), reason="needs DeformConv"
)


def box_type(dtype):
    return "float64" if dtype == "float64" else "float32"


def normal(rng, shape, dtype):
    return rng.standard_normal(shape).astype(tf.as_dtype(dtype).as_numpy_dtype)


def awkward_boxes(rng, images, side, scale):
    """Many are reversed, empty or off the map, and many corners lie on halves and borders."""
    count = rng.choice([0, 1, 60, 60]) if images else 0
    corners = rng.uniform(-0.5 * side - 2, 1.5 * side + 2, (count, 4))
    kind = rng.integers(6, size=(count, 1))
    corners = np.where(kind < 3, np.round(2 * corners) / 2, corners)
    corners = np.where(kind == 3, corners + rng.choice([-1e6, 1e6]), corners)
    corners[:, 2:] = np.where(rng.random((count, 2)) < 0.15, corners[:, :2], corners[:, 2:])
    return np.hstack([rng.integers(max(images, 1), size=(count, 1)), corners / scale])


def roi_call(seed, dtype):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, [4, 10, 13, 6]) * (rng.random(4) > 0.08)
    scale = rng.choice([1, 0.25, 0.3])
    return {
        "x": normal(rng, shape, dtype),
        "rois": awkward_boxes(rng, shape[0], max(shape[1:3]), scale).astype(box_type(dtype)),
        "scale": np.array(scale, box_type(dtype)),
    }


def roi_specs(dtype):
    real = box_type(dtype)
    return {
        "x": spec(None, None, None, None, dtype=dtype),
        "rois": spec(None, None, dtype=real),
        "scale": spec(dtype=real),
    }


def assert_standard(made, operator):
    model = onnx.load(made.path)
    onnx.checker.check_model(model, full_check=True)
    assert not any(node.domain for node in model.graph.node) and operator in made.operators()


def dtypes(*quick):
    marks = {False: pytest.mark.exhaustive, True: ()}
    cases = [pytest.param(name, marks=marks[name in quick]) for name in TOLERANCES]
    return pytest.mark.parametrize("dtype", cases)


@dtypes("float32", "float64")
def test_roi_align(tmp_path, dtype):
    def model(x, rois, scale):
        return {
            f"y{ratio}_{aligned}": tfops.ops.roi_align(x, rois, (2, 3), scale, ratio - 1, aligned)
            for ratio in (0, 3)
            for aligned in (False, True)
        }

    made = converted(tmp_path, model, **roi_specs(dtype))
    assert_standard(made, "RoiAlign")
    calls = [roi_call(seed, dtype) for seed in (*SEEDS, *SEEDS)]
    for call in calls[len(SEEDS) :]:
        call["x"].flat[::23], call["x"].flat[3::29], call["x"].flat[7::31] = np.nan, -np.inf, np.inf
    assert_same(made, model, *calls, tolerance=TOLERANCES[dtype])


@dtypes("float32", "float16")
def test_roi_pool(tmp_path, dtype):
    def model(x, rois, scale):
        return {f"y{n}": tfops.ops.roi_pool(x, rois, (n, 3), scale) for n in (1, 7)}

    if dtype == "float64":
        return assert_declined(tmp_path, model, "RoiPool", "float64", **roi_specs(dtype))
    made = converted(tmp_path, model, **roi_specs(dtype))
    assert_standard(made, "MaxRoiPool")
    calls = [roi_call(seed, dtype) for seed in SEEDS]
    for call in calls[::2]:
        call["x"].flat[::3], call["x"].flat[::5], call["x"].flat[::11] = np.nan, -np.inf, np.inf
        call["rois"][:1, 1:] = np.array([-1, -1, 1, 1]) * (2**30 - 2**11) / call["scale"]
    assert_same(made, model, *calls)


@dtypes("float32")
def test_grid_sample(tmp_path, dtype):
    def model(x, grid):
        return {
            f"{padding}_{aligned}": tfops.ops.grid_sample(x, grid, "bilinear", padding, aligned)
            for padding in ("zeros", "border", "reflection")
            for aligned in (False, True)
        }

    specs = {"x": spec(None, None, None, None, dtype=dtype), "grid": spec(None, None, None, 2)}
    if dtype == "float64":
        return assert_declined(tmp_path, model, "GridSample", "float64", **specs)
    made = converted(tmp_path, model, **specs)
    assert_standard(made, "GridSample")
    calls = []
    for rng in map(np.random.default_rng, SEEDS):
        x = normal(rng, rng.integers([0, 1, 1, 1], [4, 7, 9, 5]), dtype)
        grid = 2 * normal(rng, (len(x), *rng.integers(12, size=2), 2), "float32")
        if rng.random() < 0.5:
            grid = np.round(grid * 8) / 8
            x.flat[::23], x.flat[3::29], x.flat[7::31] = np.nan, -np.inf, np.inf
            grid.flat[::7] = rng.choice([np.nan, np.inf, -3e38, 2**23 + 1], len(grid.flat[::7]))
        calls.append({"x": x, "grid": grid})
    assert_same(made, model, *calls, tolerance=TOLERANCES[dtype])


@dtypes("float32")
def test_multilevel_roi_align(tmp_path, dtype):
    def model(rois, **maps):
        maps = [maps[name] for name in sorted(maps)]
        settings = {"canonical_scale": 24.3, "canonical_level": 3}
        return {"y": tfops.ops.multilevel_roi_align(maps, rois, 2, SCALES, **settings)}

    real = box_type(dtype)
    maps = {f"x{i}": spec(None, None, None, 2, dtype=dtype) for i in range(3)}
    made = converted(tmp_path, model, rois=spec(None, 5, dtype=real), **maps)
    assert_standard(made, "RoiAlign")
    calls = []
    for rng in map(np.random.default_rng, SEEDS):
        call = {f"x{i}": normal(rng, (2, 16 >> i, 20 >> i, 2), dtype) for i in range(3)}
        calls.append({**call, "rois": awkward_boxes(rng, 2, 16, 1 / 4).astype(real)})
    # These boxes step across the borders between levels, one floating-point number at a time.
    for side in (24.3, 48.6):
        border = np.array(float(np.float32(side)) ** 2 * 2**-2e-6 / 32, real)
        widths = border + np.arange(-40, 40, dtype=real) * np.spacing(border)
        rois = np.array([[1, 0, 0, width, 32] for width in widths], real)
        calls.append({**calls[0], "rois": rois})
    assert_same(made, model, *calls, tolerance=TOLERANCES[dtype])

    swapped = {**calls[-1], "x0": calls[0]["x1"], "x1": calls[0]["x0"]}
    with pytest.raises(Exception, match="the finest level comes first"):
        made.run(swapped)


@needs_deform_conv
@dtypes("float32")
def test_deform_conv2d(tmp_path, dtype):
    rng = np.random.default_rng(0)
    filters, bias = normal(rng, (3, 2, 2, 6), dtype) / 4, normal(rng, 6, dtype)
    filters = filters.astype(bias.dtype)

    def model(x, offset, mask, every):
        convolve = tfops.ops.deform_conv2d
        return {
            "same": convolve(x, offset, filters, bias, (2, 3), "SAME", (1, 2), mask),
            "masked": convolve(x, offset, filters, None, (2, 3), "SAME", mask=mask),
            "padded": convolve(x, every, filters, None, 1, (2, 1), 2),
        }

    depths = {"x": 4, "offset": 24, "mask": 12, "every": 48}
    specs = {name: spec(None, None, None, depth, dtype=dtype) for name, depth in depths.items()}
    made = converted(tmp_path, model, **specs)
    assert_standard(made, "DeformConv")
    calls = []
    for rng in map(np.random.default_rng, SEEDS):
        images, height, width = rng.integers([0, 1, 1], [4, 9, 9])
        strided = (images, -(-height // 2), -(-width // 3))
        sizes = {"x": (images, height, width), "every": (images, height, width)}
        call = {n: normal(rng, (*sizes.get(n, strided), d), dtype) for n, d in depths.items()}
        for offset in (call["offset"], call["every"]):
            offset.flat[::3] = np.round(offset.flat[::3].astype("f") * 2)
            offset.flat[::17] = rng.choice([np.nan, np.inf, -np.inf, 6e4, -6e4])
        calls.append(call)
    assert_same(made, model, *calls, tolerance=TOLERANCES[dtype])


@needs_deform_conv
@pytest.mark.parametrize("height", [None, 3])
def test_deform_conv2d_with_padding_around_a_small_map(tmp_path, height):
    def model(x, offset):
        return {"y": tfops.ops.deform_conv2d(x, offset, tf.ones([3, 3, 2, 1]), [5.0], 1, (2, 1))}

    made = converted(tmp_path, model, x=spec(1, height, 4, 2), offset=spec(1, None, 4, 18))
    rng, rows = np.random.default_rng(0), height or 0
    shapes = {"x": (1, rows, 4, 2), "offset": (1, rows + 2, 4, 18)}
    call = {name: normal(rng, shape, "float32") for name, shape in shapes.items()}
    assert_same(made, model, call, tolerance=2e-5)


@pytest.mark.parametrize("name", ["roi_align", "roi_pool"])
def test_what_the_op_refuses_fails_there_too(tmp_path, name):
    def model(x, rois, scale):
        return {"y": getattr(tfops.ops, name)(x, rois, 2, scale)}

    made = converted(tmp_path, model, **roi_specs("float32"))
    box = [0, 0, 0, 2, 2]
    cases = [([index, *box[1:]], 1, "image index") for index in (-1, 2, 0.5, -0.4, np.nan, 1e30)]
    cases += [([*box[:4], corner], 1, "a corner") for corner in (np.nan, np.inf, -2e9)]
    cases += [(box, scale, "spatial_scale must") for scale in (0, -1, np.nan, np.inf)]
    cases += [([*box, 0], 1, "Reshape")]
    for row, scale, message in cases:
        call = {"x": np.ones((2, 4, 4, 1), "f"), "rois": np.float32([row])}
        call["scale"] = np.array(scale, "f")
        with pytest.raises(tf.errors.InvalidArgumentError):
            model(**call)
        with pytest.raises(Exception, match=message):
            made.run(call)


def test_boxes_by_image_keep_their_check(tmp_path):
    def model(x, boxes):
        return {"y": tfops.ops.roi_align(x, boxes, 2, 0.5, box_format="rel_yxyx")}

    made = converted(tmp_path, model, x=spec(None, 6, 8, 3), boxes=spec(None, None, 4))
    rng = np.random.default_rng(0)
    x, boxes = normal(rng, (3, 6, 8, 3), "float32"), rng.random((3, 5, 4), "f")
    assert_same(made, model, {"x": x, "boxes": boxes}, tolerance=2e-5)
    with pytest.raises(Exception, match=r"rois has boxes for \? images, but the features have"):
        made.run({"x": x, "boxes": boxes[:2]})


def assert_declined(folder, model, op, reason, **specs):
    with pytest.raises(converting.NoStandardOperator, match=f"{op}: .*{reason}") as raised:
        converted(folder, model, **specs)
    assert list(pickle.loads(pickle.dumps(raised.value)).ops) == [f"TfOps>{op}"]
    assert not (folder / "model.onnx").exists()


DECLINED = {
    "PsRoiPool": (lambda x, rois, scale: tfops.ops.ps_roi_pool(x, rois, 1), "no operator"),
    "RoiPool": (
        lambda x, rois, scale: tfops.ops.load().tf_ops_roi_pool(x, rois, scale, 2, 2).argmax,
        "uses its argmax",
    ),
    "RoiAlign": (
        lambda x, rois, scale: tfops.ops.load().tf_ops_roi_align(
            x, rois, scale, 2, 2, derivative=[1, 0]
        ),
        "derivatives",
    ),
    "MultilevelRoiAlign": (
        lambda x, rois, scale: tfops.ops.multilevel_roi_align([x], rois, 2, scale[None]),
        "not constants",
    ),
    "DeformConv2D": (
        lambda x, rois, scale: tfops.ops.deform_conv2d(x, x, tf.ones([1, 1, 2, 2])),
        "DeformConv",
    ),
}


@pytest.mark.parametrize("op", DECLINED)
def test_other_values_are_declined(tmp_path, op):
    function, reason = DECLINED[op]
    specs = roi_specs("float32")
    assert_declined(tmp_path, lambda **inputs: {"y": function(**inputs)}, op, reason, **specs)
