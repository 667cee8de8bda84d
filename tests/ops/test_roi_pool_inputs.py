"""Bad, empty and extreme inputs."""

import re

import numpy as np
import pytest
import tensorflow as tf

import tf_custom_ops as tfops

FEATURES = np.arange(128, dtype=np.float32).reshape(2, 8, 8, 1)
BOX = [0, 1, 1, 5, 5]


def refuses(text):
    return pytest.raises(tf.errors.InvalidArgumentError, match=re.escape(text))


def call_gradient(**changes):
    inputs = {
        "features_shape": FEATURES.shape,
        "rois": np.float32([BOX, BOX]),
        "argmax": np.full((2, 2, 2, 1), -1, np.int32),
        "grad": np.ones((2, 2, 2, 1), np.float32),
        "spatial_scale": 1.0,
        "pooled_height": 2,
        "pooled_width": 2,
    }
    return tfops.ops.load().tf_ops_roi_pool_grad(**{**inputs, **changes})


@pytest.mark.parametrize(
    ("column", "value", "text"),
    [
        (0, 2, "image index 2"),
        (0, -1, "image index -1"),
        (0, 0.5, "image index 0.5"),
        (0, 1.0000001, "image index 1.0000001"),
        (0, np.nan, "image index nan"),
        (0, 3e38, "image index 3e+38"),
        (1, np.nan, "x1 = nan"),
        (2, -np.inf, "y1 = -inf"),
        (3, np.inf, "x2 = inf"),
        (4, 2.0**31, "y2 = 2.1474836e+09"),
        (1, -3e38, "x1 = -3e+38"),
    ],
)
def test_a_bad_box_is_named_by_row_and_value(column, value, text):
    rois = np.float32([BOX, BOX])
    rois[1, column] = value
    with refuses(f"rois row 1 has {text}"):
        tfops.ops.roi_pool(FEATURES, rois, 2)
    with refuses(f"rois row 1 has {text}"):
        call_gradient(rois=rois)


@pytest.mark.parametrize(
    ("features", "rois", "size", "scale", "text"),
    [
        (FEATURES[0], [BOX], 2, 1, "features is [8, 8, 1], but must have rank 4"),
        (FEATURES, BOX, 2, 1, "rois is [5], but must have rank 2"),
        (FEATURES, [BOX[1:]], 2, 1, "rois is [1, 4] and must be [boxes, 5]"),
        (FEATURES, [BOX], 0, 1, "pooled_height is 0, but"),
        (FEATURES, [BOX], (2, -1), 1, "pooled_width is -1, but"),
        (FEATURES, [BOX], 2**40, 1, "from 1 to 65536"),
        (FEATURES, [BOX], 2, 0, "spatial_scale must be positive and finite, but is 0"),
        (FEATURES, [BOX], 2, np.nan, "but is nan"),
        (FEATURES, [BOX], 2, [1, 1], "spatial_scale is [2], but must have rank 0"),
        (FEATURES, [BOX], 2, 1e30, "beyond the limit"),
        (np.zeros((1, 2**16, 2**15, 0), np.float32), [BOX], 2, 1, "only 2147483647 pixels"),
    ],
)
def test_bad_arguments(features, rois, size, scale, text):
    with refuses(text):
        tfops.ops.roi_pool(features, rois, size, scale)


@pytest.mark.parametrize(("features", "rois"), [([8, 8, 1], [1, 5]), (None, [5]), (None, [1, 4])])
def test_bad_shapes_are_found_while_tracing_or_else_when_run(features, rois):
    function = tf.function(lambda x, boxes: tfops.ops.roi_pool(x, boxes, 2), autograph=False)
    words = r"must have rank|must be \[boxes, 5\]"
    with pytest.raises(ValueError, match=words):
        function.get_concrete_function(tf.TensorSpec(features), tf.TensorSpec(rois))
    traced = function.get_concrete_function(tf.TensorSpec(None), tf.TensorSpec(None))
    with pytest.raises(tf.errors.InvalidArgumentError, match=words):
        traced(tf.zeros(features or FEATURES.shape), tf.zeros(rois))


@pytest.mark.parametrize("size", [2.5, (1, 2, 3), "7", None])
def test_an_output_size_of_the_wrong_kind(size):
    with pytest.raises(TypeError, match="output_size must be an integer or a pair"):
        tfops.ops.roi_pool(FEATURES, [BOX], size)


def test_integer_features_are_refused():
    with pytest.raises(TypeError, match="not int32"):
        tfops.ops.roi_pool(tf.zeros([1, 2, 2, 1], tf.int32), [BOX], 2)


@pytest.mark.parametrize("convert", [list, np.int64, np.float64, tf.constant, tf.Variable])
def test_boxes_of_any_numeric_type(convert):
    pooled = tfops.ops.roi_pool(FEATURES, convert([BOX]), np.int64(1), tf.constant(0.5, tf.float64))
    assert pooled.numpy().item() == 3 * 8 + 3


@pytest.mark.parametrize(
    ("changes", "text"),
    [
        ({"features_shape": [2, 8, 8]}, "features_shape is [3] and must be [4]"),
        ({"features_shape": [2, -8, 8, 1]}, "features_shape[1] is -8, but a size cannot be"),
        ({"features_shape": [2**40, 2**40, 2**40, 1]}, "the shape of features_grad is too large"),
        ({"features_shape": [2**56, 8, 8, 1]}, "the shape of features_grad is too large"),
        ({"features_shape": [2, 8, 8, 3]}, "features_shape[3] = 3, but argmax is [2, 2, 2, 1]"),
        ({"argmax": np.zeros(8, np.int32)}, "argmax is [8], but must have rank 4"),
        ({"grad": np.zeros((1, 2, 2, 1), np.float32)}, "boxes = 2, but grad is [1, 2, 2, 1]"),
        ({"rois": np.zeros((2, 4), np.float32)}, "must be [boxes, 5]"),
        ({"pooled_width": 0}, "pooled_width is 0, but"),
        ({"argmax": np.full((2, 2, 2, 1), 2**31 - 1, np.int32)}, "[0, 0, 0, 0] is 2147483647"),
        ({"argmax": np.full((2, 2, 2, 1), -(2**31), np.int32)}, "is -2147483648"),
        (
            {"features_shape": [2, 0, 8, 1], "argmax": np.zeros((2, 2, 2, 1), np.int32)},
            "argmax[0, 0, 0, 0] is 0",
        ),
        (
            {"features_shape": [2, 256, 256, 1], "argmax": np.zeros((2, 2, 2, 1), np.uint16)},
            "only 65535 pixels",
        ),
    ],
)
def test_the_gradient_op_checks_its_inputs(changes, text):
    with refuses(text):
        call_gradient(**changes)


def test_an_impossible_allocation_is_an_error():
    with pytest.raises(tf.errors.ResourceExhaustedError, match="machine's memory"):
        call_gradient(features_shape=[2**44, 8, 8, 1])


@pytest.mark.parametrize("corner", [1e7, 2.0**30])
def test_huge_boxes_are_clipped_to_the_map(corner):
    pooled = tfops.ops.roi_pool(FEATURES, [[1, 0, 0, corner, corner], [0] + [-corner] * 4], 2)
    assert pooled.numpy().reshape(2, 4).tolist() == [[127, 0, 0, 0], [0, 0, 0, 0]]


@pytest.mark.parametrize("dtype", [tf.float32, tf.float16])
@pytest.mark.parametrize(
    ("shape", "rois"),
    [
        ([2, 8, 8, 3], np.zeros((0, 5))),
        ([2, 8, 8, 3], []),
        ([0, 8, 8, 3], []),
        ([1, 0, 8, 3], [BOX]),
        ([1, 8, 0, 32], [BOX]),
        ([1, 8, 8, 0], [BOX]),
    ],
)
def test_empty_inputs_give_zeros(shape, rois, dtype):
    features = tf.ones(shape, dtype)
    with tf.GradientTape() as tape:
        tape.watch(features)
        pooled = tfops.ops.roi_pool(features, rois, (2, 3))
    assert pooled.shape == [len(rois), 2, 3, shape[3]]
    gradient = tape.gradient(pooled, features)
    assert gradient.shape == shape
    assert not pooled.numpy().any()
    assert not gradient.numpy().any()
