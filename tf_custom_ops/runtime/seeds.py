"""Where the seed of a random `TFOPS_OP` comes from, when its caller gives no pair of integers."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator

import tensorflow as tf

Source = Callable[[], "tf.Tensor | None"]

_source = contextvars.ContextVar[Source]("seed source", default=lambda: None)


def draw(seed: int | None) -> tf.Tensor:
    """One of TensorFlow's own random ops draws it, so that it follows `tf.random.set_seed`."""
    if (given := _source.get()()) is not None:
        return given
    return tf.random.uniform([2], tf.int64.min, tf.int64.max, tf.int64, seed=seed)


@contextlib.contextmanager
def taken_from(source: Source) -> Iterator[None]:
    """Within the block, this thread draws a seed only if `source` returns None."""
    token = _source.set(source)
    try:
        yield
    finally:
        _source.reset(token)
