"""What lies behind a resource handle, as a value from which fresh copies can be made."""

from __future__ import annotations

import contextlib
import re
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from ..runtime import tf_private
from .arrays import Array, is_plain, to_array, to_own_tensor
from .compare import same_bytes

_VARIABLE = re.compile(r'type="tensorflow::Var".*?DType enum: (\d+)')


@dataclass(frozen=True)
class SavedState:
    """The contents of a variable of dtype variant, as a checkpoint would hold them."""

    data: bytes
    dtype: ClassVar[tf.DType] = tf.variant
    shape: ClassVar[tuple[int, ...]] = ()


def identity_of(handle: tf.Tensor) -> str:
    """Equal for all handles of one resource. No op is needed, so it works on any device."""
    return repr(handle)


def variable_dtype(handle: tf.Tensor) -> tf.DType | None:
    """Returns None for a handle of anything but one variable."""
    found = _VARIABLE.search(identity_of(handle)) if handle.shape.rank == 0 else None
    return tf.as_dtype(int(found[1])) if found else None


def read(handle: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype)


def value_of(handle: tf.Tensor, dtype: tf.DType) -> Array | SavedState | None:
    """Returns None for a variable that has no value, or one that cannot be copied."""
    with contextlib.suppress(tf.errors.OpError):
        if not tf.raw_ops.VarIsInitializedOp(resource=handle):
            return None
        if dtype == tf.variant:
            return SavedState(tf.io.serialize_tensor(read(handle, dtype)).numpy())
        if is_plain(dtype):
            return to_array(read(handle, dtype))
    return None


def are_same(first: Array | SavedState, second: Array | SavedState | None) -> bool:
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        return bool(first == second)
    return first.shape == second.shape and bool(same_bytes(first, second).all())


def fresh_value(value: Array | SavedState) -> tf.Tensor:
    if isinstance(value, SavedState):
        return tf.io.parse_tensor(value.data, tf.variant)
    return to_own_tensor(value)


def assign(handle: tf.Tensor, value: Array | SavedState) -> None:
    tf.raw_ops.AssignVariableOp(resource=handle, value=fresh_value(value))


def new_handle(value: Array | SavedState) -> tf.Tensor:
    """The handle of a new variable, which lives as long as the handle."""
    return tf.Variable(fresh_value(value), trainable=False).handle


def checksum(state: tf.Tensor, minds_order: bool) -> tf.Tensor:
    """A state in a form that can be compared, and shown in a finding.

    A hash table may list its entries in another order after it was restored. Without
    `minds_order`, only the number of each byte counts.
    """
    data = tf.io.serialize_tensor(state)
    if not minds_order:
        data = tf.io.serialize_tensor(tf.sort(tf.cast(tf.io.decode_raw(data, tf.uint8), tf.int32)))
    # As text, no difference can pass for rounding.
    return tf.strings.as_string(tf.strings.to_hash_bucket_fast(data, 10**12))


def name_after_call(name: str, dtype: Any) -> str:
    return f"the checksum of the new {name}" if dtype == tf.variant else f"the new {name}"


def has_seed_attributes(op_name: str) -> bool:
    """Whether the op's kernel keeps a generator, as those of TensorFlow's random ops do."""
    definition = tf_private.op_definition(op_name)
    if not (definition and definition.is_stateful):
        return False
    return {"seed", "seed2"} <= {attr.name for attr in definition.attr if attr.type == "int"}
