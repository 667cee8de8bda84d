"""`tfops.export` from end to end in each format, and Keras's own `export`."""

import re
import shutil

import numpy as np
import pytest
import tensorflow as tf
from checking import normal
from exporting import (
    EVERY_FORMAT,
    FILE_FORMATS,
    mean_of_bins,
    needs_extra,
    path_for,
    run_as_printed,
)
from forking import run_forked
from support import FIXTURES, ROOT, code_blocks, run_tfops

import tf_custom_ops as tfops

keras = pytest.importorskip("keras", "3")
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("own_fallbacks")]


@pytest.fixture(scope="module")
def model(bin_mean):
    """A Keras model with a built-in op and a user's op."""
    images, boxes = keras.Input((None, None, 3), name="images"), keras.Input((2, 4), name="boxes")
    pooled = tfops.layers.RoiAlign(2, sampling_ratio=2)(keras.layers.Conv2D(4, 1)(images), boxes)
    means = bin_mean(keras.layers.Flatten()(pooled), 4)
    return keras.Model([images, boxes], keras.layers.Dense(3)(means))


def assert_runs_like(model, printed, folder):
    calls = [
        {"images": normal(n, 9 + n, 12, 3), "boxes": np.sort(abs(normal(n, 2, 4)) * 5)}
        for n in (1, 5)
    ]
    for inputs, (output,) in zip(calls, run_as_printed(printed, calls, folder)):
        np.testing.assert_allclose(output, model([*inputs.values()]), atol=1e-5)


@pytest.mark.parametrize("format", EVERY_FORMAT)
def test_a_model_runs_without_this_package(model, bin_mean, format, tmp_path, capfd):
    tfops.fallback(bin_mean)(mean_of_bins)
    made = tfops.export(model, path_for(format, tmp_path / "it's {here}"), format=format)
    # The converters print pages of progress.
    assert re.fullmatch(r"(tfops: building .*\n)*", "".join(capfd.readouterr()))
    assert [made.ops["TfOps>RoiAlign"], made.ops["BinMean"], len(made.libraries)] == {
        "onnx": ["standard operators", "a library", 1],
        "litert": ["a library", "a library", 3],  # The check of the batch size has its own.
        "tensorflow": ["its fallback", "its fallback", 0],
    }[format]
    assert {*made.path.parent.iterdir()} == {made.path, *made.libraries}
    assert_runs_like(model, str(made), tmp_path)


@pytest.mark.parametrize("format", FILE_FORMATS)
def test_keras_gives_one_valid_file_or_raises(model, bin_mean, format, tmp_path, capsys):
    path = path_for(format, tmp_path)
    with pytest.raises(tfops.ExportError, match=r"BinMean cannot go.*fallback.*tfops.export"):
        model.export(path, format=format)
    assert not [*tmp_path.iterdir()]
    tfops.fallback(bin_mean)(mean_of_bins)
    with pytest.raises(tfops.ExportError, match="does not take opset_version"):
        model.export(path, format, opset_version=13)
    model.export(path, format)
    assert [*tmp_path.iterdir()] == [path]
    assert_runs_like(model, capsys.readouterr().out, tmp_path)


@pytest.mark.parametrize("library", [None, False])
@pytest.mark.parametrize("format", FILE_FORMATS)
def test_an_image_may_have_no_boxes_and_an_op_may_sit_in_nested_control_flow(
    format, library, tmp_path
):
    @tf.function
    def pool(features, boxes):
        total = tfops.ops.roi_align(features, boxes, 2)
        for step in tf.range(tf.shape(features)[0]):
            if step % 2 == 1:
                total += tfops.ops.ps_roi_align(tf.tile(features, [1, 1, 1, 4]), boxes + 1, 2)
        return total

    def twice(features, boxes):
        return tf.reduce_sum(pool(features, boxes) * pool(-features, boxes * 2), 1)

    specs = [tf.TensorSpec([None, 6, 6, 3]), tf.TensorSpec([None, None, 4])]
    samples = [(normal(3, 6, 6, 3), np.sort(abs(normal(3, n, 4)) * 3)) for n in (2, 0)]
    path = path_for(format, tmp_path)
    made = tfops.export(twice, path, None, specs, library=library, samples=samples)
    assert set(made.ops) >= {"TfOps>RoiAlign", "TfOps>PsRoiAlign"}


@pytest.mark.parametrize("format", FILE_FORMATS)
def test_suppression_gives_only_the_boxes_that_it_keeps_even_under_xla(format, tmp_path):
    double = tf.function(lambda x: 2 * x, jit_compile=True)

    def detect(boxes, scores):
        return tf.image.non_max_suppression(double(boxes), scores, 5, 0.5, 0.5)

    made = tfops.export(
        detect, path_for(format, tmp_path), None, [tf.TensorSpec([99, 4]), tf.TensorSpec([99])]
    )
    boxes = np.float32(np.arange(99)[:, None] * 10 + [0, 0, 5, 5])
    call = {"boxes": boxes, "scores": np.float32(np.arange(99) == 7)}
    assert run_as_printed(str(made), [call], tmp_path)[0][0].tolist() == [7]


def test_a_keras_model_is_exported_as_it_predicts(tmp_path):
    flipping = keras.Sequential([keras.Input((1, 2, 1)), keras.layers.RandomFlip()])
    made, images = tfops.export(flipping, tmp_path, "tensorflow"), normal(50, 1, 2, 1)
    np.testing.assert_array_equal(tf.saved_model.load(str(made.path)).serve(images), images)


@needs_extra("onnx")
def test_a_file_of_another_kind_is_never_replaced(model, write):
    trained = write("model.keras", "weights")
    with pytest.raises(tfops.ExportError, match=r"may be no ONNX model.*ends in .onnx"):
        tfops.export(model, trained)
    with pytest.raises(tfops.ExportError, match="load_model"):
        tfops.export(trained, trained.with_suffix(".onnx"))
    assert trained.read_text() == "weights"


@needs_extra("onnx")
def test_keras_exports_other_models_itself(tmp_path, capsys):
    plain = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)])
    plain(normal(1, 3))
    plain.export(tmp_path / "plain.onnx", format="onnx", opset_version=13)
    assert (tmp_path / "plain.onnx").exists() and "compared" not in capsys.readouterr().out


@needs_extra("onnx")
def test_a_builtin_op_with_no_standard_operator_needs_no_library_unless_asked(tmp_path):
    def pool(features, boxes):
        return tfops.ops.ps_roi_align(features, boxes, 2)

    specs = [tf.TensorSpec([None, 8, 8, 8]), tf.TensorSpec([None, 5])]
    made = tfops.export(pool, tmp_path / "pool.onnx", input_signature=specs)
    assert made.libraries == [] and set(made.ops.values()) == {"its fallback"}
    made = tfops.export(pool, tmp_path / "pool.onnx", input_signature=specs, library=True)
    assert len(made.libraries) == 1 and set(made.ops.values()) == {"a library"}


@pytest.mark.parametrize("format", FILE_FORMATS)
def test_a_hand_written_kernel_needs_a_fallback(sample_ops, format, tmp_path):
    def total(x):
        return sample_ops.weighted_sum([x, x * x], 2.0)

    arguments = total, path_for(format, tmp_path), None, [tf.TensorSpec([])]
    with pytest.raises(tfops.ExportError, match=r"WeightedSum.*fallback.*hand-written OpKernel"):
        tfops.export(*arguments)
    tfops.fallback(sample_ops.weighted_sum)(lambda xs, weight: tf.add_n(xs) * weight)
    made = tfops.export(*arguments)
    assert run_as_printed(str(made), [{"x": np.array(3, np.float32)}], tmp_path) == [[24]]


@needs_extra("onnx")
def test_onnx_holds_one_signature(bin_mean, tmp_path):
    spec, holder = [tf.TensorSpec([None, 8])], tf.Module()
    holder.pool = tf.function(lambda x: bin_mean(x, 2), spec)
    holder.call_python = tf.function(lambda x: tf.numpy_function(np.abs, [x], x.dtype), spec)
    signatures = {"pool": holder.pool, "python": holder.call_python}
    tfops.save(holder, tmp_path / "saved", signatures, sources=False)
    with pytest.raises(tfops.ExportError, match="holds one signature, but the model has pool, py"):
        tfops.export(tmp_path / "saved", tmp_path / "pool.onnx")
    made = tfops.export(tmp_path / "saved", tmp_path / "pool.onnx", signatures="pool")
    assert made.ops == {"BinMean": "a library"}


@needs_extra("litert")
def test_an_earlier_releases_model_with_two_versions_of_an_op_exports(tmp_path):
    printed = run_tfops("export", FIXTURES / "saved_format_2", "old.tflite", cwd=tmp_path).stdout
    assert printed.count("load_delegate('") == len([*tmp_path.glob("libpower*.so")]) == 2


@needs_extra("onnx")
@needs_extra("litert")
def test_the_manuals_programs_run(tmp_path):
    shutil.copy(ROOT / "examples" / "bin_mean.cc", tmp_path)
    (tmp_path / "manual.py").write_text("\n".join(code_blocks("docs/exporting.md", "python")))
    assert "BinMean runs as a library" in run_forked(tmp_path / "manual.py", cwd=tmp_path).stdout
