"""ROI pooling."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ..runtime import tf_private
from .library import load

_FEATURE_TYPES = (tf.float16, tf.bfloat16, tf.float32, tf.float64)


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
    features = tf.convert_to_tensor(features, dtype_hint=tf.float32, name="features")
    if features.dtype not in _FEATURE_TYPES:
        names = ", ".join(dtype.name for dtype in _FEATURE_TYPES)
        raise TypeError(f"features must be one of {names}, not {features.dtype.name}")
    box_type = tf.float64 if features.dtype == tf.float64 else tf.float32
    rois, scale = _as_type(rois, box_type), _as_type(spatial_scale, box_type)
    size = _pair(output_size)
    library = load()

    eager = tf.executing_eagerly()
    if not (eager and tf_private.is_differentiating()):
        # In a graph the kernel sees for itself whether argmax is used.
        outputs = library.tf_ops_roi_pool(
            features, rois, scale, *size, with_argmax=not eager, name=name
        )
        return outputs.pooled

    # An eager tape would fill a tensor with zeros as argmax's gradient, which takes longer
    # than the whole backward pass. So it is shown a function with one output.
    @tf.custom_gradient
    def pool(features: tf.Tensor) -> tuple[tf.Tensor, Any]:
        pooled, argmax = library.tf_ops_roi_pool(features, rois, scale, *size, name=name)
        shape = features.shape.as_list()
        return pooled, lambda grad: library.tf_ops_roi_pool_grad(
            shape, rois, argmax, grad, scale, *size
        )

    return pool(features)


def _as_type(value: Any, dtype: tf.DType) -> tf.Tensor:
    tensor = tf.convert_to_tensor(value, dtype_hint=dtype)
    if isinstance(value, (list, tuple)) and not value:
        return tf.zeros([0, 5], dtype)
    return tensor if tensor.dtype == dtype else tf.cast(tensor, dtype)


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
