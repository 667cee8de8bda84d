"""What the detection ops refuse, and the empty inputs that they take."""

import re

import numpy as np
import pytest
import tensorflow as tf

import tf_custom_ops as tfops

MAP, ROIS = np.ones((2, 5, 6, 8), np.float32), np.float32([[0, 0, 0, 3, 3], [1, 1, 1, 4, 2]])
NAMES = ["roi_align", "multilevel_roi_align", "ps_roi_pool", "ps_roi_align"]
CONVOLUTION = {
    "input": np.ones((2, 5, 6, 4), np.float32),
    "offset": np.ones((2, 3, 4, 36), np.float32),
    "filters": np.ones((3, 3, 2, 6), np.float32),
    "mask": np.ones((2, 3, 4, 18), np.float32),
}


def refused(words):
    return pytest.raises(tf.errors.InvalidArgumentError, match=re.escape(words))


def raw(name, backward, features=MAP, rois=ROIS, scale=1.0, size=2, grad=None, **attrs):
    """The op or its gradient op, with no wrapper to shield it."""
    if name == "multilevel_roi_align":
        features, scale = [features, features], [scale, scale / 2]
    if backward and grad is None:
        grad = np.ones((len(rois), 2, 2, 2 if name.startswith("ps_") else 8), np.float32)
    op = getattr(tfops.ops.load(), f"tf_ops_{name}{backward}")
    return op(features, rois, scale, *[grad] * bool(backward), size, size, **attrs)


EVERY_ROI_OP = pytest.mark.parametrize(
    ("name", "backward"),
    [
        *((name, end) for name in NAMES for end in ("", "_grad")),
        *((name, "_box_grad") for name in NAMES if "align" in name),
    ],
)


@EVERY_ROI_OP
def test_forward_and_gradient_ops_name_a_bad_box(name, backward):
    for column, value, words in [
        (0, 2, "rois row 1 has image index 2, which is not a whole number in [0, 2)"),
        (0, -1, "image index -1,"),
        (0, 0.5, "image index 0.5,"),
        (0, np.nan, "image index nan,"),
        (2, np.nan, "rois row 1 has y1 = nan, which is not finite"),
        (3, -np.inf, "x2 = -inf, which is not finite"),
        (4, 2e9, "y2 = 2e+09, which is beyond the limit of 2^30"),
    ]:
        rois = ROIS.copy()
        rois[1, column] = value
        with refused(words):
            raw(name, backward, rois=rois)


@EVERY_ROI_OP
def test_forward_and_gradient_ops_name_a_bad_size(name, backward):
    for changes, words in [
        ({"features": MAP[0]}, "is [5, 6, 8], but must have rank 4"),
        ({"rois": ROIS[:, 1:]}, "rois is [2, 4] and must be [boxes, 5]"),
        ({"scale": 0.0}, "spatial_scale must be positive and finite, but is 0"),
        ({"scale": np.nan}, "spatial_scale must be positive and finite, but is nan"),
        ({"size": 0}, "pooled_height is 0, but"),
        ({"size": 65537}, "pooled_height is 65537, but"),
        *[({"sampling_ratio": 1025}, "sampling_ratio is 1025, but")] * ("align" in name),
        *[({"size": 3}, "a multiple of the number of bins")] * name.startswith("ps_"),
        *[({"grad": MAP}, "grad is [2, 5, 6, 8] and must be [boxes, ")] * bool(backward),
    ]:
        with refused(words):
            raw(name, backward, **changes)


@EVERY_ROI_OP
def test_empty_tensors_give_zeros_or_nothing(name, backward):
    for changes in [
        {"rois": ROIS[:0]},
        {"features": MAP[:0], "rois": ROIS[:0]},
        {"features": MAP[:, :0]},
        {"features": tf.zeros([2, 2**40, 0, 8]), "rois": ROIS * np.float32([1, 1, 1, 1e8, 1e8])},
    ]:
        for result in tf.nest.flatten(raw(name, backward, **changes)):
            assert not np.any(result)


@pytest.mark.parametrize(
    ("maps", "scales", "words"),
    [
        ([MAP, MAP[..., 1:]], [1, 0.5], "channels = 8, but features[1] is [2, 5, 6, 7]"),
        ([MAP, MAP[1:]], [1, 0.5], "images = 2, but features[1] is [1, 5, 6, 8]"),
        ([MAP[:, :3, :3], MAP], [1, 0.5], "the finest level comes first, but level 1 is larger"),
        ([MAP, MAP], [1], "spatial_scales is [1] and must be [levels]"),
        ([MAP, MAP], [0.5, 1], "half of the one before, but level 1 has 1 after 0.5"),
        ([MAP, MAP], [1, 0.25], "half of the one before, but level 1 has 0.25 after 1"),
    ],
)
def test_levels_must_fit_one_another(maps, scales, words):
    with refused(words):
        tfops.ops.multilevel_roi_align(maps, ROIS, 2, scales)


@pytest.mark.parametrize("features", [MAP, [], {"2": MAP}, [MAP, np.float64(MAP)]])
def test_levels_are_a_list_of_one_dtype(features):
    with pytest.raises(TypeError, match="features must"):
        tfops.ops.multilevel_roi_align(features, ROIS, 2, [1, 0.5])


@pytest.mark.parametrize("backward", ["", "_input_grad", "_filter_grad"])
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"input": (5, 6, 4)}, "input is [5, 6, 4], but must have rank 4"),
        ({"input": (2, 5, 6, 5)}, "multiple of the filters' input channels"),
        ({"input": (2, 5, 6, 0)}, "at least one input channel"),
        ({"input": (2, 6, 6, 4)}, "axis 1 must have the size 4: the height of the convolution"),
        ({"input": (1, 5, 6, 4)}, "images = 1, but offset is [2, 3, 4, 36]"),
        ({"filters": (3, 3, 1, 6)}, "a multiple of the number of groups"),
        ({"filters": (0, 3, 2, 6)}, "at least one row and one column"),
        ({"offset": (2, 3, 4, 27)}, "so offsets = 27; group_offsets = 18"),
        ({"offset": (2, 3, 4, 54)}, "a multiple of the number of offset groups"),
        ({"offset": (2, 3, 5, 36)}, "axis 2 must have the size 4: the width of the convolution"),
        ({"mask": (2, 3, 4, 9)}, "its axis 3 must have the size 18: one weight for each y and x"),
        ({"strides": [0, 1]}, "strides is [0, 1], but"),
        ({"padding": [-1, 0]}, "padding is [-1, 0], but"),
        ({"dilations": [1]}, "dilations is [1], but"),
    ],
)
def test_the_convolutions_ops_name_what_does_not_fit(backward, changes, words):
    changes = {k: tf.ones(v) if isinstance(v, tuple) else v for k, v in changes.items()}
    inputs = {**CONVOLUTION, **changes}
    last = {"grad": tf.ones([2, 3, 4, 6])} if backward else {}
    op = getattr(tfops.ops.load(), f"tf_ops_deform_conv2d{backward}")
    with refused(words):
        op(**inputs, **last)


def test_the_convolutions_wrapper_names_a_bad_argument():
    for changes, error, words in [
        ({"bias": tf.ones([5])}, tf.errors.InvalidArgumentError, r"bias is \[5\]"),
        ({"bias": tf.ones([6], tf.float64)}, TypeError, "bias is float64, but input is float32"),
        ({"input": tf.ones([2, 5, 6, 4], tf.int32)}, TypeError, "input must be one of"),
        ({"padding": "full"}, ValueError, "padding must be"),
        ({"strides": [1, 1, 1, 1]}, TypeError, "strides must be an integer or a pair"),
    ]:
        with pytest.raises(error, match=words):
            tfops.ops.deform_conv2d(**{**CONVOLUTION, **changes})
    with pytest.raises(ValueError, match=r"offset is \[2, 3, 4, 36\], .* the size 5") as caught:
        tf.function(lambda: tfops.ops.deform_conv2d(**CONVOLUTION, padding=1), autograph=False)()
    assert "padding = [1, 1]" in str(caught.value) and " * " not in str(caught.value)


@pytest.mark.parametrize(("images", "height", "out"), [(0, 3, 2), (2, 0, 2), (2, 3, 0)])
def test_an_empty_convolution_gives_the_bias(images, height, out):
    shapes = [(images, height, 3, 2), (images, height + 2, 5, 2), (1, 1, 2, out), (out,)]
    inputs = [tf.Variable(tf.ones(shape)) for shape in shapes]
    with tf.GradientTape() as tape:
        result = tfops.ops.deform_conv2d(*inputs, padding=1)
    *others, to_bias = tape.gradient(result, inputs)
    assert result.shape == (images, height + 2, 5, out)
    assert np.all(result == 1) and np.all(to_bias == images * (height + 2) * 5)
    assert [(g.shape, np.any(g)) for g in others] == [(shape, False) for shape in shapes[:3]]
