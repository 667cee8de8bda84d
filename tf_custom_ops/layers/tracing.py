"""The symbolic results of a function, which come from tracing it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf


def traced_output(function: Callable[..., Any], *inputs: Any, name: str = "The op") -> Any:
    """Returns the KerasTensors for symbolic inputs. Tracing also checks the inputs' shapes."""
    results: list[Any] = []

    def record(*tensors: Any) -> None:
        results.append(function(*tensors))

    specs = keras.tree.map_structure(_spec_of, inputs)
    tf.function(record, autograph=False).get_concrete_function(*specs)
    outputs = tf.nest.flatten(results[0])
    if not outputs or not all(map(tf.is_tensor, outputs)):
        raise ValueError(
            f"{name} has no output, so a functional model would never run it. Call it in the "
            "`call` method of a layer of your own."
        )
    if any(output.shape.rank is None for output in outputs):
        raise ValueError(
            f"{name} has an output of unknown rank, which Keras cannot describe. Give the op a "
            "shape function with .SetShapeFn, or call it in a keras.layers.Lambda that has an "
            "output_shape."
        )
    return tf.nest.map_structure(_keras_tensor_for, results[0])


def _spec_of(tensor: Any) -> Any:
    if getattr(tensor, "sparse", False):
        return tf.SparseTensorSpec(tensor.shape, tensor.dtype)
    if not getattr(tensor, "ragged", False):
        return tf.TensorSpec(tensor.shape, tensor.dtype)
    rank, splits = tensor.ragged_rank or 1, tensor.row_splits_dtype or tf.int64
    return tf.RaggedTensorSpec(tensor.shape, tensor.dtype, rank, splits)


def _keras_tensor_for(output: Any) -> Any:
    kind = {}
    if isinstance(output, tf.RaggedTensor):
        splits = output.row_splits.dtype.name
        kind = {"ragged": True, "ragged_rank": output.ragged_rank, "row_splits_dtype": splits}
    return keras.KerasTensor(tuple(output.shape), output.dtype.name, **kind)
