"""Keeping Keras's `Reshape` and `Flatten` from moving values between a ragged tensor's rows.

Both layers divide the values evenly among the rows, so after a ROI layer one image would get the
boxes of another. They offer no hook, so their `call` is wrapped. Only a call whose result would be
wrong is refused.
"""

from __future__ import annotations

import functools
from typing import Any

import keras
import tensorflow as tf

from ..ops.common import checked


def guard_reshaping_layers() -> None:
    for layer_class in (keras.layers.Reshape, keras.layers.Flatten):
        layer_class.call = _guarded(layer_class.call)


def _guarded(call: Any) -> Any:
    @functools.wraps(call)
    def guarded_call(self: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(inputs, tf.RaggedTensor):
            inputs = _with_even_rows(inputs, type(self).__name__)
        return call(self, inputs, *args, **kwargs)

    return tf.autograph.experimental.do_not_convert(guarded_call)


def _with_even_rows(ragged: tf.RaggedTensor, layer_name: str) -> tf.RaggedTensor:
    splits, *inner = ragged.nested_row_splits
    for inner_splits in inner:
        splits = tf.gather(inner_splits, splits)
    sizes = splits[1:] - splits[:-1]
    message = (
        f"{layer_name} would move values between the rows of a ragged tensor, such as boxes from "
        "one image to another. Pad the boxes to [images, boxes, 4], or work on the tensor's "
        "flat_values in a layer of your own."
    )
    values = ragged.flat_values
    order = checked(tf.range(tf.shape(values)[0]), tf.reduce_all(sizes == sizes[:1]), message)
    # The values may be strings, so they depend on the check through their indices.
    return ragged.with_flat_values(tf.gather(values, order))
