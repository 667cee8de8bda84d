"""Work on items of very different sizes, in a bounded amount of memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from .tensors import clip

_SMALLEST_BUDGET = 2.0**21


def map_in_chunks(
    compute: Callable[..., tf.Tensor],
    *,
    sizes: tf.Tensor,
    extents: Sequence[tf.Tensor],
    cost: Callable[..., tf.Tensor],
    shape: Sequence[Any],
    dtype: tf.DType,
) -> tf.Tensor:
    """Returns `[items, *shape]`, from chunks of items that are each padded to their own largest.

    Args:
        compute: From the indices of some items, and their largest value of each extent, to their
            results.
        sizes: An integer for each item. Items of similar sizes share a chunk. The last item is a
            spare one, which has no result.
        extents: Integers for each item, which say how far its tensors must be padded.
        cost: From a value of each extent, as float32, to the elements that one item needs.
        shape: The shape of one item's result.
        dtype: Its type.
    """
    items = tf.size(sizes)
    order = _descending(sizes)
    ordered = tf.gather(tf.stack(extents, 1), order)
    # Each chunk copies the results so far, so a smaller budget than their size would waste time.
    budget = tf.reduce_prod(tf.cast(tf.stack([items, *shape]), tf.float32))
    budget = tf.maximum(budget, _SMALLEST_BUDGET)

    def largest(start: tf.Tensor, limit: tf.Tensor) -> tf.Tensor:
        return tf.maximum(tf.reduce_max(tf.gather(ordered, tf.range(start, limit)), 0), 1)

    def add_chunk(done: tf.Tensor, results: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        each = cost(*tf.unstack(tf.cast(largest(done, items), tf.float32), len(extents)))
        count = clip(budget / (each + 1), 1, tf.cast(items, tf.float32))
        limit = tf.minimum(done + tf.cast(count, tf.int32), items)
        chosen = tf.gather(order, tf.range(done, limit))
        chunk = compute(chosen, *tf.unstack(largest(done, limit), len(extents)))
        return limit, tf.concat([results, chunk], 0)

    known = [size if isinstance(size, int) else None for size in shape]
    _, results = tf.while_loop(
        lambda done, _: done < items,
        add_chunk,
        (tf.constant(0), tf.zeros([1, *shape], dtype)),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, *known])),
        parallel_iterations=1,
    )
    return tf.gather(results, 1 + _descending(-order)[:-1])


def _descending(values: tf.Tensor) -> tf.Tensor:
    """Returns the indices that sort the values."""
    return tf.math.top_k(values, tf.size(values)).indices
