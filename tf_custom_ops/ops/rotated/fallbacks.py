"""The ops on rotated boxes in stock TensorFlow ops, for runtimes that cannot load the kernels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..common.stock.checks import all_of, require, require_equal
from ..common.stock.chunks import map_in_chunks
from ..common.stock.tensors import dimensions, new_axes, with_rank, with_zero_row
from .overlap import Boxes, overlap
from .samples import rotated_roi_align

_TENSORS_A_PAIR = 32  # About as many are alive at once.


def rotated_iou(*, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    # The leading 1 keeps the shapes' slices from being empty.
    shape_a, shape_b = (tf.concat([[1], tf.shape(boxes)], 0) for boxes in (a, b))
    checks = require(
        all_of(tf.equal(tf.rank(a), tf.rank(b)), tf.equal(shape_a[:-2], shape_b[:-2])),
        "a and b must have the same leading dimensions",
    )
    checks += require_equal([shape_a[-1], shape_b[-1]], [5, 5], "a box must have 5 columns")
    rows, columns = shape_a[-2], shape_b[-2] + checks
    first, second = (Boxes.with_spare(tf.reshape(boxes, [-1, 5])) for boxes in (a, b))

    def compute(chosen: tf.Tensor, _: tf.Tensor) -> tf.Tensor:
        chosen = new_axes(chosen, 1)
        others = chosen // tf.maximum(rows, 1) * columns + tf.range(tf.maximum(columns, 1))
        own, other = first.at(chosen), second.at(tf.minimum(others, tf.size(second.x) - 1))
        iou = tf.cast(overlap(own, other), a.dtype)
        return tf.where(own.is_finite & other.is_finite, iou, tf.constant(float("nan"), a.dtype))

    alike = tf.zeros(tf.shape(first.x), tf.int32)
    iou = map_in_chunks(
        compute,
        sizes=alike,
        extents=[alike],
        cost=lambda _: _TENSORS_A_PAIR * tf.cast(columns, tf.float32),
        shape=[tf.maximum(columns, 1)],
        dtype=a.dtype,
    )
    shape = tf.concat([tf.shape(a)[:-1], [columns]], 0)
    return tf.reshape(tf.gather(iou, tf.range(columns), axis=1), shape)


def rotated_nms(
    *,
    boxes: tf.Tensor,
    scores: tf.Tensor,
    iou_threshold: tf.Tensor,
    max_output_size: tf.Tensor,
    classes: tf.Tensor | None = None,
) -> tf.Tensor:
    iou_threshold, max_output_size = with_rank(iou_threshold, 0), with_rank(max_output_size, 0)
    count, columns = dimensions(boxes, 2)
    sizes = [dimensions(part, 1)[0] for part in (scores, classes) if part is not None]
    checks = require_equal([columns], [5], "a box must have 5 columns")
    checks += require_equal(sizes, [count] * 2, "scores and classes must have one entry a box")
    checks += require(
        all_of(iou_threshold >= 0, iou_threshold <= 1), "iou_threshold must be from 0 to 1"
    )
    checks += require(max_output_size >= 0, "max_output_size must not be negative")
    limit = tf.cast(tf.minimum(max_output_size, tf.cast(count, tf.int64)), tf.int32)

    places = tf.range(count + 1) + checks
    scores = with_zero_row(with_rank(scores, 1))
    is_ranked = (scores < 0) | (scores >= 0)
    # This replaces NaN, and -0, which some runtimes sort below 0.
    scores = tf.where((scores < 0) | (scores > 0), scores, tf.zeros_like(scores))
    order = tf.math.top_k(tf.gather(scores, places), count + 1).indices
    ranked = Boxes.with_spare(with_rank(boxes, 2)).at(order)
    labels = None if classes is None else tf.gather(with_zero_row(with_rank(classes, 1)), order)
    reach = 1.01 * (ranked.half_width + ranked.half_height)

    def select_best(is_open: tf.Tensor, kept: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        best = tf.reduce_min(
            tf.where(is_open, places, tf.zeros_like(places) + count), keepdims=True
        )
        box, is_best = ranked.at(best), tf.equal(places, best)
        distance = tf.maximum(tf.abs(ranked.x - box.x), tf.abs(ranked.y - box.y))
        is_near = is_open & (distance <= reach + tf.gather(reach, best))
        if labels is not None:
            is_near &= tf.equal(labels, tf.gather(labels, best))
        # The best box is near itself, so this list is never empty.
        near = tf.cast(tf.reshape(tf.where(is_near), [-1]), tf.int32)
        is_covered = tf.cast(overlap(box, ranked.at(near)), boxes.dtype) > iou_threshold
        place_in_near = tf.maximum(tf.cumsum(tf.cast(is_near, tf.int32)) - 1, 0)
        is_suppressed = is_near & tf.gather(is_covered, place_in_near)
        return is_open & ~(is_suppressed | is_best), tf.concat([kept, best], 0)

    _, kept = tf.while_loop(
        lambda is_open, kept: tf.reduce_any(is_open) & (tf.size(kept) <= limit),
        select_best,
        (tf.gather(is_ranked, order) & (order < count), tf.zeros([1], tf.int32)),
        shape_invariants=(tf.TensorShape([None]), tf.TensorShape([None])),
        parallel_iterations=1,
    )
    return tf.gather(order, kept)[1:]


FALLBACKS: dict[str, Callable[..., Any]] = {
    "TfOps>RotatedIou": rotated_iou,
    "TfOps>RotatedNms": rotated_nms,
    "TfOps>RotatedRoiAlign": rotated_roi_align,
}
