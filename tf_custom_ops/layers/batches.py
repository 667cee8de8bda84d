"""Refusing boxes that `fit`, `evaluate` and `predict` would separate from their images.

Those methods cut every array along its first axis. In `[boxes, 5]`, or in a list of `[boxes, 4]`,
that axis counts boxes, so a batch gets the boxes of other images. Rotated boxes have one more
column.
"""

from __future__ import annotations

import inspect
from typing import Any

import keras
import tensorflow as tf

from ..ops.common import is_list_by_image

_BATCHING_METHODS = ("fit", "evaluate", "predict")


@tf.autograph.experimental.do_not_convert
def refuse_cut_boxes(name: str, rois: Any) -> None:
    if is_list_by_image(rois):
        columns = box_columns = 5 if _has_columns(rois[0], 5) else 4
        form = f"a list of [boxes, {columns}]"
    elif _is_matrix(rois):
        box_columns = 5 if _has_columns(rois, 6) else 4
        columns, form = box_columns + 1, f"[boxes, {box_columns + 1}]"
    else:
        return
    method, data = _running_method()
    if any(_has_columns(array, columns) for array in tf.nest.flatten(data)):
        raise ValueError(
            f"{name} takes its boxes as {form}, and {method} would cut them into "
            "batches without regard to their images. Give the boxes by image, as "
            f"[images, boxes, {box_columns}], or call the model on whole batches, directly or from "
            "a tf.data.Dataset of such batches."
        )


def _has_columns(value: Any, columns: int) -> bool:
    return _is_matrix(value) and bool(value.shape[1] == columns)


def _is_matrix(value: Any) -> bool:
    shape = getattr(value, "shape", ())
    return (shape.rank if isinstance(shape, tf.TensorShape) else len(shape)) == 2


def _running_method() -> tuple[str | None, Any]:
    """Returns the name and the inputs of the innermost running `fit`, `evaluate` or `predict`.

    Keras does not tell a layer how its batch was made, so this looks at the call stack.
    """
    frame = inspect.currentframe()
    while frame:
        name = frame.f_code.co_name
        is_keras = frame.f_globals.get("__name__", "").startswith(f"{keras.__name__}.")
        if name in _BATCHING_METHODS and is_keras:
            return name, frame.f_locals.get("x")
        frame = frame.f_back
    return None, None
