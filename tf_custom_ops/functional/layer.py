"""The layer that stands for one call of an op's function on symbolic tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from ..layers.base import serializable
from ..layers.batches import refuse_cut_boxes
from ..layers.rounding import refuse_widened
from ..layers.tracing import traced_output
from ..ops.common import FURTHER_CHECK, SHORT_TYPES
from ..runtime.functions import is_builtin
from . import arguments, carrying


def call_symbolically(function: Callable[..., Any], given: dict[str, Any]) -> Any:
    """`given` has the arguments by name."""
    inputs: list[Any] = []
    name = given.pop("name", None) or _unique_name(function.__name__)
    encoded = {
        key: arguments.encode(value, f"The argument {key} of {function.__name__}", inputs)
        for key, value in given.items()
    }
    # Keras keeps "/" for paths, but TensorFlow allows it in the name of an operation.
    return OpCall(_Call(function, encoded), name=name.replace("/", "_"))(inputs)


def _unique_name(stem: str) -> str:
    count = keras.backend.get_uid(stem)
    return stem if count == 1 else f"{stem}_{count - 1}"


class _Call:
    """A function with its constant arguments. Keras does not track what this object holds."""

    def __init__(self, function: Callable[..., Any], encoded: dict[str, Any]) -> None:
        self.function, self.encoded = function, encoded
        self._arguments = {name: arguments.decode(value) for name, value in encoded.items()}

    def __call__(self, inputs: Sequence[Any]) -> Any:
        given = {name: argument(inputs) for name, argument in self._arguments.items()}
        if "rois" in given and is_builtin(self.function):
            refuse_cut_boxes(self.function.__name__, given["rois"])
        token = FURTHER_CHECK.set(refuse_widened)
        try:
            return self.function(**given)
        finally:
            FURTHER_CHECK.reset(token)


@serializable
class OpCall(keras.layers.Layer):  # type: ignore[misc]
    """Takes a list of tensors. It casts none, so the op computes what a direct call would."""

    def __init__(self, call: _Call, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self._call = call

    def build(self, input_shape: Any = None) -> None:
        """The layer has no weights. Without this method, loading would trace `call`."""

    @tf.autograph.experimental.do_not_convert
    def call(self, inputs: Sequence[Any]) -> Any:
        return self._call(inputs)

    def compute_output_spec(self, inputs: Sequence[Any]) -> Any:
        try:
            return traced_output(self._call, inputs, name=self._call.function.__name__)
        except TypeError as error:
            if not any(tf.as_dtype(tensor.dtype) in SHORT_TYPES for tensor in inputs):
                raise
            raise TypeError(
                f"{error}\nMixed precision does not cast an op's inputs. To choose their dtype, "
                'use keras.ops.cast, or give dtype="float32" to the layers that compute them.'
            ) from None

    def compute_output_shape(self, input_shape: Sequence[Any]) -> Any:
        inputs = [
            keras.KerasTensor(shape, like.dtype, ragged=getattr(like, "ragged", False))
            for shape, like in zip(input_shape, keras.tree.flatten(self.input))
        ]
        return keras.tree.map_structure(lambda y: y.shape, self.compute_output_spec(inputs))

    def get_config(self) -> dict[str, Any]:
        function = carrying.config_of(self._call.function)
        # Keras would take a dict with the keys class_name and config for an object.
        listed = [[name, value] for name, value in self._call.encoded.items()]
        return {**super().get_config(), "arguments": listed, "function": function}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> OpCall:
        settings = dict(config)
        with carrying.reading():
            function = carrying.function_from(settings.pop("function"))
            return cls(_Call(function, dict(settings.pop("arguments"))), **settings)
