"""The public functions for rotated boxes."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import tensorflow as tf

from ...runtime.functions import builtin_function
from ..common.arguments import as_coordinates, as_float, int_attr
from ..common.boxes import pool_boxes
from ..common.libraries import FamilyLibrary
from ..common.refusals import refuse
from . import fallbacks, gradients

LIBRARY = FamilyLibrary("rotated", gradients.for_library, fallbacks.FALLBACKS)

_COLUMNS = 5
_NO_LIMIT = 2**31 - 1


@builtin_function
def box_iou_rotated(a: Any, b: Any, *, matched: bool = False, name: str | None = None) -> tf.Tensor:
    """The intersection over union of rotated boxes, from 0 to 1.

    A box is centre x, centre y, width, height and an angle in radians. A positive angle turns the
    x axis towards the y axis. A negative side counts as its magnitude, a box without area overlaps
    nothing, and a box with a number that is not finite gives NaN.

    Gradients go to both sets of boxes, so `1 - iou` is a loss. They are zero for boxes that are
    identical, that only touch, or that lie apart.

    Args:
        a: `[..., n, 5]`, in float32 or float64.
        b: `[..., m, 5]`, with the same leading dimensions.
        matched: Compares each box only with the one in its place. Both shapes are then `[..., 5]`.
        name: A name for the operation.

    Returns:
        `[..., n, m]`, or `[...]` if `matched`. It is float64 if `a` or `b` is, and else float32.

    Raises:
        TypeError: The boxes are float16 or bfloat16.
        tf.errors.InvalidArgumentError: A shape is invalid. What is known while a graph is traced
            raises ValueError then.
    """
    a, b = _as_boxes({"a": a, "b": b})
    if not matched:
        if 1 in (a.shape.rank, b.shape.rank):
            refuse(
                f"a is {a.shape} and b is {b.shape}, but each must be [..., boxes, 5]. Add an "
                "axis for the boxes, or pass matched=True to compare one box with one box."
            )
        return LIBRARY.load().tf_ops_rotated_iou(a, b, name=name)
    if not a.shape.is_compatible_with(b.shape):
        refuse(f"matched boxes must have one shape, but a is {a.shape} and b is {b.shape}")
    iou = LIBRARY.load().tf_ops_rotated_iou(tf.expand_dims(a, -2), tf.expand_dims(b, -2), name=name)
    return tf.squeeze(iou, [-2, -1])


@builtin_function
def nms_rotated(
    boxes: Any,
    scores: Any,
    iou_threshold: float | tf.Tensor,
    *,
    max_output_size: int | tf.Tensor | None = None,
    classes: Any = None,
    name: str | None = None,
) -> tf.Tensor:
    """Greedy non-maximum suppression of rotated boxes.

    It goes through the boxes from the highest score down, and selects each one unless
    `box_iou_rotated(selected, box) > iou_threshold` for a box that it has selected before. The
    size of the result depends on the data, so XLA cannot compile this op.

    Args:
        boxes: `[count, 5]`, as for `box_iou_rotated`.
        scores: `[count]`, of any real type. A box whose score is NaN is never selected.
        iou_threshold: A number from 0 to 1.
        max_output_size: The most boxes to select.
        classes: Integers of the shape `[count]`. Only boxes of one class suppress each other.
        name: A name for the operation.

    Returns:
        The selected boxes' int32 indices, best first. Among equal scores, the lower index is first.

    Raises:
        TypeError: The boxes are float16 or bfloat16, or the classes are not integers.
        tf.errors.InvalidArgumentError: A shape, the threshold or the size is invalid.
    """
    (boxes,) = _as_boxes({"boxes": boxes})
    if tf.is_tensor(iou_threshold):
        threshold = tf.cast(iou_threshold, boxes.dtype)
    else:
        threshold = tf.constant(as_float(iou_threshold, "iou_threshold"), boxes.dtype)
    return LIBRARY.load().tf_ops_rotated_nms(
        tf.stop_gradient(boxes),
        tf.stop_gradient(_as_scores(scores)),
        tf.stop_gradient(threshold),
        _as_limit(max_output_size),
        None if classes is None else _as_integers(classes, "classes"),
        name=name,
    )


@builtin_function
def roi_align_rotated(
    features: Any,
    rois: Any,
    output_size: int | Sequence[int],
    spatial_scale: float | tf.Tensor = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = True,
    *,
    name: str | None = None,
) -> Any:
    """`roi_align` of rotated boxes, whose samples turn with the box about its centre.

    The result's columns run along the box's width, and its rows along the height. At the angle 0
    it is that of `roi_align`. Gradients go to the features and to the boxes.

    Args:
        rois: `[boxes, 6]`: image index, centre x, centre y, width, height and an angle in radians.
            A positive angle turns the x axis towards the y axis. Or the boxes alone, by image:
            `[images, boxes, 5]`, dense or ragged, or a list of `[boxes, 5]`.

    The other arguments, the result and the errors are those of `roi_align`, except that
    `sampling_ratio` is at most 32.
    """
    ratio = int_attr(sampling_ratio, "sampling_ratio")
    pool = LIBRARY.load().tf_ops_rotated_roi_align
    op = partial(pool, sampling_ratio=ratio, aligned=aligned, name=name)
    return pool_boxes(op, features, rois, output_size, spatial_scale, columns=_COLUMNS)


def _as_boxes(values: dict[str, Any]) -> list[tf.Tensor]:
    converted = []
    for name, boxes in zip(values, as_coordinates(values)):
        if isinstance(boxes, tf.RaggedTensor):
            raise TypeError(
                f"{name} is ragged. Pass its flat_values, or pad it with to_tensor(), whose boxes "
                "of zeros overlap nothing."
            )
        rank = boxes.shape.rank
        is_empty_list = rank == 1 and boxes.shape[0] == 0
        if rank == 0 or (rank and not is_empty_list and boxes.shape[-1] not in (None, _COLUMNS)):
            refuse(
                f"{name} is {boxes.shape}, but its last dimension must be 5: centre x, centre y, "
                "width, height and angle"
            )
        converted.append(tf.reshape(boxes, [0, _COLUMNS]) if is_empty_list else boxes)
    return converted


def _as_scores(scores: Any) -> tf.Tensor:
    """Widens the scores, so that no two of them become equal."""
    scores = tf.convert_to_tensor(
        scores, dtype_hint=None if hasattr(scores, "dtype") else _listed_type(scores)
    )
    if not (scores.dtype.is_floating or scores.dtype.is_integer):
        raise TypeError(f"scores must hold real numbers, not {scores.dtype.name}")
    is_wide = scores.dtype.size > (4 if scores.dtype.is_floating else 2)
    return tf.cast(scores, tf.float64 if is_wide else tf.float32)


def _listed_type(values: Any) -> tf.DType | None:
    """Python's own numbers are float64, and a list of tensors keeps their type."""
    return None if any(map(tf.is_tensor, tf.nest.flatten(values))) else tf.float64


def _as_integers(values: Any, name: str) -> tf.Tensor:
    values = tf.convert_to_tensor(values, dtype_hint=None if hasattr(values, "dtype") else tf.int64)
    if not values.dtype.is_integer:
        raise TypeError(f"{name} must be integers, not {values.dtype.name}. Use tf.cast.")
    return tf.cast(values, tf.int64)


def _as_limit(size: Any) -> tf.Tensor:
    if tf.is_tensor(size):
        return _as_integers(size, "max_output_size")
    size = _NO_LIMIT if size is None else size
    if hasattr(size, "__index__"):
        size = min(operator.index(size), _NO_LIMIT)
    return tf.constant(int_attr(size, "max_output_size", "at least 0"), tf.int64)
