"""Rejecting an input in Python, with the exception that an op would raise."""

from __future__ import annotations

from typing import Any, NoReturn

import tensorflow as tf

from .libraries import FamilyLibrary

LIBRARY = FamilyLibrary("require")


def refuse(message: str) -> NoReturn:
    if tf.executing_eagerly():
        raise tf.errors.InvalidArgumentError(None, None, message)
    raise ValueError(message)


def checked(value: Any, holds: Any, message: str, *numbers: Any) -> Any:
    """Returns `value` if `holds`, and otherwise fails with `numbers` in the message's `{}`.

    A graph checks when it runs. XLA ignores `tf.debugging.Assert` and control dependencies, so the
    result is computed from the output of an op that does the check.
    """
    if not tf.is_symbolic_tensor(holds):
        if not holds:
            refuse(message.format(*map(int, numbers)))
        return value
    listed = [tf.cast(number, tf.int64) for number in numbers] or tf.zeros([0], tf.int64)
    zero = LIBRARY.load().tf_ops_require(holds, listed, message)
    return value + tf.cast(zero, value.dtype)
