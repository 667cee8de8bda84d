"""What an op needs to take a variable by its handle, as TensorFlow's own ops do."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .importing import private_module

_distribute = private_module("python.distribute.distribute_lib")
_resource_variables = private_module("python.ops.resource_variable_ops")

# The class of an ordinary tf.Variable.
PlainVariable = vars(_resource_variables).get("ResourceVariable")


def undistributed_variable(initial: Callable[[], Any], **options: Any) -> Any:
    """One variable for all replicas, even in a strategy's scope."""
    if not tf.distribute.has_strategy():
        return tf.Variable(initial, **options)
    with tf.init_scope():
        return _resource_variables.ResourceVariable(initial, **options)


def behind_keras_variable(value: Any) -> Any:
    """The tf.Variable of a Keras 3 variable, which mixed precision would cast. Or else `value`."""
    keras_variable: Any = getattr(sys.modules.get("keras"), "Variable", ())
    if not isinstance(value, keras_variable):
        return value
    # Unlike its `value`, this is never cast. In a stateless call, nothing may be updated in place.
    scope = importlib.import_module(
        "keras.src.backend.common.stateless_scope"
    ).get_stateless_scope()
    is_replaced = scope is not None and scope.get_current_value(value) is not None
    return value.value if is_replaced or value._value is None else value._value


def is_updating_each_replica() -> bool:
    return _distribute.get_update_replica_id() is not None


def list_in_current_function(variable: Any) -> None:
    """Keras exports only the variables that a traced function lists."""
    tf.compat.v1.get_default_graph().watch_variable(variable)


def forgo_zero_gradients(variable: Any) -> None:
    """A loop's gradient makes zeros for each variable, which fails for the dtype variant.

    It passes over a handle that describes more than one value, as that of a tensor list does.
    """
    data = getattr(variable.handle, "_handle_data", None)
    if data is not None and len(data.shape_and_type) == 1:
        data.shape_and_type.add(dtype=tf.string.as_datatype_enum)
