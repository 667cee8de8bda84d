"""Grid sampling and affine grids in stock TensorFlow ops, for runtimes without their kernels.

Like the kernel, it adds up the corners one by one, so their pixels never all exist at once.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ...common.stock.checks import all_of, require, require_equal
from ...common.stock.tensors import count_up, dimensions, new_axes, widened, with_zero_row
from .taps import TAPS, Axis


def grid_sample(
    *,
    input: tf.Tensor,
    grid: tf.Tensor,
    mode: str | bytes = "bilinear",
    padding_mode: str | bytes = "zeros",
    align_corners: bool = False,
    is_flow: bool = False,
    derivative: Sequence[int] = (0, 0, 0),
) -> tf.Tensor:
    interpolation, padding = map(tf.compat.as_str, (mode, padding_mode))
    sample = functools.partial(
        _sample,
        mode=interpolation,
        padding=padding,
        is_flow=is_flow,
        align_corners=align_corners or is_flow,
        derivative=derivative,
    )
    if rank := input.shape.rank or grid.shape.rank or (interpolation == "bicubic" and 4):
        return sample(input, grid, rank - 2)
    is_image = tf.equal(tf.rank(input), 4)
    return tf.cond(is_image, lambda: sample(input, grid, 2), lambda: sample(input, grid, 3))


def _sample(
    input: tf.Tensor,
    grid: tf.Tensor,
    axes: int,
    *,
    mode: str,
    derivative: Sequence[int],
    **rule: Any,
) -> tf.Tensor:
    images, *sizes, channels = dimensions(input, axes + 2)
    _, *extents, _ = dimensions(grid, axes + 2)
    checks = _check_shapes(input, grid, axes, rule["padding"], rule["is_flow"])
    pixels, points = _product(sizes), _product(extents)

    # The last point is a spare one, and the table's last row stands for every unread pixel.
    count = images * points
    point = tf.range(count + 1 + checks)
    coordinates = tf.transpose(with_zero_row(tf.reshape(grid, [-1, axes])))
    table = with_zero_row(tf.reshape(widened(input), [images * pixels, channels]))

    taps, stride, rest = [], 1, point
    for index, (size, extent) in enumerate(zip(sizes[::-1], extents[::-1])):
        above = rest // tf.maximum(extent, 1)
        origin, rest = rest - above * extent, above
        axis = Axis(size, TAPS[mode], derivative=derivative[index], **rule)
        indices, weights = axis.find_taps(tf.gather(coordinates, index), origin)
        taps.append((indices * stride, tf.cast(weights, table.dtype)))
        stride *= size
    first, is_wanted = rest * pixels, (point < count) & (tf.convert_to_tensor(pixels) > 0)

    def add_corner(corner: tf.Tensor, sums: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        pixel, weight, rest = first, 1, corner
        for offsets, weights in taps:
            tap, rest = rest - rest // TAPS[mode] * TAPS[mode], rest // TAPS[mode]
            pixel, weight = pixel + tf.gather(offsets, tap), weight * tf.gather(weights, tap)
        pixel = tf.where(is_wanted & tf.not_equal(weight, 0), pixel, images * pixels)
        return corner + 1, sums + new_axes(weight, 1) * tf.gather(table, pixel)

    _, sums = tf.while_loop(
        lambda corner, _: corner < TAPS[mode] ** axes,
        add_corner,
        (tf.constant(0), tf.zeros([count + 1, channels], table.dtype)),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, _known(channels)])),
        parallel_iterations=1,
    )
    return tf.cast(tf.gather(sums, _numbered([images, *extents])), input.dtype)


def _check_shapes(input: tf.Tensor, grid: tf.Tensor, axes: int, padding: str, is_flow: bool) -> Any:
    images, *sizes, channels = dimensions(input, axes + 2)
    *places, coordinates = dimensions(grid, axes + 2)
    message = "the grid must have the images of the input, and a coordinate for each of its axes"
    checks = require_equal([places[0], coordinates], [images, axes], message)
    if is_flow:
        message = "the flow must have one vector for each pixel of the input"
        checks += require_equal(places[1:], sizes, message)
    limit = 2**28 if grid.dtype == tf.float64 else 2**22
    message = "a side of the input is over the limit of 2^22 pixels, or 2^28 with a float64 grid"
    checks += require(all_of(tf.stack(sizes) <= limit), message)
    # The indices are int32, and run through the whole batch.
    counts = [tf.reduce_prod(tf.cast(tf.stack(s), tf.float32)) for s in ([images, *sizes], places)]
    message = "an exported batch must have fewer than 2^31 pixels and points"
    checks += require(all_of(tf.stack(counts) < 2.0**31), message)
    if padding != "zeros":
        is_empty = tf.reduce_min(tf.stack([*places, channels])) < 1
        has_pixels = tf.reduce_min(tf.stack(sizes)) > 0
        checks += require(is_empty | has_pixels, "the input has no pixels to pad with")
    return checks


def affine_grid_2d(*, theta: tf.Tensor, size: tf.Tensor, align_corners: bool = False) -> tf.Tensor:
    return _affine_grid(2, theta, size, align_corners)


def affine_grid_3d(*, theta: tf.Tensor, size: tf.Tensor, align_corners: bool = False) -> tf.Tensor:
    return _affine_grid(3, theta, size, align_corners)


def _affine_grid(axes: int, theta: tf.Tensor, size: tf.Tensor, align_corners: bool) -> tf.Tensor:
    *images, rows, columns = dimensions(theta, theta.shape.rank or 3)
    message = "theta must have a row for each number in size, and one column more"
    checks = require_equal([rows, columns, *dimensions(size, 1)], [axes, axes + 1, axes], message)
    known = tf.get_static_value(size)
    sizes = (
        tf.unstack(tf.maximum(size, 0), axes) if known is None else [max(int(n), 0) for n in known]
    )
    checks += require(all_of(size >= 0), "size must not be negative")

    # There is a spare matrix and a spare pixel on each axis, so nothing is empty until the end.
    matrices = with_zero_row(tf.reshape(theta, [-1, axes * (axes + 1)]))
    matrices = tf.transpose(tf.reshape(matrices, [-1, axes, axes + 1]), [2, 0, 1])

    def term(axis: int) -> tf.Tensor:
        """`[images, pixels along this axis, axes]`."""
        length = tf.cast(sizes[-1 - axis] + checks, theta.dtype)
        steps = 2 * count_up(sizes[-1 - axis] + 1 + checks, theta.dtype) + 1 - length
        # A divisor that depends on the values cannot be turned into a factor.
        centres = steps / tf.maximum(
            tf.minimum(steps, 1), tf.maximum(length - int(align_corners), 1)
        )
        return new_axes(tf.gather(matrices, axis), 1) * new_axes(centres, 1)

    rest = term(1) + new_axes(tf.gather(matrices, axes), 1)
    if axes == 3:
        rest = tf.reshape(new_axes(rest, 1) + new_axes(term(2), 2), [tf.shape(rest)[0], -1, 3])
    table = tf.reshape(new_axes(term(0), 1) + new_axes(rest, 2), [-1, axes])
    return tf.gather(table, _numbered([*images, *sizes], [*images, *(n + 1 for n in sizes)]))


def _numbered(shape: Sequence[Any], whole: Sequence[Any] | None = None) -> tf.Tensor:
    """The flat index of each place of `shape`, in a tensor whose shape is `whole` or the same.

    Unlike a reshape, gathering by these keeps the shape of an empty output in ONNX.
    """
    numbers = tf.range(shape[0])
    for size, step in zip(shape[1:], (whole or shape)[1:]):
        numbers = new_axes(numbers, -1) * step + tf.range(size)
    return numbers


def _product(sizes: Sequence[Any]) -> Any:
    return functools.reduce(lambda a, b: a * b, sizes)


def _known(size: Any) -> int | None:
    return size if isinstance(size, int) else None


FALLBACKS: dict[str, Callable[..., Any]] = {
    "TfOps>GridSample": grid_sample,
    "TfOps>AffineGrid2D": affine_grid_2d,
    "TfOps>AffineGrid3D": affine_grid_3d,
}
