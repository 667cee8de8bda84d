"""Refusing coordinates that an enclosing model has rounded to 16 bits, in an eager call.

In a graph, the ops find the casts themselves. An eager tensor has no history, so this compares
the coordinates with the inputs of the layers that are running.
"""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from ..ops.common import SHORT_TYPES, widened_error


@tf.autograph.experimental.do_not_convert
def refuse_widened(coordinates: Any, name: str) -> None:
    if not tf.executing_eagerly():
        return
    short = [
        tensor for tensor in _tensors_in([*_enclosing_inputs()]) if tensor.dtype in SHORT_TYPES
    ]
    for wide in _tensors_in(coordinates) if short else ():
        for given in short:
            if _is_widened_copy(wide, given):
                raise widened_error(name, given.dtype)


def _is_widened_copy(wide: tf.Tensor, short: tf.Tensor) -> bool:
    if wide.dtype in SHORT_TYPES or wide.shape != short.shape or not wide.shape.num_elements():
        return False
    return bool(tf.reduce_all(tf.cast(short, wide.dtype) == wide))


def _enclosing_inputs() -> Iterator[Any]:
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        is_keras = frame.f_globals.get("__name__", "").startswith(f"{keras.__name__}.")
        if is_keras and frame.f_code.co_name == "__call__":
            yield frame.f_locals.get("args"), frame.f_locals.get("kwargs")


def _tensors_in(value: Any) -> list[tf.Tensor]:
    parts = (getattr(part, "flat_values", part) for part in tf.nest.flatten(value))
    return [
        part for part in parts if isinstance(part, tf.Tensor) and not tf.is_symbolic_tensor(part)
    ]
