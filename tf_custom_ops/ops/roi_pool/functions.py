"""The public function for ROI pooling."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import tensorflow as tf

from ...runtime import tf_private
from ...runtime.functions import builtin_function
from ..common.boxes import pool_boxes
from ..common.libraries import FamilyLibrary
from . import fallbacks, gradients

LIBRARY = FamilyLibrary("roi_pool", gradients.for_library, fallbacks.FALLBACKS)


@builtin_function
def roi_pool(
    features: Any,
    rois: Any,
    output_size: int | Sequence[int],
    spatial_scale: float | tf.Tensor = 1.0,
    *,
    box_format: str = "xyxy",
    image_size: Any = None,
    name: str | None = None,
) -> Any:
    """Max-pools each box of a feature map to a fixed size, as in Fast R-CNN.

    Corners are scaled, then rounded half away from zero, and both belong to the box. Bin `i` of
    a side runs from `floor(i * size)` to `ceil((i + 1) * size)`, clipped to the map. An empty
    bin gives 0. The gradient goes to each bin's first maximum; the boxes get none. Results
    equal those of `torchvision.ops.roi_pool`, transposed.

    The arguments, the result's shape and the errors are those of `roi_align`.
    """
    op = partial(_pool, name=name)
    return pool_boxes(op, features, rois, output_size, spatial_scale, box_format, image_size)


def _pool(
    features: tf.Tensor, rois: tf.Tensor, scale: float | tf.Tensor, *size: int, name: Any
) -> tf.Tensor:
    library = LIBRARY.load()

    def pool(with_argmax: bool) -> Any:
        argmax_type = _argmax_type(features.shape) if with_argmax else tf.int32
        return library.tf_ops_roi_pool(features, rois, scale, *size, with_argmax, argmax_type, name)

    if not tf.executing_eagerly():
        return pool(with_argmax=True).pooled  # The kernel skips argmax if nothing reads it.
    if not tf_private.is_differentiating():
        return pool(with_argmax=False).pooled

    # An eager tape would fill a tensor with zeros as argmax's gradient, which takes as long as
    # the backward pass. So the tape records a function with one output in place of the op.
    def pool_and_backward() -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        pooled, argmax = pool(with_argmax=True)
        shape = tf.constant(features.shape.as_list(), tf.int64)
        scatter = library.tf_ops_roi_pool_grad
        return pooled, lambda grad: scatter(shape, rois, argmax, grad, scale, *size)

    return tf_private.call_with_gradient("RoiPool", pool_and_backward, features)


def _argmax_type(shape: tf.TensorShape) -> tf.DType:
    height, width = shape.as_list()[1:3] if shape.rank == 4 else (None, None)
    return tf.uint16 if height and width and height * width <= 0xFFFF else tf.int32
