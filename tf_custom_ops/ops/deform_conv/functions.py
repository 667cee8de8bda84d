"""The public function for deformable convolution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ...runtime.functions import builtin_function
from ..common.arguments import as_features, box_type, like, pair_attr
from ..common.libraries import FamilyLibrary
from . import fallbacks, gradients

LIBRARY = FamilyLibrary("deform_conv", gradients.for_library, fallbacks.FALLBACKS)


@builtin_function
def deform_conv2d(
    input: Any,
    offset: Any,
    filters: Any,
    bias: Any = None,
    strides: int | Sequence[int] = 1,
    padding: int | Sequence[int] | str = 0,
    dilations: int | Sequence[int] = 1,
    mask: Any = None,
    *,
    name: str | None = None,
) -> tf.Tensor:
    """A convolution whose kernel samples the input bilinearly, at places that `offset` moves.

    Without `mask` this is version 1 of deformable convolution, and with it version 2. Results are
    those of `torchvision.ops.deform_conv2d`, transposed. The input is 0 outside its edges, and so
    is a sample whose offset is NaN. Gradients go to all five tensors.

    Args:
        input: `[images, height, width, channels]`, in float32, float64, float16 or bfloat16. The
            other tensors have its type, but beside a 16-bit type `offset` may be float32.
        offset: `[images, output height, output width, 2 * offset groups * rows * columns]`, in
            pixels. For each offset group, kernel row and kernel column it has y, then x. The
            input's channels are split evenly among the offset groups.
        filters: `[rows, columns, channels / groups, output channels]`.
        bias: `[output channels]`.
        strides: An integer, or `(height, width)`.
        padding: Zeros on both sides of each axis, likewise. Or "SAME" or "VALID", as in
            `tf.nn.conv2d`.
        dilations: An integer, or `(height, width)`.
        mask: `[images, output height, output width, offset groups * rows * columns]`. It
            multiplies each sample.
        name: A name for the operation.

    Returns:
        `[images, output height, output width, output channels]`.

    Raises:
        tf.errors.InvalidArgumentError: A shape or size is invalid. What is known while a graph is
            traced raises ValueError then, as with TensorFlow's own ops.
    """
    input = as_features(input, "input")
    # A 16-bit dtype_hint would round an array of float32 offsets.
    is_like_input = getattr(offset, "dtype", None) == input.dtype.as_numpy_dtype
    hint = input.dtype if is_like_input else box_type(input)
    offset = tf.convert_to_tensor(offset, dtype_hint=hint, name="offset")
    # The op has one type. It computes 16-bit types in float32 anyway, so widening changes no value.
    dtype = box_type(input) if offset.dtype == box_type(input) else input.dtype

    def like_input(value: Any, name: str) -> tf.Tensor:
        return tf.cast(like(input, "input", value, name), dtype)

    output = LIBRARY.load().tf_ops_deform_conv2d(
        tf.cast(input, dtype),
        offset if offset.dtype == dtype else like_input(offset, "offset"),
        like_input(filters, "filters"),
        None if mask is None else like_input(mask, "mask"),
        None if bias is None else like_input(bias, "bias"),
        strides=pair_attr(strides, "strides"),
        dilations=pair_attr(dilations, "dilations"),
        **padding_attrs(padding),
        name=name,
    )
    return tf.cast(output, input.dtype)


def padding_attrs(padding: Any) -> dict[str, Any]:
    if not isinstance(padding, str):
        return {"padding": pair_attr(padding, "padding"), "same_padding": False}
    if padding.upper() not in ("SAME", "VALID"):
        raise ValueError(f'padding must be "SAME", "VALID", an integer or a pair, not {padding!r}')
    return {"padding": (0, 0), "same_padding": padding.upper() == "SAME"}
