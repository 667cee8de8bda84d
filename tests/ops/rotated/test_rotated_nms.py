"""Non-maximum suppression of rotated boxes."""

import numpy as np
import pytest
import tensorflow as tf
from rotated_cases import greedy_nms, hard_pairs, random_boxes

import tf_custom_ops as tfops

nms = tfops.ops.nms_rotated
APART = [[10 * i, 0, 1, 1, 0] for i in range(6)]


def assert_greedy(boxes, scores, threshold, classes=None):
    expected = greedy_nms(
        tfops.ops.box_iou_rotated(boxes, boxes).numpy(), scores, threshold, classes
    )
    selected = nms(boxes, scores, threshold, classes=classes)
    assert selected.dtype == tf.int32
    assert selected.numpy().tolist() == expected
    for limit in (0, 3, tf.constant(3), 10**30):
        first = nms(boxes, scores, threshold, classes=classes, max_output_size=limit)
        assert first.numpy().tolist() == expected[: int(limit)]


@pytest.mark.parametrize("count", [0, 1, 32, 33, 65, 700])
@pytest.mark.parametrize("threshold", [0, 0.1, 0.5, 1])
def test_it_follows_the_matrix_of_overlaps(count, threshold):
    rng = np.random.default_rng(count)
    boxes = random_boxes(count, count, spread=count**0.5 * 2, dtype=rng.choice(["f4", "f8"]))
    scores = rng.normal(size=count).round(1)
    assert_greedy(boxes, scores, threshold)
    assert_greedy(boxes, scores, threshold, rng.choice([-1, 0, 2**40], count))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_hard_and_spoiled_boxes(dtype):
    boxes = np.concatenate([part for pair in hard_pairs(0, dtype, 12).values() for part in pair])
    rng = np.random.default_rng(0)
    spoiled = rng.integers(len(boxes), size=40), rng.integers(5, size=40)
    boxes[spoiled] = rng.choice([np.nan, np.inf, -np.inf, 0, -3, np.finfo(dtype).max], 40)
    for threshold in (0, 1e-9, 0.5, 0.9999999):
        assert_greedy(boxes, rng.random(len(boxes)), threshold)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_overlap_that_equals_the_threshold_suppresses_nothing(dtype):
    for boxes in random_boxes(0, 30, 2, spread=1, dtype=dtype):
        overlap = tfops.ops.box_iou_rotated(*boxes, matched=True).numpy()
        assert len(nms(boxes, [2, 1], overlap)) == 2
        assert len(nms(boxes, [2, 1], np.nextafter(overlap, dtype(0)))) == 1


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float32, tf.float64])
def test_the_order_of_special_scores(dtype):
    scores = tf.cast([-0.0, np.nan, -np.inf, 0.0, np.inf, -0.0], dtype)
    assert nms(APART, scores, 0.5).numpy().tolist() == [4, 0, 3, 5, 2]


@pytest.mark.parametrize(
    "scores", [[1.0, 1 + 1e-12], np.int32([2**30, 2**30 + 1]), [2**40, 2**40 + 1]]
)
def test_scores_are_never_narrowed(scores):
    assert nms(APART[:2], scores, 0.5).numpy().tolist() == [1, 0]


def test_many_boxes_with_outliers():
    """Each box has a worse twin, and all pairs would take 160 GB."""
    cells = np.mgrid[:400, :250].reshape(2, -1).T * 12.0
    boxes = random_boxes(0, len(cells), spread=0) + np.c_[cells, np.zeros((len(cells), 3))]
    boxes[:2] = [[1e30, -1e30, 1, 1, 0], [0, 0, 1e6, 1e6, 1]]
    scores = np.random.default_rng(0).random(len(boxes))
    selected = nms(np.r_[boxes, boxes], np.r_[scores - 1, scores], 0.5)
    np.testing.assert_array_equal(selected, len(boxes) + np.argsort(-scores))


def test_in_a_graph_that_knows_nothing_and_under_a_tape():
    @tf.function(input_signature=[tf.TensorSpec(None)] * 3)
    def best(boxes, scores, threshold):
        return tf.gather(scores, nms(boxes, scores, threshold))

    scores = tf.constant([1.0, 2.0, 3.0])
    with tf.GradientTape() as tape:
        tape.watch(scores)
        selected = best(tf.constant([APART[0], *APART[:2]], tf.float32), scores, 0.5)
    np.testing.assert_array_equal(tf.convert_to_tensor(tape.gradient(selected, scores)), [0, 1, 1])
    assert nms([], [], 0.5, classes=[]).shape == (0,)


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        *(({"iou_threshold": t}, None, "from 0 to 1") for t in (-0.1, 1.5, np.nan)),
        ({"max_output_size": -1}, None, "must not be negative"),
        ({"max_output_size": -(10**30)}, None, "at least 0"),
        ({"max_output_size": 2.5}, TypeError, "must be an integer"),
        ({"scores": [1.0]}, None, "scores"),
        ({"scores": np.ones(6, bool)}, TypeError, "real numbers"),
        ({"classes": [1]}, None, "classes"),
        ({"classes": np.ones(6)}, TypeError, "classes must be integers"),
        ({"boxes": [APART]}, None, "boxes"),
        ({"boxes": np.float16(APART)}, TypeError, "boxes is float16"),
    ],
)
def test_bad_arguments(changes, error, words):
    with pytest.raises(error or tf.errors.InvalidArgumentError, match=words):
        nms(**{"boxes": APART, "scores": np.ones(6), "iou_threshold": 0.5, **changes})
