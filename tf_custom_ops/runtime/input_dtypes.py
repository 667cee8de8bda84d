"""Takes a type variable's dtype from the inputs, also where the variable has a default.

The variable of a list or an optional input has a default for when the list is empty. TensorFlow
would cast NumPy arrays and numbers to that default, even if they lose digits.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from . import tf_private


def defaulted_variables(op: Any) -> list[Any]:
    """The op's type attributes that have a default and belong to a list input."""
    of_lists = {part.type_attr for part in op.input_arg if part.number_attr}
    return [attr for attr in op.attr if attr.name in of_lists and attr.HasField("default_value")]


def inferring(generated: Callable[..., Any], op: Any) -> Callable[..., Any]:
    """Wraps the op's generated function. The result takes every argument by keyword."""
    inputs = dict(zip(inspect.signature(generated).parameters, op.input_arg))
    variables = [
        (
            attr,
            {name: bool(i.number_attr) for name, i in inputs.items() if i.type_attr == attr.name},
        )
        for attr in defaulted_variables(op)
    ]

    def call(**arguments: Any) -> Any:
        function = generated
        for attr, is_list in variables:
            lists = {n: arguments[n] if is_list[n] else [arguments[n]] for n in is_list}
            if not all(isinstance(values, (list, tuple)) for values in lists.values()):
                continue  # TensorFlow deals with what is no list.
            given = [value for values in lists.values() for value in values]
            if not given and tf.executing_eagerly():
                function = tf_private.without_fast_path(generated)
            elif not all(map(tf.is_tensor, given)):
                dtype = _dtype_for(given, attr)
                for name, values in lists.items():
                    typed = [
                        v if tf.is_tensor(v) else tf.convert_to_tensor(v, dtype) for v in values
                    ]
                    arguments[name] = typed if is_list[name] else typed[0]
        return function(**arguments)

    return call


def _dtype_for(values: list[Any], attr: Any) -> tf.DType:
    if tensors := list(filter(tf.is_tensor, values)):
        return tf.as_dtype(tensors[0].dtype)
    default, allowed = tf.as_dtype(attr.default_value.type), attr.allowed_values.list.type
    if arrays := [value.dtype for value in values if isinstance(value, (np.ndarray, np.generic))]:
        wanted = [tf.as_dtype(np.result_type(*arrays))]
    else:
        # Python's numbers have no dtype, so they take the default unless it cannot hold them.
        natural = {tf.convert_to_tensor(value).dtype for value in values}
        wanted = [d for d in (tf.float32, tf.int64) if d in natural and default.is_integer]
    return next((d for d in wanted if not allowed or d.as_datatype_enum in allowed), default)
