"""The ops on rotated boxes in Keras, under XLA, in saved and exported models, and in checks."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from checking import normal
from exporting import EVERY_FORMAT, path_for
from forking import run_forked
from rotated_cases import hard_pairs, random_boxes, with_gradients

import tf_custom_ops as tfops

ops = tfops.ops
IMAGES, BOXES = normal(4, 9, 11, 3), random_boxes(0, 4, 3, spread=6)
exhaustive = pytest.mark.exhaustive
needs_keras_3 = pytest.mark.skipif(keras.__version__ < "3", reason="needs Keras 3")


def pooled_and_compared(images, boxes):
    overlaps = ops.box_iou_rotated(boxes, boxes[::-1])
    return ops.roi_align_rotated(images, boxes, (3, 1))[:, :, :, 0, 0] + overlaps


def selected(boxes):
    return ops.nms_rotated(boxes, boxes[:, 2], 0.1)


@pytest.fixture(params=["float32", "mixed_float16"])
def policy(request):
    keras.config.set_dtype_policy(request.param)
    yield keras.config.dtype_policy()
    keras.config.set_dtype_policy("float32")


@needs_keras_3
def test_a_keras_file_keeps_the_layer_and_the_functions(policy, tmp_path):
    images, boxes, flat = keras.Input((9, 11, 3)), keras.Input((3, 5)), keras.Input((5,))
    outputs = [
        tfops.layers.RoiAlignRotated((2, 3), 0.9, 2, aligned=False)(images, boxes),
        ops.roi_align_rotated(images, boxes, 2),
        ops.box_iou_rotated(boxes, boxes),
        selected(flat),
    ]
    shapes = [(None, 3, 2, 3, 3), (None, 3, 2, 2, 3), (None, 3, 3), (None,)]
    assert [output.shape for output in outputs] == shapes
    keras.Model([images, boxes, flat], outputs).save(tmp_path / "model.keras")
    pooled, _, overlaps, kept = keras.saving.load_model(tmp_path / "model.keras")(
        [IMAGES, BOXES, BOXES[:, 0]]
    )
    features = tf.cast(IMAGES, policy.compute_dtype)
    np.testing.assert_array_equal(
        pooled, ops.roi_align_rotated(features, BOXES, (2, 3), 0.9, 2, False)
    )
    np.testing.assert_array_equal(overlaps, ops.box_iou_rotated(BOXES, BOXES))
    np.testing.assert_array_equal(kept, selected(BOXES[:, 0]))


@needs_keras_3
def test_fit_regresses_boxes_by_their_overlap(policy):
    keras.utils.set_random_seed(0)
    images, boxes = keras.Input((9, 11, 3)), keras.Input((3, 5))
    pooled = tfops.layers.RoiAlignRotated(2)(keras.layers.Conv2D(4, 1)(images), boxes)
    head = keras.layers.Dense(5, kernel_initializer="zeros", dtype="float32")
    moved = keras.layers.Add(dtype="float32")([boxes, head(keras.layers.Reshape((3, 16))(pooled))])
    model = keras.Model([images, boxes], moved)
    model.compile(
        keras.optimizers.Adam(0.01), lambda a, b: 1 - ops.box_iou_rotated(a, b, matched=True)
    )
    losses = model.fit([IMAGES, BOXES], BOXES + np.float32(0.3), epochs=25, verbose=0).history[
        "loss"
    ]
    assert losses[-1] < losses[0] / 2


@needs_keras_3
def test_the_layer_refuses_boxes_that_batching_would_cut():
    images, rois = keras.Input((9, 11, 3)), keras.Input((6,))
    model = keras.Model([images, rois], tfops.layers.RoiAlignRotated(2)(images, rois))
    with pytest.raises(ValueError, match=r"as \[boxes, 6\].* \[images, boxes, 5\]"):
        model.predict([IMAGES, np.zeros((4, 6), np.float32)], verbose=0)


@pytest.mark.slow
def test_xla_runs_all_but_the_suppression():
    def answers(images, boxes):
        return with_gradients(pooled_and_compared, images, boxes)

    compiled = tf.function(answers, jit_compile=True)(IMAGES, BOXES)
    for actual, expected in zip(compiled, answers(IMAGES, BOXES)):
        np.testing.assert_allclose(actual, expected, atol=1e-5)
    with pytest.raises(tf.errors.InvalidArgumentError, match="depends on the data"):
        tf.function(selected, jit_compile=True)(tf.constant(BOXES[0]))


@exhaustive
def test_a_restored_model_trains_in_a_new_process(tmp_path):
    model = tf.Module()
    specs = [tf.TensorSpec([None, *array.shape[1:]]) for array in (IMAGES, BOXES)]
    model.run = tf.function(pooled_and_compared, input_signature=specs)
    model.select = tf.function(selected, input_signature=[tf.TensorSpec([None, 5])])
    tfops.save(model, tmp_path / "model")
    np.savez(tmp_path / "arrays", IMAGES, BOXES, *with_gradients(model.run, IMAGES, BOXES))
    code = f"""
        import numpy as np, tensorflow as tf, tf_custom_ops as tfops
        model = tfops.restore({str(tmp_path / "model")!r})
        arrays = np.load({str(tmp_path / "arrays.npz")!r})
        images, boxes, *expected = map(tf.constant, arrays.values())
        with tf.GradientTape() as tape:
            tape.watch([images, boxes])
            result = model.run(images, boxes)
        actual = [result, *tape.gradient(result, [images, boxes], result)]
        print(all(map(np.allclose, actual, expected)), model.select(boxes[0]).numpy())
    """
    assert run_forked(code).stdout == f"True {selected(BOXES[0]).numpy()}\n"


@exhaustive
@pytest.mark.parametrize("format", EVERY_FORMAT)
@pytest.mark.parametrize("library", [True, False])
def test_every_export_is_verified(format, library, tmp_path):
    """Thin boxes pass only if a fallback computes in float64, which LiteRT cannot."""
    if (format, library) == ("tensorflow", True):
        pytest.skip("stock TensorFlow loads no library")

    def model(images, boxes, a, b):
        overlaps = ops.box_iou_rotated(a, b, matched=True)
        return pooled_and_compared(images, boxes), overlaps, selected(a)

    kind = "general" if (format, library) == ("litert", False) else "thin"
    sample = (IMAGES, BOXES, *hard_pairs(0, np.float32)[kind])
    specs = [tf.TensorSpec([None, *array.shape[1:]]) for array in sample]
    path = path_for(format, tmp_path)
    made = tfops.export(model, path, format, specs, library=library, samples=[sample])
    assert path.exists()
    assert bool(made.libraries) == library


@exhaustive
@pytest.mark.parametrize(
    ("function", "inputs", "covered"),
    [
        (ops.box_iou_rotated, [BOXES[:2], random_boxes(1, 2, 9, spread=6)], ["IouGrad"]),
        (
            lambda a, b: ops.box_iou_rotated(a, b, matched=True),
            [BOXES, random_boxes(1, 4, 3, spread=6)],
            ["IouGrad"],
        ),
        (
            lambda boxes, scores, classes: ops.nms_rotated(boxes, scores, 0.2, classes=classes),
            [random_boxes(0, 70), normal(70), np.arange(70) % 2],
            ["Nms"],
        ),
        (
            lambda images, boxes: ops.roi_align_rotated(images, boxes, (2, 3)),
            [normal(2, 5, 6, 19), BOXES[:2]],
            ["RoiAlignGrad", "RoiAlignBoxGrad"],
        ),
    ],
    ids=["all pairs", "matched", "nms", "roi_align"],
)
def test_every_check_passes(function, inputs, covered):
    report = tfops.check(function, *inputs, sanitize=True)
    print(report)
    assert report.findings == []
    for name in covered:
        assert any(f"TfOps>Rotated{name}" in op for op in report["sanitizers"].covered)
