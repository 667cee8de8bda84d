"""The public functions for RoIAlign and position-sensitive pooling."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import tensorflow as tf

from ...runtime.functions import builtin_function
from ..common.arguments import as_features, as_setting, float_attr, int_attr, pair_attr
from ..common.boxes import Boxes, pool_boxes
from ..common.libraries import FamilyLibrary
from . import fallbacks, gradients

LIBRARY = FamilyLibrary("roi_align", gradients.for_library, fallbacks.FALLBACKS)


@builtin_function
def roi_align(
    features: Any,
    rois: Any,
    output_size: int | Sequence[int],
    spatial_scale: float | tf.Tensor = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = True,
    *,
    box_format: str = "xyxy",
    image_size: Any = None,
    name: str | None = None,
) -> Any:
    """Pools each box to a fixed size by the mean of bilinear samples, as in Mask R-CNN.

    Results are those of `torchvision.ops.roi_align`, transposed, whose default for `aligned` is
    false. Gradients go to the features and to the boxes.

    Args:
        features: `[images, height, width, channels]`, in float32, float64, float16 or bfloat16.
        rois: `[boxes, 5]`: image index, then the corners. Or the corners alone, by image:
            `[images, boxes, 4]`, dense or ragged, or a list of `[boxes, 4]`. Converted to float64
            beside float64 features, and otherwise to float32.
        output_size: Bins a side, or `(height, width)`.
        spatial_scale: Takes the corners to the map's pixels: 1/16 for a map of stride 16.
        sampling_ratio: Samples along each side of a bin, up to 1,024. If it is not positive, the
            bin's size in pixels, rounded up; an aligned box with no area then gives zeros.
        aligned: Whether pixel 0 has its centre at 0.5. If not, it is at 0, and boxes are widened
            to one pixel.
        box_format: The corners' order, "xyxy" or "yxyx". With "rel_" before it, they run from 0
            to 1 across the image.
        image_size: `(height, width)` for "rel_". The default is the map's size over the scale.
        name: A name for the operation.

    Returns:
        `[boxes, output height, output width, channels]`, with the type of `features`. Dense or
        ragged boxes by image give `[images, boxes, ...]`, and a list is joined.

    Raises:
        TypeError: The boxes are float16 or bfloat16.
        tf.errors.InvalidArgumentError: A shape, box or size is invalid. What is known while a
            graph is traced raises ValueError then, as with TensorFlow's own ops.
    """
    ratio = int_attr(sampling_ratio, "sampling_ratio")
    op = partial(LIBRARY.load().tf_ops_roi_align, sampling_ratio=ratio, aligned=aligned, name=name)
    return pool_boxes(op, features, rois, output_size, spatial_scale, box_format, image_size)


@builtin_function
def multilevel_roi_align(
    features: Sequence[Any],
    rois: Any,
    output_size: int | Sequence[int],
    spatial_scales: Sequence[float] | tf.Tensor,
    sampling_ratio: int = -1,
    aligned: bool = True,
    *,
    canonical_scale: float = 224,
    canonical_level: int = 4,
    box_format: str = "xyxy",
    image_size: Any = None,
    name: str | None = None,
) -> Any:
    """`roi_align` of each box on the level of a feature pyramid that suits its size.

    A box goes to the map of scale `2 ** -k`, or the nearest to it, where
    `k = floor(canonical_level + log2(sqrt(area) / canonical_scale))`. With `aligned=False` this is
    torchvision's `MultiScaleRoIAlign`. Results are in the boxes' order. Gradients go to every
    level and to the boxes, each of which stays on its level.

    Args:
        features: A list of maps, the finest first. They differ only in height and width.
        spatial_scales: One for each map, each half of the one before: `[1/4, 1/8, 1/16, 1/32]`.
        canonical_scale: The side, in the image's pixels, of a box that goes to `canonical_level`.
        canonical_level: That level's `k`.

    The other arguments, the result and the errors are those of `roi_align`.
    """
    if not isinstance(features, (list, tuple)) or not features:
        raise TypeError(
            "features must be a list of one map or more, the finest first, not "
            + ("an empty one" if isinstance(features, (list, tuple)) else type(features).__name__)
        )
    maps = [as_features(level) for level in features]
    if len(dtypes := {level.dtype.name for level in maps}) > 1:
        raise TypeError(f"features must have one dtype, but have {' and '.join(sorted(dtypes))}")
    scales = as_setting(spatial_scales, maps[0], "spatial_scales")
    is_relative = str(box_format).startswith("rel_")
    finest = tf.reduce_max(scales) if is_relative else scales
    boxes = Boxes(rois, maps[0], finest, box_format, image_size)
    pooled = LIBRARY.load().tf_ops_multilevel_roi_align(
        maps,
        boxes.rois,
        scales,
        *pair_attr(output_size, "output_size"),
        sampling_ratio=int_attr(sampling_ratio, "sampling_ratio"),
        aligned=aligned,
        canonical_scale=float_attr(canonical_scale, "canonical_scale"),
        canonical_level=int_attr(canonical_level, "canonical_level"),
        name=name,
    )
    return boxes.shaped(pooled)


@builtin_function
def ps_roi_pool(
    features: Any,
    rois: Any,
    output_size: int | Sequence[int],
    spatial_scale: float | tf.Tensor = 1.0,
    *,
    box_format: str = "xyxy",
    image_size: Any = None,
    name: str | None = None,
) -> Any:
    """R-FCN's position-sensitive pooling: each bin is the mean of its pixels, in its own channels.

    Channel `c` of the bin in row `i` and column `j` reads the features' channel
    `(c * output height + i) * output width + j`, so the result has `channels / bins` of them.
    Values are those of `torchvision.ops.ps_roi_pool`, transposed: corners are rounded, and the
    map's last row and column are in no bin. The boxes get no gradient.

    The arguments and errors are those of `roi_align`.
    """
    op = partial(LIBRARY.load().tf_ops_ps_roi_pool, name=name)
    return pool_boxes(op, features, rois, output_size, spatial_scale, box_format, image_size)


@builtin_function
def ps_roi_align(
    features: Any,
    rois: Any,
    output_size: int | Sequence[int],
    spatial_scale: float | tf.Tensor = 1.0,
    sampling_ratio: int = -1,
    *,
    box_format: str = "xyxy",
    image_size: Any = None,
    name: str | None = None,
) -> Any:
    """Position-sensitive pooling with the channels of `ps_roi_pool` and the samples of `roi_align`.

    Boxes are always aligned, as in `torchvision.ops.ps_roi_align`. Gradients go to the features
    and to the boxes.

    The arguments and errors are those of `roi_align`.
    """
    ratio = int_attr(sampling_ratio, "sampling_ratio")
    op = partial(LIBRARY.load().tf_ops_ps_roi_align, sampling_ratio=ratio, name=name)
    return pool_boxes(op, features, rois, output_size, spatial_scale, box_format, image_size)
