"""Every ROI op takes boxes by image, and in each format."""

import functools

import numpy as np
import pytest
import tensorflow as tf

import tf_custom_ops as tfops

FEATURES = np.random.default_rng(0).random((3, 8, 16, 4), np.float32)  # Of a 32 x 64 image.
CORNERS = np.sort(np.random.default_rng(1).integers(0, 32, (3, 2, 2, 2)), axis=2) * [2, 1]
DENSE = np.float32(CORNERS).reshape(3, 2, 4)
ROIS = np.hstack([np.float32([0, 0, 1, 1, 2, 2])[:, None], DENSE.reshape(6, 4)])
UNEVEN, KEPT = [DENSE[0], DENSE[1, :0], DENSE[2, 1:]], [0, 1, 5]


@pytest.fixture(
    params=["roi_pool", "roi_align", "multilevel_roi_align", "ps_roi_pool", "ps_roi_align"]
)
def pool(request):
    def call(rois, features=FEATURES, **options):
        function = getattr(tfops.ops, request.param)
        if request.param != "multilevel_roi_align":
            return function(features, rois, 2, 1 / 4, **options)
        maps = [features, features[:, ::2, ::2]]
        return function(maps, rois, 2, [1 / 4, 1 / 8], canonical_scale=32, **options)

    return call


def traced(function, *specs):
    return tf.function(lambda *inputs: function(*inputs), input_signature=specs, autograph=False)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
@pytest.mark.parametrize("box_dtype", [np.float32, np.float64])
def test_eager_tensors_give_the_same_bits_as_arrays(dtype, box_dtype):
    """Tensors of the right type skip the conversions, and 1/3 must still keep all its digits."""
    arrays = FEATURES.astype(dtype), ROIS.astype(box_dtype)
    expected = tfops.ops.roi_align(*arrays, 2, 1 / 3)
    call = functools.partial(tfops.ops.roi_align, *map(tf.constant, arrays), 2, 1 / 3)
    np.testing.assert_array_equal(call(), expected)
    np.testing.assert_array_equal(traced(call)(), expected)


@pytest.mark.parametrize(
    ("rois", "scale", "options", "text"),
    [
        (ROIS[:, 1:], 1.0, {}, "image index first"),
        (ROIS.astype(np.float16), 1.0, {}, "rois is float16"),
        (ROIS, 1e-60, {}, "does not fit in float32"),
        (ROIS, 1.0, {"image_size": 8}, "image_size is for"),
    ],
)
def test_eager_tensors_are_checked_too(rois, scale, options, text):
    with pytest.raises((TypeError, ValueError, tf.errors.InvalidArgumentError), match=text):
        tfops.ops.roi_align(tf.constant(FEATURES), tf.constant(rois), 2, scale, **options)


def test_dense_boxes_keep_their_leading_dimensions(pool):
    expected = pool(ROIS).numpy().reshape(3, 2, 2, 2, -1)
    np.testing.assert_array_equal(pool(DENSE), expected)
    np.testing.assert_array_equal(pool(tf.constant(DENSE, tf.int32)), expected)
    function = traced(pool, tf.TensorSpec([None] * 3), tf.TensorSpec([None, None, None, 4]))
    assert function.get_concrete_function().output_shapes == (None, None, *expected.shape[2:])
    np.testing.assert_array_equal(function(DENSE, FEATURES), expected)
    assert function(DENSE[:, :0], FEATURES).shape == (3, 0, *expected.shape[2:])


@pytest.mark.parametrize("ragged_rank", [1, 2])
def test_ragged_boxes_give_a_ragged_result(pool, ragged_rank):
    boxes = tf.ragged.constant([part.tolist() for part in UNEVEN], ragged_rank=ragged_rank)
    for function in (pool, traced(pool, tf.type_spec_from_value(boxes))):
        pooled = function(boxes)
        assert pooled.row_lengths().numpy().tolist() == [2, 0, 1]
        np.testing.assert_array_equal(pooled.values, pool(ROIS[KEPT]))


def test_a_ragged_batch_may_have_no_box_at_all(pool):
    assert pool(tf.ragged.constant([[], [], []])).to_list() == [[], [], []]


def test_a_list_by_image_is_joined(pool):
    expected = pool(ROIS[KEPT])
    for boxes in (UNEVEN, tuple(map(tf.constant, UNEVEN)), [part.tolist() for part in UNEVEN]):
        np.testing.assert_array_equal(pool(boxes), expected)
    np.testing.assert_array_equal(traced(pool, [tf.TensorSpec(None)] * 3)(UNEVEN), expected)
    np.testing.assert_array_equal(pool([[], [], DENSE[2]]), pool(ROIS[4:]))


def test_a_list_of_rows_is_still_a_matrix(pool):
    for rows in (ROIS.tolist(), list(ROIS), tf.unstack(ROIS)):
        np.testing.assert_array_equal(pool(rows), pool(ROIS))


@pytest.mark.parametrize(
    ("box_format", "boxes", "options"),
    [
        ("yxyx", DENSE[..., [1, 0, 3, 2]], {}),
        ("yxyx", ROIS[:, [0, 2, 1, 4, 3]], {}),
        ("rel_xyxy", DENSE / [64, 32, 64, 32], {}),
        ("rel_yxyx", ROIS[:, [0, 2, 1, 4, 3]] / [1, 32, 64, 32, 64], {}),
        ("rel_xyxy", list(DENSE / [2, 8, 2, 8]), {"image_size": (8, 2)}),
        ("rel_xyxy", DENSE / 4, {"image_size": 4}),
    ],
)
def test_each_format_names_the_same_boxes(pool, box_format, boxes, options):
    pooled = pool(boxes, box_format=box_format, **options)
    np.testing.assert_array_equal(np.ravel(pooled), np.ravel(pool(ROIS)))


def test_the_box_gradient_follows_the_format():
    def gradient(boxes, **options):
        boxes = tf.Variable(boxes, dtype=tf.float32)
        with tf.GradientTape() as tape:
            pooled = tfops.ops.roi_align(FEATURES, boxes, 2, 1 / 4, **options)
        return tape.gradient(pooled, boxes).numpy()

    expected = gradient(ROIS)
    assert not expected[:, 0].any() and expected[:, 1:].any()
    relative = gradient(DENSE[..., [1, 0, 3, 2]] / [32, 64, 32, 64], box_format="rel_yxyx")
    np.testing.assert_allclose(relative.reshape(6, 4), expected[:, [2, 1, 4, 3]] * [32, 64, 32, 64])


@pytest.mark.parametrize(
    ("boxes", "options", "words"),
    [
        (DENSE[:2], {}, "rois has boxes for 2 images, but the features have 3"),
        (UNEVEN * 2, {}, "rois has boxes for 6 images, but the features have 3"),
        (tf.RaggedTensor.from_tensor(DENSE[:1]), {}, "rois has boxes for 1 images"),
        (ROIS.reshape(3, 2, 5), {}, r"rank 3 must have the shape \(None, None, 4\)"),
        ([DENSE[0], ROIS, DENSE[2]], {}, r"rois\[1\] must have the shape \(None, 4\)"),
        (tf.ragged.constant([[[1, 2, 3]], [[1, 2, 3, 4, 5]], []]), {}, "must have 4 corners"),
        (tf.ragged.constant([[1, 2, 3, 4]]), {}, r"ragged rois must be \[images, None, 4\]"),
        (DENSE[0], {"box_format": "yxyx"}, r"rois is \[2, 4\] and must be \[boxes, 5\], with each"),
        (ROIS[:, :3], {"box_format": "yxyx"}, r"rois must have the shape \(None, 5\)"),
        (DENSE, {"box_format": "rel_xyxy", "image_size": [1, 2, 3]}, "image_size must have"),
        (DENSE, {"box_format": "rel_xyxy", "image_size": (5, 0)}, "image_size must be positive"),
    ],
)
def test_boxes_that_do_not_fit_are_refused(pool, boxes, options, words):
    with pytest.raises(tf.errors.InvalidArgumentError, match=words):
        pool(boxes, **options)


def test_a_graph_checks_the_number_of_images_as_soon_as_it_can(pool):
    with pytest.raises(ValueError, match="boxes for 2 images"):
        traced(pool, tf.TensorSpec([2, None, 4])).get_concrete_function()
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"boxes for\W+2\W+images"):
        traced(pool, tf.TensorSpec([None, None, 4]))(DENSE[:2])


def test_a_v1_graph_takes_boxes_by_image(pool):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        boxes = tf.compat.v1.placeholder(tf.float32, [None, None, 4])
        found = session.run(pool(boxes), {boxes: DENSE})
    np.testing.assert_array_equal(found, pool(DENSE))


def test_a_format_that_makes_no_sense_is_refused(pool):
    with pytest.raises(ValueError, match="box_format must be one of xyxy, yxyx, rel_xyxy"):
        pool(ROIS, box_format="xywh")
    with pytest.raises(ValueError, match="image_size is for a box_format with rel_"):
        pool(ROIS, image_size=(32, 64))
