"""The public functions that warp images and volumes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ...runtime.functions import builtin_function
from ..common.arguments import as_coordinates, as_features, box_type, int_attr
from ..common.refusals import checked, refuse
from .library import LIBRARY

_MODES = ("bilinear", "nearest", "bicubic")
_PADDINGS = ("zeros", "border", "reflection")
_SIZE_LIMITS = "from 0 to 2^31 - 1"


@builtin_function
def grid_sample(
    input: Any,
    grid: Any,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
    *,
    name: str | None = None,
) -> tf.Tensor:
    """Interpolates each image or volume at the points of its grid.

    Results are those of `torch.nn.functional.grid_sample`, with the channels last. A pixel whose
    weight is 0 is not read, so it cannot make a sample NaN. A point with a NaN coordinate gives 0,
    as does an infinite one under "reflection". Gradients go to both tensors.

    Args:
        input: `[images, height, width, channels]` or `[images, depth, height, width, channels]`,
            in float32, float64, float16 or bfloat16.
        grid: `[images, rows, columns, 2]` or `[images, layers, rows, columns, 3]`, in float32 or
            float64. A point is x, y and perhaps z, which run from -1 to 1 across the input.
        mode: "bilinear", "nearest", which rounds halves to even, or for images "bicubic".
        padding_mode: What lies outside the input: "zeros", its "border", or its "reflection".
        align_corners: Whether -1 and 1 are the centres of the outer pixels, and not their outer
            edges.
        name: A name for the operation.

    Returns:
        The grid's shape with the input's channels, in the input's type.

    Raises:
        tf.errors.InvalidArgumentError: A shape or setting is invalid. What is known while a graph
            is traced raises ValueError then, as with TensorFlow's own ops.
    """
    input, grid = _checked_arguments(input, grid, "grid", mode, padding_mode)
    sample = LIBRARY.load().tf_ops_grid_sample
    return sample(input, grid, mode, padding_mode, align_corners, name=name)


@builtin_function
def flow_warp(
    input: Any,
    flow: Any,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    *,
    name: str | None = None,
) -> tf.Tensor:
    """Warps backwards by a flow: the result at the pixel p is the input at `p + flow(p)`.

    A flow of whole pixels copies values exactly. Everything else is as in `grid_sample`, and
    "reflection" mirrors at the centres of the outer pixels.

    Args:
        input: `[images, height, width, channels]` or `[images, depth, height, width, channels]`,
            in float32, float64, float16 or bfloat16.
        flow: The input's shape, with x, y and perhaps z in place of the channels. It is in pixels,
            and in float32 or float64.
        mode: "bilinear", "nearest", or for images "bicubic".
        padding_mode: "zeros", "border" or "reflection".
        name: A name for the operation.

    Returns:
        A tensor of the input's shape and type.
    """
    input, flow = _checked_arguments(input, flow, "flow", mode, padding_mode)
    if not input.shape[:-1].is_compatible_with(flow.shape[:-1]):
        refuse(
            f"flow must have one vector for each pixel of input, but flow is {flow.shape} and "
            f"input is {input.shape}. Resize the flow, and scale its vectors to match"
        )
    sample = LIBRARY.load().tf_ops_grid_sample
    output = sample(input, flow, mode, padding_mode, is_flow=True, name=name)
    if tf.is_symbolic_tensor(output):
        output.set_shape(input.shape)
    return output


@builtin_function
def affine_grid(
    theta: Any, size: Any, align_corners: bool = False, *, name: str | None = None
) -> tf.Tensor:
    """Returns the grid with which `grid_sample` applies an affine map.

    Each point is `theta @ [x, y, 1]` or `theta @ [x, y, z, 1]`, for the coordinates from -1 to 1 of
    an output pixel. So `theta` maps the output to the input. The gradient goes to `theta`.

    Args:
        theta: `[images, 2, 3]` or `[images, 3, 4]`, in float32 or float64.
        size: The output's `(height, width)` or `(depth, height, width)`. It may be a tensor, or
            hold tensors. Unlike PyTorch's, it has neither the images nor the channels.
        align_corners: Give the same value as to `grid_sample`.
        name: A name for the operation.

    Returns:
        `[images, height, width, 2]` or `[images, depth, height, width, 3]`, in the type of `theta`.
    """
    (theta,), size = as_coordinates({"theta": theta}), _as_size(size)
    axes = size.shape.num_elements()
    if axes is None and theta.shape.rank == 3:
        axes = theta.shape[1] or (theta.shape[2] and theta.shape[2] - 1)
    if axes is None:
        raise ValueError(
            "affine_grid cannot tell 2D from 3D, because the shapes of theta and size are unknown. "
            "Give size as a pair or a triple, whose parts may be tensors"
        )
    if axes not in (2, 3) or not theta.shape.is_compatible_with([None, axes, axes + 1]):
        refuse(
            "theta must be [images, 2, 3] with the size (height, width), or [images, 3, 4] with "
            f"(depth, height, width), but theta is {theta.shape} and size has {axes} numbers"
        )
    library = LIBRARY.load()
    op = library.tf_ops_affine_grid2d if axes == 2 else library.tf_ops_affine_grid3d
    return op(theta, size, align_corners, name=name)


def _checked_arguments(
    input: Any, points: Any, name: str, mode: str, padding_mode: str
) -> tuple[tf.Tensor, tf.Tensor]:
    if mode not in _MODES:
        raise ValueError(f"mode must be one of {_MODES}, not {mode!r}")
    if padding_mode not in _PADDINGS:
        raise ValueError(f"padding_mode must be one of {_PADDINGS}, not {padding_mode!r}")
    input = as_features(input, "input")
    (points,) = as_coordinates({name: points}, box_type(input))
    # The op sees an image as a volume of depth 1, so only this code can compare the ranks.
    shape = points.shape
    coordinates = shape[-1] if shape.rank else None
    ranks = {input.shape.rank, shape.rank, None if coordinates is None else coordinates + 2}
    ranks.discard(None)
    if len(ranks) > 1 or not ranks <= {4, 5}:
        refuse(
            f"input must be [images, height, width, channels] and {name} [images, rows, columns, "
            f"2], or both have a depth and {name} ends in 3. They are {input.shape} and {shape}"
        )
    if mode == "bicubic" and 5 in ranks:
        refuse('"bicubic" is only for images. Use "bilinear" in 3D')
    return input, points


def _as_size(size: Any) -> tf.Tensor:
    if isinstance(size, tf.TensorShape):
        size = size.as_list()
    if not isinstance(size, Sequence):
        return _as_int32(size)
    if any(part is None for part in size):
        raise TypeError(
            f"size is {size}, which has an unknown part. Read it with tf.shape. In a Keras model, "
            "do that and call affine_grid in a layer of your own"
        )
    if not any(map(tf.is_tensor, size)):
        return tf.constant([int_attr(part, "size", _SIZE_LIMITS) for part in size], tf.int32)
    return tf.stack([_as_int32(part) for part in size])


def _as_int32(size: Any) -> tf.Tensor:
    if isinstance(size, int):
        return tf.constant(int_attr(size, "size", _SIZE_LIMITS))
    size = tf.convert_to_tensor(size, name="size")
    if not size.dtype.is_integer:
        raise TypeError(f"size must hold integers, not {size.dtype.name}")
    if size.dtype == tf.int32:
        return size
    narrow = tf.cast(size, tf.int32)
    fits = tf.reduce_all(tf.cast(narrow, size.dtype) == size)
    return checked(narrow, fits, f"size must be {_SIZE_LIMITS}")
