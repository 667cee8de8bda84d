"""The handles by which an op reaches a variable or a state. `where` names the op and the input."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from . import tf_private


def variable_in(given: Any, where: str) -> tf.Variable:
    if type(given) is tf_private.PlainVariable:
        return given
    variable = given if isinstance(given, tf.Variable) else tf_private.behind_keras_variable(given)
    if not isinstance(variable, tf.Variable):
        raise TypeError(
            f"{where} is updated in place, so it must be a tf.Variable, not "
            f"{type(variable).__name__}"
        )
    if isinstance(variable, tf.distribute.DistributedValues) and _would_diverge(variable):
        raise TypeError(
            f"{where} is a mirrored variable, and the op would update only one replica's copy. "
            "Call the op inside strategy.extended.update, as an optimizer does."
        )
    return variable


def variable_of_state(state: Any, where: str) -> tf.Variable:
    # A restored model's state has lost its class, but has kept its attribute.
    variable = getattr(state, "variable", None)
    if getattr(variable, "dtype", None) != tf.variant:
        raise TypeError(f"{where} must be a tfops.State(), not {type(state).__name__}")
    if isinstance(variable, tf.distribute.DistributedValues):
        raise TypeError(
            f"{where} has a copy for each replica. Restore its model outside strategy.scope()."
        )
    tf_private.forgo_zero_gradients(variable)
    return variable


def handle_of(variable: tf.Variable, is_traced: bool) -> tf.Tensor:
    if is_traced:
        tf_private.list_in_current_function(variable)
    return variable.handle


def _would_diverge(variable: Any) -> bool:
    if len(variable.values) == 1 or tf_private.is_updating_each_replica():
        return False
    is_per_replica = variable.synchronization == tf.VariableSynchronization.ON_READ
    is_in_replica = tf.distribute.has_strategy() and not tf.distribute.in_cross_replica_context()
    return not (is_per_replica and is_in_replica)
