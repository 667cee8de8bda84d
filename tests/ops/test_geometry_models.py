"""Every geometry op in graphs, under XLA, in Keras, in saved and exported models, and in checks."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from checking import normal
from exporting import needs_extra, path_for, run_as_printed
from forking import run_forked
from rotated_cases import random_boxes

import tf_custom_ops as tfops
from tf_custom_ops import ops

INPUTS = {
    "images": normal(2, 5, 6, 3),
    "others": normal(2, 5, 6, 3, seed=1),
    "flow": normal(2, 5, 6, 2, seed=2),
    "volumes": normal(2, 3, 4, 3, 1),
    "space": normal(2, 1, 2, 5, 3) / 2,
    "theta": normal(2, 2, 3),
    "points": normal(2, 9, 3),
    "queries": normal(2, 4, 3, seed=1),
    "features": normal(2, 9, 5, seed=2),
    "boxes": random_boxes(0, 2, 3, spread=4),
    "targets": random_boxes(1, 2, 3, spread=4),
    "detections": random_boxes(2, 12, spread=6),
    "scores": normal(12),
}
# By name: the inputs, and the call.
CALLS = {
    "grid_sample": ("images flow", ops.grid_sample),
    "grid_sample_3d": ("volumes space", lambda x, y: ops.grid_sample(x, y, padding_mode="border")),
    "flow_warp": ("images flow", lambda x, y: ops.flow_warp(x, y, "bicubic", "reflection")),
    "affine_grid": ("theta", lambda theta: ops.affine_grid(theta, (3, 4))),
    "correlation": ("images others", lambda a, b: ops.correlation(a, b, 2, 3, 2)),
    "farthest": ("points", lambda points: ops.farthest_point_sample(points, 5)),
    "knn": ("points queries", lambda points, queries: ops.knn(points, queries, 3)),
    "ball_query": ("points queries", lambda points, queries: ops.ball_query(points, queries, 1, 3)),
    "chamfer": ("points queries", ops.chamfer_distance),
    "interpolate": ("points features queries", ops.knn_interpolate),
    "voxels": ("points features", lambda x, rows: ops.voxel_subsample(x, [1, 2, 9], rows)),
    "iou": ("boxes targets", ops.box_iou_rotated),
    "matched": ("boxes targets", lambda a, b: ops.box_iou_rotated(a, b, matched=True)),
    "nms": ("detections scores", lambda boxes, scores: ops.nms_rotated(boxes, scores, 0.2)),
    "align": ("images boxes", lambda images, boxes: ops.roi_align_rotated(images, boxes, (2, 3))),
}
HAVE_OPEN_SHAPES = ("voxels", "nms")
WITH_STATIC_SHAPES = [name for name in CALLS if name not in HAVE_OPEN_SHAPES]
COORDINATES = {"flow", "space", "theta", "points", "queries", "boxes", "targets", "detections"}
exhaustive = pytest.mark.exhaustive
needs_keras_3 = pytest.mark.skipif(keras.__version__ < "3", reason="needs Keras 3")


def call(name, inputs):
    names, function = CALLS[name]
    return tf.nest.flatten(function(*(inputs[each] for each in names.split())))


def flat(results):
    return tf.nest.flatten(results, expand_composites=True)


def run(inputs, names=CALLS):
    return flat([call(name, inputs) for name in names])


def with_gradients(function, inputs=INPUTS):
    inputs = tf.nest.map_structure(tf.convert_to_tensor, inputs)
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        results = function(inputs)
        loss = sum(tf.reduce_sum(tf.sin(y)) for y in results if y.dtype.is_floating)
    return [*results, *flat(tape.gradient(loss, inputs, unconnected_gradients="zero"))]


def assert_close(actual, expected):
    assert len(actual) == len(expected)
    for ours, wanted in zip(actual, expected):
        assert ours.shape == wanted.shape
        np.testing.assert_allclose(ours, wanted, rtol=1e-4, atol=1e-4)


def specs(shape_of):
    return {name: tf.TensorSpec(shape_of(x.shape), name=name) for name, x in INPUTS.items()}


def any_size(shape):
    return [None] * (len(shape) - 1) + [shape[-1] if len(shape) > 1 else None]


def test_every_geometry_function_is_called_here():
    concrete = tf.function(run, autograph=False).get_concrete_function(specs(tuple))
    used = {node.op for node in concrete.graph.as_graph_def().node}
    detection = ("TfOps>Roi", "TfOps>Ps", "TfOps>Multi", "TfOps>Deform", "TfOps>AffineGrid3D")
    forward = [n for n in ops.load().op_names if "Grad" not in n and not n.startswith(detection)]
    assert set(forward) - used <= {"TfOps>Require"}


@pytest.mark.parametrize(
    "shape_of", [lambda shape: [None] * len(shape), lambda _: None], ids=["sizes", "ranks"]
)
def test_unknown_shapes(shape_of):
    # Boxes of an unknown rank are taken to have an image index.
    signature = specs(shape_of) | {"boxes": tf.TensorSpec([None] * 3)}
    function = tf.function(lambda x: with_gradients(run, x), [signature], autograph=False)
    assert_close(function(INPUTS), with_gradients(run))


def test_known_shapes_give_known_shapes():
    function = tf.function(lambda x: run(x, WITH_STATIC_SHAPES), autograph=False)
    shapes = [y.shape for y in function.get_concrete_function(specs(tuple)).structured_outputs]
    assert shapes == [y.shape for y in run(INPUTS, WITH_STATIC_SHAPES)]


def test_forward_mode_and_vectorized_map():
    inputs = tf.nest.map_structure(tf.constant, INPUTS)
    with tf.autodiff.ForwardAccumulator(inputs, inputs) as forward:
        loss = sum(tf.reduce_sum(tf.sin(y)) for y in run(inputs) if y.dtype.is_floating)
    gradients = with_gradients(run)[-len(inputs) :]
    expected = sum(map(np.vdot, gradients, flat(inputs)))
    assert forward.jvp(loss).numpy() == pytest.approx(expected, rel=1e-4)

    halved = {name: x / 2 for name, x in inputs.items()}
    both = {name: tf.stack([inputs[name], halved[name]]) for name in inputs}
    mapped = tf.vectorized_map(lambda x: run(x, WITH_STATIC_SHAPES), both, warn=False)
    assert_close([y[1] for y in mapped], run(halved, WITH_STATIC_SHAPES))


@pytest.mark.slow
def test_xla_runs_all_whose_shapes_are_static(bridge):
    def answers(inputs):
        return with_gradients(lambda x: run(x, WITH_STATIC_SHAPES), inputs)

    assert_close(tf.function(answers, jit_compile=True, autograph=False)(INPUTS), answers(INPUTS))
    for name in HAVE_OPEN_SHAPES:
        with pytest.raises(tf.errors.InvalidArgumentError, match="depends on the data"):
            tf.function(run, jit_compile=True, autograph=False)(INPUTS, [name])


@pytest.fixture(params=["float32", "mixed_float16"])
def policy(request):
    keras.config.set_dtype_policy(request.param)
    yield request.param
    keras.config.set_dtype_policy("float32")


def keras_model(names=CALLS):
    inputs = {name: keras.Input(any_size(x.shape)[1:], name=name) for name, x in INPUTS.items()}
    return keras.Model(inputs, [y for name in names for y in call(name, inputs)])


@needs_keras_3
def test_a_keras_file_keeps_every_function(policy, tmp_path):
    keras_model().save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    assert_close(with_gradients(lambda x: flat(model(x))), with_gradients(run))


@needs_keras_3
def test_a_sequential_model_keeps_a_function_in_a_lambda(tmp_path):
    layer = keras.layers.Lambda(ops.affine_grid, arguments={"size": (3, 4)})
    keras.Sequential([keras.Input((2, 3)), layer]).save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    assert_close([model(INPUTS["theta"])], call("affine_grid", INPUTS))


@pytest.mark.parametrize("name", CALLS)
def test_coordinates_in_16_bits_are_refused(name):
    for key in COORDINATES.intersection(CALLS[name][0].split()):
        with pytest.raises(TypeError, match="is float16"):
            call(name, INPUTS | {key: np.float16(INPUTS[key])})


@needs_keras_3
@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
def test_a_model_that_rounds_coordinates_on_their_way_in_is_refused(wrap):
    points = keras.Input((9, 3))
    inner = keras.Model(points, ops.farthest_point_sample(points, 2))

    class Outer(keras.Model):
        def call(self, points):
            return inner(points)

    with pytest.raises(TypeError, match="points was cast to float16 and back"):
        wrap(Outer(dtype="mixed_float16"))(tf.constant(INPUTS["points"]))


@pytest.mark.slow
def test_a_restored_model_trains_without_a_compiler(tmp_path, no_compiler):
    model = tf.Module()
    model.run = tf.function(lambda x: run(x), [specs(any_size)], autograph=False)
    tfops.save(model, tmp_path / "model")
    np.savez(tmp_path / "inputs", **INPUTS)
    code = """
        import numpy as np, tensorflow as tf, tf_custom_ops as tfops
        model = tfops.restore("model")
        inputs = {name: tf.constant(x) for name, x in np.load("inputs.npz").items()}
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            results = model.run(inputs)
            loss = sum(tf.reduce_sum(tf.sin(y)) for y in results if y.dtype.is_floating)
        gradients = tape.gradient(loss, inputs, unconnected_gradients="zero")
        np.savez("results", *results, *tf.nest.flatten(gradients))
    """
    run_forked(code, cwd=tmp_path, **no_compiler)
    with np.load(tmp_path / "results.npz") as results:
        assert_close([*results.values()], with_gradients(run))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("format", "library"),
    [
        # Converting so many fallbacks takes minutes, and each has its own tests.
        pytest.param(name, library, marks=[needs_extra(name), *[exhaustive] * (not library)])
        for name in ("onnx", "litert", "tensorflow")
        for library in (True, False)
        if (name, library) != ("tensorflow", True)
    ],
)
def test_an_export_runs_without_this_package(format, library, tmp_path):
    def model(*inputs):
        return {f"y{i:02}": y for i, y in enumerate(run(dict(zip(INPUTS, inputs))))}

    path, signature = path_for(format, tmp_path), [*specs(any_size).values()]
    made = tfops.export(
        model, path, format, signature, samples=[(*INPUTS.values(),)], library=library
    )
    assert bool(made.libraries) == library
    others = {name: 0.7 * x[1:] for name, x in INPUTS.items()}
    (outputs,) = run_as_printed(str(made), [others], tmp_path)
    assert_close(outputs, run(others))


@exhaustive
@pytest.mark.parametrize("name", CALLS)
def test_every_check_passes(name):
    names, function = CALLS[name]
    inputs = [INPUTS[each] for each in names.split()]
    report = tfops.check(function, *inputs, sanitize=True)
    assert (report.findings, report["sanitizers"].status) == ([], "passed"), report
