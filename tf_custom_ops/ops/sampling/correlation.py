"""The public function for FlowNet's correlation."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ...runtime.functions import builtin_function
from ..common.arguments import as_features, box_type, int_attr, like
from ..common.refusals import refuse
from .library import LIBRARY


@builtin_function
def correlation(
    a: Any,
    b: Any,
    max_displacement: int,
    kernel_size: int = 1,
    stride: int = 1,
    displacement_stride: int = 1,
    *,
    name: str | None = None,
) -> tf.Tensor:
    """FlowNet's cost volume, which compares each pixel of `a` with the nearby pixels of `b`.

    The cost of a pixel `p` and a displacement `d` is the mean of `a[p] * b[p + d]` over the
    channels. It is 0 if `p + d` is outside the map. Gradients go to both maps.

    Args:
        a: `[images, height, width, channels]`, in float32, float64, float16 or bfloat16.
        b: Another map of that shape and type.
        max_displacement: How many pixels a displacement may reach along each axis.
        kernel_size: An odd number. Each cost is averaged over a square of this side around `p`,
            in which the pixels outside the map count as 0.
        stride: The result has every `stride`-th row and column, from the first.
        displacement_stride: The displacements are the multiples of this number.
        name: A name for the operation.

    Returns:
        `[images, ceil(height / stride), ceil(width / stride), side * side]`, where `side` is
        `2 * (max_displacement // displacement_stride) + 1`. The displacements are in row order,
        from the top left.

    Raises:
        tf.errors.InvalidArgumentError: A shape or size is invalid. What is known while a graph is
            traced raises ValueError then, as with TensorFlow's own ops.
    """
    a = as_features(a, "a")
    b = like(a, "a", b, "b")
    spacing = _within(displacement_stride, "displacement_stride", 1, 65536)
    radius = _within(max_displacement, "max_displacement", 0, 1024) // spacing
    kernel_size = _within(kernel_size, "kernel_size", 1, 63)
    stride = _within(stride, "stride", 1, 65536)
    if kernel_size % 2 == 0:
        refuse(f"kernel_size is {kernel_size}, but must be odd, so that it has a centre")
    # Each value is read many times, so 16-bit maps are widened once, before the op.
    wide = [tf.cast(values, box_type(a)) for values in (a, b)]
    costs = LIBRARY.load().tf_ops_correlation(*wide, radius, spacing, name=name)
    return tf.cast(_mean_of_windows(costs, kernel_size, stride), a.dtype)


def _within(value: Any, name: str, lowest: int, highest: int) -> int:
    limits = f"from {lowest} to {highest}"
    if not lowest <= (number := int_attr(value, name, limits)) <= highest:
        refuse(f"{name} is {number}, but must be {limits}")
    return number


def _mean_of_windows(costs: tf.Tensor, size: int, stride: int) -> tf.Tensor:
    """Unlike `tf.nn.avg_pool`, this adds in the same order on every processor."""
    if size == stride == 1:
        return costs
    margin = [size // 2] * 2
    padded = tf.pad(costs, [[0, 0], margin, margin, [0, 0]])
    first, *others = (slice(start, start + 1 - size or None, stride) for start in range(size))
    rows = sum((padded[:, part] for part in others), padded[:, first])
    return sum((rows[:, :, part] for part in others), rows[:, :, first]) / (size * size)
