"""The ops on rotated boxes in Keras, and in exported models."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from checking import normal
from exporting import EVERY_FORMAT, path_for, run_as_printed
from rotated_cases import hard_pairs, random_boxes

import tf_custom_ops as tfops

ops = tfops.ops
IMAGES, BOXES = normal(4, 9, 11, 3), random_boxes(0, 4, 3, spread=6)
needs_keras_3 = pytest.mark.skipif(keras.__version__ < "3", reason="needs Keras 3")


@pytest.fixture(params=["float32", "mixed_float16"])
def policy(request):
    keras.config.set_dtype_policy(request.param)
    yield keras.config.dtype_policy()
    keras.config.set_dtype_policy("float32")


@needs_keras_3
def test_a_keras_file_keeps_the_layer(policy, tmp_path):
    images, boxes = keras.Input((9, 11, 3)), keras.Input((3, 5))
    pooled = tfops.layers.RoiAlignRotated((2, 3), 0.9, 2, aligned=False)(images, boxes)
    assert pooled.shape == (None, 3, 2, 3, 3)
    keras.Model([images, boxes], pooled).save(tmp_path / "model.keras")
    pooled = keras.saving.load_model(tmp_path / "model.keras")([IMAGES, BOXES])
    features = tf.cast(IMAGES, policy.compute_dtype)
    expected = ops.roi_align_rotated(features, BOXES, (2, 3), 0.9, 2, False)
    np.testing.assert_array_equal(pooled, expected)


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


@pytest.mark.exhaustive
@pytest.mark.parametrize("format", EVERY_FORMAT)
def test_the_overlap_of_thin_boxes_is_exported_with_its_digits(format, tmp_path):
    """That needs float64, in a fallback or in LiteRT's library."""
    a, b = hard_pairs(0, np.float32)["thin"]
    specs = [tf.TensorSpec([None, 5], name=name) for name in "ab"]
    made = tfops.export(
        lambda a, b: ops.box_iou_rotated(a, b), path_for(format, tmp_path), format, specs
    )
    ((overlaps,),) = run_as_printed(str(made), [{"a": a, "b": b}], tmp_path)
    np.testing.assert_allclose(overlaps, ops.box_iou_rotated(a, b), atol=1e-6)
