"""Converting every form of boxes to the matrix that the ROI ops take, and reshaping back."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ...runtime import tf_private
from .arguments import BOX_ENUMS, as_box_type, as_features, as_setting, is_usual_float, pair_attr
from .refusals import FURTHER_CHECK, checked, refuse

FORMATS = ("xyxy", "yxyx", "rel_xyxy", "rel_yxyx")
_PARTS = {4: "4 corners", 5: "5 numbers: x, y, width, height and angle"}


def check_format(box_format: Any, image_size: Any) -> None:
    if box_format not in FORMATS:
        raise ValueError(f"box_format must be one of {', '.join(FORMATS)}, not {box_format!r}")
    if image_size is not None and not box_format.startswith("rel_"):
        raise ValueError(f"image_size is for a box_format with rel_, and this is {box_format!r}")


def is_list_by_image(rois: Any) -> bool:
    """Whether `rois` is a list of matrices, and not one matrix written as a list of rows."""
    if not isinstance(rois, (list, tuple)) or not rois:
        return False
    first = rois[0]
    if isinstance(first, (list, tuple)):
        return not first or isinstance(first[0], (list, tuple)) or _rank(first[0]) == 1
    return _rank(first) not in (0, 1) or getattr(first, "shape", None) == (0,)


class Boxes:
    """The boxes of one call.

    Attributes:
        rois: The tensor to pass to the op. Each row is an image index and the `columns` numbers of
            a box: four corners, or five for a rotated box.
        shaped: Gives the op's result the leading dimensions that the caller's boxes had.
    """

    rois: tf.Tensor
    shaped: Callable[[tf.Tensor], Any]

    def __init__(
        self,
        rois: Any,
        features: tf.Tensor,
        scale: tf.Tensor,
        box_format: str = "xyxy",
        image_size: Any = None,
        columns: int = 4,
    ) -> None:
        check_format(box_format, image_size)
        self._features, self._columns = features, columns
        self.shaped = lambda pooled: pooled
        if isinstance(rois, tf.RaggedTensor):
            self.rois = self._from_ragged(rois)
        elif is_list_by_image(rois):
            self.rois = self._from_list(rois)
        else:
            rois = self._matrix(rois, columns + 1)
            if rois.shape.rank == 2 and rois.shape[1] == columns:
                refuse(
                    f"rois is {rois.shape.as_list()} and must be [boxes, {columns + 1}], with each "
                    "box's image index first. Boxes without an index must be "
                    f"[images, boxes, {columns}]."
                )
            self.rois = self._from_dense(rois) if rois.shape.rank == 3 else rois
        if box_format != "xyxy":
            self.rois = _with_shape(self.rois, [None, 5], "rois")
        if box_format.endswith("yxyx"):
            self.rois = tf.gather(self.rois, [0, 2, 1, 4, 3], axis=1)
        if box_format.startswith("rel_"):
            self.rois *= tf.stop_gradient(self._extents(image_size, scale))

    def _matrix(self, boxes: Any, columns: int) -> tf.Tensor:
        boxes = as_box_type(boxes, self._features, "rois")
        is_empty_list = boxes.shape.rank == 1 and boxes.shape[0] == 0
        return tf.reshape(boxes, [0, columns]) if is_empty_list else boxes

    def _from_dense(self, boxes: tf.Tensor) -> tf.Tensor:
        boxes = _with_shape(boxes, [None, None, self._columns], "rois of rank 3")
        images, each = _size(boxes, 0), _size(boxes, 1)
        self.shaped = lambda pooled: tf.reshape(
            pooled, [images, each, *(_size(pooled, axis) for axis in (1, 2, 3))]
        )
        indices = tf.repeat(tf.range(images), each)
        return self._join(images, indices, tf.reshape(boxes, [images * each, self._columns]))

    def _from_ragged(self, boxes: tf.RaggedTensor) -> tf.Tensor:
        columns = self._columns
        if boxes.shape.rank == 2 and boxes.values.shape == [0]:  # No image has a box.
            boxes = boxes.with_values(tf.reshape(boxes.values, [0, columns]))
        if boxes.shape.rank != 3:
            refuse(f"ragged rois must be [images, None, {columns}], but have shape {boxes.shape}")
        corners = boxes.values
        if isinstance(corners, tf.RaggedTensor):  # tf.ragged.constant makes both axes ragged.
            are_whole = tf.reduce_all(tf.equal(corners.row_lengths(), columns))
            values = as_box_type(corners.values, self._features, "rois")
            values = checked(values, are_whole, f"each box in rois must have {_PARTS[columns]}")
            corners = tf.reshape(values, [-1, columns])
        corners = as_box_type(corners, self._features, "rois")
        corners = _with_shape(corners, [None, columns], "rois.values")
        self.shaped = boxes.with_values
        return self._join(boxes.nrows(tf.int32), boxes.value_rowids(), corners)

    def _from_list(self, by_image: Any) -> tf.Tensor:
        parts = [
            _with_shape(self._matrix(boxes, self._columns), [None, self._columns], f"rois[{image}]")
            for image, boxes in enumerate(by_image)
        ]
        indices = tf.repeat(tf.range(len(parts)), [_size(part, 0) for part in parts])
        return self._join(len(parts), indices, tf.concat(parts, 0))

    def _join(self, images: Any, indices: tf.Tensor, corners: tf.Tensor) -> tf.Tensor:
        batch = _size(self._map(), 0)
        are_known = isinstance(images, int) and isinstance(batch, int)
        holds = images == batch if are_known else tf.equal(images, batch)
        message = "rois has boxes for {} images, but the features have {}"
        indices = checked(indices, holds, message, images, batch)
        return tf.concat([tf.cast(indices, corners.dtype)[:, None], corners], axis=1)

    def _extents(self, image_size: Any, scale: tf.Tensor) -> tf.Tensor:
        """Returns the factor that takes each column of relative rois to the image's pixels."""
        if image_size is None:
            size = tf.cast(tf.shape(self._map())[1:3], scale.dtype) / scale
        else:
            size = as_setting(image_size, self._features, "image_size")
            size = _with_shape(
                tf.stack([size] * 2) if size.shape.rank == 0 else size, [2], "image_size"
            )
            size = checked(size, tf.reduce_all(size > 0), "image_size must be positive")
        height, width = tf.unstack(size, 2)
        return tf.stack([tf.ones_like(width), width, height, width, height])

    def _map(self) -> tf.Tensor:
        return _with_shape(self._features, [None] * 4, "features")


def pool_boxes(
    op: Callable[..., tf.Tensor],
    features: Any,
    rois: Any,
    output_size: Any,
    spatial_scale: Any,
    box_format: str = "xyxy",
    image_size: Any = None,
    columns: int = 4,
) -> Any:
    """Converts the arguments of a ROI function, and calls `op(features, rois, scale, *size)`."""
    # Converting takes longer than a small op, so arguments that need none of it go straight there.
    box_enum = BOX_ENUMS.get(tf_private.eager_dtype(features))
    if (
        tf_private.is_eager_matrix(rois, box_enum, columns + 1)
        and is_usual_float(spatial_scale)
        and box_format == "xyxy"
        and image_size is None
        and FURTHER_CHECK.get() is None
    ):
        return op(features, rois, spatial_scale, *pair_attr(output_size, "output_size"))
    features = as_features(features)
    scale = as_setting(spatial_scale, features, "spatial_scale")
    boxes = Boxes(rois, features, scale, box_format, image_size, columns)
    return boxes.shaped(op(features, boxes.rois, scale, *pair_attr(output_size, "output_size")))


def _rank(value: Any) -> int | None:
    shape = getattr(value, "shape", ())
    return shape.rank if isinstance(shape, tf.TensorShape) else len(shape)


def _size(tensor: tf.Tensor, axis: int) -> Any:
    known = tensor.shape[axis]
    return tf.shape(tensor)[axis] if known is None else known


def _with_shape(tensor: tf.Tensor, shape: list[Any], name: str) -> tf.Tensor:
    if not tensor.shape.is_compatible_with(shape):
        refuse(f"{name} must have the shape {tuple(shape)}, but has {tensor.shape}")
    return (
        tensor
        if tensor.shape.is_subtype_of(tf.TensorShape(shape))
        else tf.ensure_shape(tensor, shape)
    )
