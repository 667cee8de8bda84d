"""Computing in float64 where the kernel does, unless the runtime has no operators for it."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator

import tensorflow as tf

_allows_float64 = contextvars.ContextVar("allows_float64", default=False)


@contextlib.contextmanager
def allowing_float64(is_allowed: bool = True) -> Iterator[None]:
    """Tells the fallbacks that are traced inside whether their runtime can compute in float64."""
    token = _allows_float64.set(is_allowed)
    try:
        yield
    finally:
        _allows_float64.reset(token)


def as_precise(tensor: tf.Tensor) -> tf.Tensor:
    """Casts to float64 if that is known to be allowed. LiteRT has few operators for it."""
    return tf.cast(tensor, tf.float64) if _allows_float64.get() else tensor
