"""Checks that fail in every runtime, and the fallback of the op that makes them in a graph."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

_LONGEST_NAME = 100


def require(holds: Any, message: str, numbers: Sequence[Any] = ()) -> tf.Tensor:
    """Returns an int32 zero, or fails. Add the zero to a value, or the check will be pruned.

    TensorFlow reports the message, with `numbers` in its `{}`. The converters drop that assertion,
    so there a gather goes out of range, in a node that is named after the message.
    """
    name = "_".join(re.findall("[A-Za-z0-9]+", message))[:_LONGEST_NAME] or "Require"
    first, *others = message.split("{}", len(numbers))
    parts = [first, *(part for pair in zip(numbers, others) for part in pair)]
    holds = tf.convert_to_tensor(holds)
    with tf.control_dependencies([tf.raw_ops.Assert(condition=holds, data=parts)]):
        place = 1 - tf.cast(tf.reshape(holds, [1]), tf.int32)
    return tf.reduce_sum(tf.gather(tf.zeros([1], tf.int32), place, name=name))


def require_equal(sizes: Sequence[Any], expected: Sequence[Any], message: str) -> Any:
    """Like `require`. It adds no node if the graph already knows that the sizes are equal."""
    unsure = [
        tf.equal(size, other)
        for size, other in zip(sizes, expected)
        if not (isinstance(size, int) and isinstance(other, int) and size == other)
    ]
    return require(all_of(*unsure), message) if unsure else 0


def all_of(*conditions: tf.Tensor) -> tf.Tensor:
    """Whether every element is true. The spare one is for LiteRT, when there is no other."""
    return tf.reduce_all(tf.concat([[True], *(tf.reshape(part, [-1]) for part in conditions)], 0))


def _require(*, holds: tf.Tensor, numbers: tf.Tensor, message: str | bytes) -> tf.Tensor:
    text = message.decode(errors="replace") if isinstance(message, bytes) else message
    count = min(text.count("{}"), numbers.shape.with_rank(1)[0] or 0)
    return require(holds, text, [numbers[place] for place in range(count)])


FALLBACKS = {"TfOps>Require": _require}
