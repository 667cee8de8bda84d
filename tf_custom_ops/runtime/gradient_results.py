"""Calling a user's gradient function, and putting its result in the form that TensorFlow wants."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from ..base.errors import Error
from . import interfaces, signatures, tf_private


def call(op_name: str, function: Callable[..., Any], op: Any, *output_gradients: Any) -> list[Any]:
    """Returns a gradient for each input tensor. The function may return a list or a dict."""
    if not tf_private.op_definition(op_name):
        op_name = op.type  # A check's child process has loaded only another build of the op.
    # After tf.gather a gradient is a tf.IndexedSlices, on which arithmetic does not work.
    dense = [
        tf.convert_to_tensor(given) if isinstance(given, tf.IndexedSlices) else given
        for given in output_gradients
    ]
    result = function(op, *dense)
    if isinstance(result, Mapping):
        return _in_input_order(op_name, op, result)
    gradients = _as_list(result)
    if len(gradients) != len(op.inputs):
        raise Error(
            f"The gradient of {op_name} returned {len(gradients)} values for {len(op.inputs)} "
            "inputs. Return one for each (None where there is none), or a dict by input name."
        )
    return gradients


def _in_input_order(op_name: str, op: Any, by_name: Mapping[str, Any]) -> list[Any]:
    arguments = tf_private.op_definition(op_name).input_arg
    names = [argument.name for argument in arguments]
    for name in by_name:
        if name not in names:
            raise Error(
                f"The gradient of {op_name} returned a value for {name!r}, but the op's inputs "
                f"are {', '.join(names)}"
            )
    ordered: list[Any] = []
    for argument in arguments:
        count = interfaces.tensor_count(argument, op.get_attr)
        is_absent = count == 0 and argument.name in signatures.optional_inputs(op_name)
        given = None if is_absent else by_name.get(argument.name)
        gradients = [None] * count if given is None else _as_list(given)
        if len(gradients) != count:
            raise Error(
                f"The gradient of {op_name} returned {len(gradients)} values for "
                f"{argument.name!r}, which is {count} tensors"
            )
        ordered += gradients
    return ordered


def _as_list(value: Any) -> list[Any]:
    is_sequence = isinstance(value, (list, tuple)) and not isinstance(value, tf.IndexedSlices)
    return list(value) if is_sequence else [value]
