"""ROI pooling."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ..runtime import tf_private
from .library import load

_BOX_TYPES = {
    tf.float32: tf.float32,
    tf.float64: tf.float64,
    tf.float16: tf.float32,
    tf.bfloat16: tf.float32,
}


@tf.autograph.experimental.do_not_convert  # Or AutoGraph would rewrite the whole builder.
def roi_pool(
    features: Any,
    rois: Any,
    output_size: int | Sequence[int],
    spatial_scale: float | tf.Tensor = 1.0,
    *,
    name: str | None = None,
) -> tf.Tensor:
    """Max-pools each box of a feature map to a fixed size, as in Fast R-CNN.

    Corners are scaled, then rounded half away from zero, and both belong to the box. Bin `i` of
    a side runs from `floor(i * size)` to `ceil((i + 1) * size)`, clipped to the map. An empty
    bin gives 0. The gradient goes to each bin's first maximum; the boxes get none. Results
    equal those of `torchvision.ops.roi_pool`, transposed.

    Args:
        features: `[images, height, width, channels]`, in float32, float64, float16 or bfloat16.
        rois: `[boxes, 5]`: image index, x1, y1, x2, y2. Converted to float64 beside float64
            features, and otherwise to float32.
        output_size: Bins a side, or `(height, width)`.
        spatial_scale: Takes the corners to the map's pixels: 1/16 for a map of stride 16.
        name: A name for the operation.

    Returns:
        `[boxes, output height, output width, channels]`, with the type of `features`.

    Raises:
        tf.errors.InvalidArgumentError: A shape, box or size is invalid. What is known while a
            graph is traced raises ValueError then, as with TensorFlow's own ops.
    """
    if not isinstance(features, tf.Tensor):
        # A hint would also narrow a float64 array, so only Python's own numbers get one.
        hint = None if hasattr(features, "dtype") else tf.float32
        features = tf.convert_to_tensor(features, dtype_hint=hint, name="features")
    box_type = _BOX_TYPES.get(features.dtype)
    if box_type is None:
        names = ", ".join(dtype.name for dtype in _BOX_TYPES)
        raise TypeError(f"features must be one of {names}, not {features.dtype.name}")
    if isinstance(rois, (list, tuple)) and not rois:
        rois = tf.zeros([0, 5])
    rois, scale = _as_type(rois, box_type), _as_type(spatial_scale, box_type)
    size = _pair(output_size)
    library = load()

    def pool(with_argmax: bool) -> Any:
        argmax_type = _argmax_type(features.shape)
        return library.tf_ops_roi_pool(features, rois, scale, *size, with_argmax, argmax_type, name)

    if not tf.executing_eagerly():
        return pool(with_argmax=True).pooled  # The kernel sees for itself if argmax is unused.
    if not tf_private.is_differentiating():
        return pool(with_argmax=False).pooled

    # An eager tape would fill a tensor with zeros as argmax's gradient, which takes as long as
    # the backward pass. So it is shown a function with one output.
    def pool_and_backward() -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        pooled, argmax = pool(with_argmax=True)
        shape = tf.constant(features.shape.as_list(), tf.int64)
        scatter = library.tf_ops_roi_pool_grad
        return pooled, lambda grad: scatter(shape, rois, argmax, grad, scale, *size)

    return tf_private.call_with_gradient("RoiPool", pool_and_backward, features)


def _argmax_type(shape: tf.TensorShape) -> tf.DType:
    height, width = shape.as_list()[1:3] if shape.rank == 4 else (None, None)
    return tf.uint16 if height and width and height * width <= 0xFFFF else tf.int32


def _as_type(value: Any, dtype: tf.DType) -> tf.Tensor:
    if isinstance(value, float):
        return tf.constant(value, dtype)
    if not isinstance(value, tf.Tensor):
        value = tf.convert_to_tensor(value, dtype_hint=dtype)
    return value if value.dtype is dtype else tf.cast(value, dtype)


def _pair(output_size: Any) -> tuple[int, int]:
    try:
        try:
            height = width = operator.index(output_size)
        except TypeError:
            height, width = map(operator.index, output_size)
    except (TypeError, ValueError):
        raise TypeError(
            f"output_size must be an integer or a pair of integers, not {output_size!r}"
        ) from None
    return height, width
