"""Refusing boxes that `fit`, `evaluate` and `predict` would separate from their images.

Those methods cut every array along its first axis. In `[boxes, 5]`, or in a list of `[boxes, 4]`,
that axis counts boxes, so a batch gets the boxes of other images.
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
        columns, form = 4, "a list of [boxes, 4]"
    elif _is_matrix(rois):
        columns, form = 5, "[boxes, 5]"
    else:
        return
    method, data = _running_method()
    if any(_is_matrix(array) and array.shape[1] == columns for array in tf.nest.flatten(data)):
        raise ValueError(
            f"{name} takes its boxes as {form}, and {method} would cut them into "
            "batches without regard to their images. Give the boxes by image, as "
            "[images, boxes, 4], or call the model on whole batches, directly or from a "
            "tf.data.Dataset of such batches."
        )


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
