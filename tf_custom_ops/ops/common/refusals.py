"""The checks on inputs that are made in Python, before an op runs."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NoReturn

import tensorflow as tf

from .libraries import FamilyLibrary
from .stock.checks import FALLBACKS

LIBRARY = FamilyLibrary("require", fallbacks=FALLBACKS)

SHORT_TYPES = (tf.float16, tf.bfloat16)
_WIDE_TYPES = (tf.float32, tf.float64)
_SHORT_NAMES = tuple(dtype.name for dtype in SHORT_TYPES)
# These ops only copy values from their first input, so they cannot undo a rounding.
_COPYING_OPS = frozenset(
    [
        "Cast",
        "EnsureShape",
        "ExpandDims",
        "GatherV2",
        "Identity",
        "Reshape",
        "Squeeze",
        "StopGradient",
        "StridedSlice",
    ]
)
_ADVICE = (
    "which has only two or three digits, and can move a position by several pixels. Keep "
    "coordinates in float32 from the start, since a cast does not bring the lost digits back. "
    'Under Keras\'s mixed precision, give dtype="float32" to each layer that computes them, and '
    "set self.autocast = False in the __init__ of each model or layer of yours that is called "
    "with them."
)


# A Keras layer sets this, because it can find roundings that an eager tensor does not show.
FURTHER_CHECK: ContextVar[Callable[[Any, str], None] | None] = ContextVar("check", default=None)


def refuse(message: str) -> NoReturn:
    """Raises the exception that an op would."""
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


def refuse_rounded(value: Any, name: str) -> None:
    """Refuses coordinates that were rounded to 16 bits, as Keras does under mixed precision."""
    for part in tf.nest.flatten(value) if isinstance(value, (list, tuple)) else [value]:
        if (dtype := getattr(part, "dtype", None)) is None:
            continue
        is_wide = dtype is tf.float32 or dtype is tf.float64  # A name is slow to look up.
        if not is_wide and (dtype_name := getattr(dtype, "name", dtype)) in _SHORT_NAMES:
            raise TypeError(f"{name} is {dtype_name}, {_ADVICE}")
        if short := _rounded_earlier(part):
            raise widened_error(name, short)
    if check := FURTHER_CHECK.get():
        check(value, name)


def widened_error(name: str, short: tf.DType) -> TypeError:
    return TypeError(f"{name} was cast to {short.name} and back, {_ADVICE}")


def _rounded_earlier(tensor: Any) -> tf.DType | None:
    """Returns the 16-bit type that a graph cast these values to and back from, if there is one.

    A functional Keras model widens its inputs, which hides that the model around it rounded them.
    """
    while tf.is_symbolic_tensor(tensor) and tensor.op.type in _COPYING_OPS:
        source = tensor.op.inputs[0]
        if tensor.dtype in SHORT_TYPES and source.dtype in _WIDE_TYPES:
            return tensor.dtype
        tensor = source
    return None
