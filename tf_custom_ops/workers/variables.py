"""The variables and states among a sample's arguments. Each run of the sample gets copies."""

from __future__ import annotations

import importlib
import sys
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import tensorflow as tf

from ..runtime import tf_private
from ..runtime.state import State
from . import resources
from .arrays import to_array
from .resources import SavedState

Form = Literal["variable", "keras", "handle", "state"]


class Copy(NamedTuple):
    argument: Any  # What the function is given.
    variable: tf.Variable

    def result(self) -> tf.Tensor:
        value = self.variable.read_value()
        return resources.checksum(value, minds_order=False) if value.dtype == tf.variant else value


@dataclass(frozen=True, eq=False)
class SampleVariable:
    name: str
    value: Any  # An array, or a SavedState.
    form: Form
    is_trainable: bool
    shape: tf.TensorShape  # It may leave sizes open, for an op that resizes the variable.
    needs_handle: bool = False  # Whether the function takes the handle, whatever the user gave.

    @property
    def result_name(self) -> str:
        return resources.name_after_call(self.name, self.value.dtype)

    @property
    def is_state(self) -> bool:
        return isinstance(self.value, SavedState)

    @property
    def may_be_tensor(self) -> bool:
        return self.form in ("variable", "keras") and not (self.is_state or self.needs_handle)

    def is_unchanged_in(self, copy: Copy) -> bool:
        now = resources.value_of(copy.variable.handle, copy.variable.dtype)
        return resources.are_same(self.value, now)

    def copy(self) -> Copy:
        if self.form == "state":
            state = State.from_bytes(self.value.data)
            return Copy(state, state.variable)
        value = resources.fresh_value(self.value)
        if self.form == "keras":
            made = importlib.import_module("keras").Variable(
                value, dtype=value.dtype.name, trainable=self.is_trainable
            )
            return Copy(made, made.value)
        variable = tf.Variable(value, trainable=self.is_trainable, shape=self.shape)
        return Copy(variable.handle if self.form == "handle" else variable, variable)

    def holding(self, tensor: tf.Tensor) -> Copy:
        """A copy with this value. Gradient tapes pass the variable's gradient on to the tensor."""
        copy = replace(self, value=to_array(tensor)).copy()
        tf_private.call_with_gradient("Variable", lambda: (copy.variable.handle, _dense), tensor)
        return copy


def _dense(gradient: Any) -> Any:
    return None if gradient is None else tf.convert_to_tensor(gradient)


def sample_variable(name: str, value: Any) -> SampleVariable | None:
    """Returns None for anything but a variable or a state that can be copied."""
    form = _form_of(value) if tf.executing_eagerly() else None
    if form is None:
        return None
    try:
        variable = value.variable if form == "state" else value
        handle = value if form == "handle" else variable.handle
    except ValueError:  # A distributed variable has no handle of its own, but can be read.
        return None
    dtype = resources.variable_dtype(handle)
    held = resources.value_of(handle, dtype) if dtype else None
    if held is None:
        return None
    shape = tf.TensorShape(value.shape if form == "variable" else held.shape)
    return SampleVariable(name, held, form, bool(getattr(value, "trainable", False)), shape)


def _form_of(value: Any) -> Form | None:
    if isinstance(value, State):
        return "state"
    if isinstance(value, tf.Variable):
        return "variable"
    if isinstance(value, getattr(sys.modules.get("keras"), "Variable", ())):
        return "keras"
    return "handle" if isinstance(value, tf.Tensor) and value.dtype == tf.resource else None
