"""No argument of a built-in op is rounded, truncated or overflows on its way to the kernel."""

import re

import numpy as np
import pytest
import tensorflow as tf

import tf_custom_ops as tfops

MAP, ROIS = np.ones((1, 4, 4, 1), np.float32), np.float32([[0, 0, 0, 3, 3]])
ROI = {"features": MAP, "rois": ROIS, "output_size": 1}
CALLS = {
    **dict.fromkeys(["roi_pool", "roi_align", "ps_roi_pool", "ps_roi_align"], ROI),
    "multilevel_roi_align": {**ROI, "features": [MAP], "spatial_scales": [1]},
    "deform_conv2d": {"input": MAP, "offset": np.tile(MAP, 2), "filters": MAP[:, :1, :1]},
}
ROI_OPS = [op for op in CALLS if "roi" in op]
SHORT = pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])


def call(op, **changes):
    return getattr(tfops.ops, op)(**{**CALLS[op], **changes})


@SHORT
@pytest.mark.parametrize("op", ROI_OPS)
def test_16_bit_boxes_are_refused_in_every_form(op, dtype):
    rows = tf.cast(ROIS, dtype)
    dense = rows[None, :, 1:]
    ragged = [tf.RaggedTensor.from_tensor(dense, ragged_rank=rank) for rank in (1, 2)]
    for rois in (rows, rows.numpy(), tf.Variable(rows), list(rows), dense, list(dense), *ragged):
        with pytest.raises(TypeError, match=f"rois is {dtype.name}.* in float32"):
            call(op, rois=rois)
    with pytest.raises(TypeError, match=f"image_size is {dtype.name}"):
        call(op, box_format="rel_xyxy", image_size=tf.cast([4, 4], dtype))


@SHORT
def test_a_graph_may_widen_boxes_that_it_did_not_round(dtype):
    align = tf.function(lambda rois: call("roi_align", rois=tf.cast(rois, tf.float32)))
    assert align(tf.cast(ROIS, dtype)) == 1
    with pytest.raises(TypeError, match="and back"):
        tf.function(lambda x: call("roi_align", rois=tf.cast(tf.cast(x, dtype)[:1], x.dtype)))(ROIS)


@SHORT
def test_float32_offsets_go_with_a_16_bit_input(dtype):
    rng = np.random.default_rng(0)
    shapes = [(1, 2, 200, 3), (1, 1, 3, 2), (2,), (1, 2, 200, 1)]
    short = [tf.cast(rng.normal(size=shape), dtype) for shape in shapes]
    offset = np.tile(np.float32([0.1, 70.3]), (1, 2, 200, 1))

    def answers(x, filters, bias, mask):
        watched = tf.Variable(offset)
        with tf.GradientTape() as tape:
            y = tfops.ops.deform_conv2d(x, watched, filters, bias, mask=mask)
        assert np.array_equal(y, tfops.ops.deform_conv2d(x, offset, filters, bias, mask=mask))
        return y, tape.gradient(y, watched)

    (y, slope), (wide_y, wide_slope) = answers(*short), answers(*map(np.float32, short))
    assert y.dtype == dtype and np.array_equal(y, tf.cast(wide_y, dtype))
    assert np.any(slope) and np.array_equal(slope, wide_slope)


@pytest.mark.parametrize("value", [2**31, 2**64, -(2**64)])
@pytest.mark.parametrize(
    ("op", "name"),
    [
        *((op, "output_size") for op in ROI_OPS),
        *((op, "sampling_ratio") for op in ROI_OPS if "align" in op),
        ("multilevel_roi_align", "canonical_level"),
        *(("deform_conv2d", name) for name in ("strides", "padding", "dilations")),
    ],
)
def test_an_integer_that_does_not_fit_is_named(op, name, value):
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"{name} is {value}, but must be"):
        call(op, **{name: value})


@pytest.mark.parametrize("value", [1e40, 1e-50, 10**40, np.float64(1e-40)])
@pytest.mark.parametrize(
    ("op", "name"),
    [
        *((op, "spatial_scale") for op in ROI_OPS if not op.startswith("multi")),
        ("multilevel_roi_align", "spatial_scales"),
        ("multilevel_roi_align", "canonical_scale"),
        ("roi_pool", "image_size"),
    ],
)
def test_a_float_that_does_not_fit_is_named(op, name, value):
    words = re.escape(f"{name} is {float(value)}, which does not fit in float32")
    with pytest.raises(tf.errors.InvalidArgumentError, match=words):
        call(op, box_format="rel_xyxy", **{name: [value] if name.endswith("s") else value})


def test_a_scale_has_the_range_of_the_features():
    rois = np.float64(ROIS) * 1e50
    assert call("roi_align", features=np.float64(MAP), rois=rois, spatial_scale=1e-50) == 1


def test_a_corner_beyond_64_bits_is_named():
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"x2 = 1\.8.* beyond the limit"):
        call("roi_align", rois=[[0, 0, 0, 2**64, 1]])


def test_a_fraction_is_no_integer():
    with pytest.raises(TypeError, match="sampling_ratio must be an integer"):
        call("roi_align", sampling_ratio=2.5)
