"""Turning the model that a PriorityRunner is given into a function that can be traced."""

from __future__ import annotations

import inspect
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ..base.errors import Error
from ..runtime import tf_private
from ..shipping.saving.reading import restore_ops

_DEFAULT_SIGNATURE = "serving_default"


class _Traced:
    def __init__(self, model: Any) -> None:
        # `call` has exactly two parameters, since reduce_retracing fails when their number varies.
        def call(inputs: Any, named: Any) -> Any:
            return model(*inputs, **named)

        self.model = model
        self.function = tf.function(call, reduce_retracing=True)


def load_if_path(model: Any) -> Any:
    if not isinstance(model, (str, os.PathLike)):
        return model
    folder = os.fspath(model)
    if not tf.saved_model.contains_saved_model(folder):
        raise Error(f"{folder} is not the folder of a SavedModel. Load other formats yourself.")
    with tf.device("/CPU:0"):
        restore_ops(folder)
        return tf.saved_model.load(folder)


def as_function(model: Any, signature: str | None) -> Any:
    """The part of the model to call, in the form that `trace_and_bind` takes."""
    signatures = getattr(model, "signatures", None)
    if signature is not None or not callable(model):
        if signatures is None:
            wanted = "a function, a model or a SavedModel" if signature is None else "a SavedModel"
            raise TypeError(f"Expected {wanted}, not {model!r}")
        name = _DEFAULT_SIGNATURE if signature is None else signature
        if name not in signatures:
            offered = ", ".join(signatures) or "none, so pass one of its functions"
            raise Error(f"The SavedModel has no signature {name!r}. It has {offered}.")
        return signatures[name]

    # A module's own tf.function knows its input signature.
    for candidate in (model, getattr(model, "__call__", None)):  # noqa: B004
        if isinstance(candidate, tf.types.experimental.Callable):
            return candidate
    return _Traced(model)


def optional_parameters(function: Any) -> dict[str, float]:
    """The position of each optional parameter, which is infinite for a keyword-only one."""
    if isinstance(function, _Traced):
        try:
            # A Keras model passes its arguments on to `call`.
            signature = inspect.signature(getattr(function.model, "call", function.model))
        except (TypeError, ValueError):
            return {}
    else:
        signature = function.function_type
    return {
        parameter.name: math.inf if parameter.kind == parameter.KEYWORD_ONLY else position
        for position, parameter in enumerate(signature.parameters.values())
        if parameter.default is not parameter.empty
    }


def trace_and_bind(function: Any, inputs: Any, named: Any) -> tuple[Any, list[Any], list[Any]]:
    """The concrete function for this call, the tensors that it is passed, and its captured ones."""
    if isinstance(function, _Traced):
        function, inputs, named = function.function, (inputs, named), {}
    if not isinstance(function, tf.types.experimental.ConcreteFunction):
        inputs, named = tf_private.with_defaults(function, inputs, named)
        function = function.get_concrete_function(*inputs, **named)
    elif (
        inputs
        and function.structured_input_signature
        and not function.structured_input_signature[0]
    ):
        # A SavedModel signature takes keywords. By position it takes only tensors, not arrays.
        if len(inputs) == 1 and isinstance(inputs[0], Mapping) and not named:
            inputs, named = [], inputs[0]
        inputs = [tf.convert_to_tensor(x) if isinstance(x, np.ndarray) else x for x in inputs]
    return function, *tf_private.inputs_of_call(function, inputs, named)
