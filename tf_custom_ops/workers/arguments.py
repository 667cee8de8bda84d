"""Reading the arguments of `tfops.check` and `tfops.profile` into a `Subject`."""

from __future__ import annotations

import functools
import inspect
import itertools
import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from ..base.errors import Error
from ..runtime import interfaces, signatures, tf_private
from ..runtime.signatures import Signature
from .arrays import Array, is_plain, to_array
from .resources import has_seed_attributes
from .subject import Composite, Slot, Subject
from .variables import SampleVariable, sample_variable


def make_subject(
    function: Any, positional: Sequence[Any], named: Mapping[str, Any], options: Mapping[str, Any]
) -> Subject:
    """`options` holds the arguments of tfops itself, such as `timeout`, with None if not given."""
    if not callable(function):
        raise TypeError(f"Expected an op or a function, such as lib.bin_mean, not {function!r}")
    parameters = parameters_of(function)
    for option in (name for name, value in options.items() if value is not None):
        if takes_keyword(function, option, len(positional)):
            raise Error(
                f"{option} is both an option of tfops and an argument of the op. Give the op "
                f"its own through a function: lambda x: op(x, {option}=...)"
            )
    op_name = tf_private.op_name_of(function)
    definition = tf_private.op_definition(op_name) if op_name else None
    by_position = [n for n, p in parameters.items() if p.kind is not p.KEYWORD_ONLY]
    names = [*by_position, *(f"input {i}" for i in range(len(by_position), len(positional)))]
    if op_name and has_seed_attributes(op_name) and "seed" in parameters:
        named = _with_seed(dict(zip(names, positional)), named)
    given = [*zip(names, positional), *named.items()]
    signature = signatures.signature_of(op_name) if op_name else None
    slots = _Taker(definition, needs_handles=signature is None)
    values = _floats_as_arrays(given, len(positional), definition, signature)
    taken = [slots.take(name, value) for (name, _), value in zip(given, values)]
    is_raw = op_name is not None and tf_private.is_raw_op(function)
    return Subject(
        function,
        interfaces.declared_name(op_name) if op_name else _name_of(function),
        (taken[: len(positional)], dict(zip(named, taken[len(positional) :]))),
        slots.values,
        slots.names,
        [output.name for output in definition.output_arg] if definition else [],
        names[: len(positional)] if is_raw else [],
    )


class _Taker:
    """Takes the tensors and variables out of the arguments."""

    def __init__(self, definition: Any, needs_handles: bool) -> None:
        """A hand-written op's function takes a variable's handle, and not the variable."""
        self.values: list[Array | SampleVariable] = []
        self.names: list[str] = []
        self._types = {arg.name: arg.type for arg in definition.input_arg} if definition else {}
        self._needs_handles = needs_handles
        self._of_variables: dict[int, Slot] = {}

    def take(self, name: str, value: Any) -> Any:
        numbers = itertools.count()

        def slot(item: Any) -> Any:
            if isinstance(item, (tf.RaggedTensor, tf.SparseTensor)):
                parts = tf.nest.flatten(item, expand_composites=True)
                return Composite(tf.type_spec_from_value(item), [*map(slot, parts)])
            number = next(numbers)
            own_name = name if item is value else f"{name}[{number}]"
            if id(item) in self._of_variables:  # A variable that is passed twice is copied once.
                return self._of_variables[id(item)]
            if variable := self._as_variable(name, own_name, item):
                return self._of_variables.setdefault(id(item), self._add(own_name, variable))
            return self._add(own_name, _as_array(own_name, item)) if _is_tensor(item) else item

        return tf.nest.map_structure(slot, value)

    def _add(self, name: str, value: Array | SampleVariable) -> Slot:
        self.names.append(name)
        self.values.append(value)
        return Slot(len(self.values) - 1)

    def _as_variable(self, argument: str, name: str, item: Any) -> SampleVariable | None:
        is_resource = self._types.get(argument) == tf.resource.as_datatype_enum
        if argument in self._types and not is_resource:
            return None
        variable = sample_variable(name, item)
        if variable and is_resource and self._needs_handles:
            return replace(variable, needs_handle=True)
        return variable


def _with_seed(positional: Mapping[str, Any], named: Mapping[str, Any]) -> Mapping[str, Any]:
    """If its seeds are both 0, a random op of TensorFlow's kind never repeats its numbers."""
    given = {**positional, **named}
    is_decided = "seed" in positional or given.get("seed") or given.get("seed2")
    return named if is_decided else {**named, "seed": 1}


def takes_keyword(function: Any, name: str, positional: int) -> bool:
    """Whether the function has that parameter, after that many positional arguments."""
    parameters = parameters_of(function)
    filled = [n for n, p in parameters.items() if p.kind is not p.KEYWORD_ONLY][:positional]
    return name in parameters and name not in filled


def parameters_of(function: Any) -> dict[str, inspect.Parameter]:
    """The function's named parameters, less those that `functools.partial` has bound."""
    try:
        listed = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return {}
    bound = function.keywords if isinstance(function, functools.partial) else {}
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return {p.name: p for p in listed if p.kind not in variadic and p.name not in bound}


def _floats_as_arrays(
    given: list[tuple[str, Any]], positional: int, definition: Any, signature: Signature | None
) -> list[Any]:
    """Turns Python floats into arrays, where they are clearly inputs and not attributes."""
    arguments = {a.name: a for a in definition.input_arg} if definition else {}
    kinds, type_attrs = dict[str, str](), {name: a.type_attr for name, a in arguments.items()}
    if signature:
        kinds, type_attrs = {**signature.kinds}, {**type_attrs, **signature.variable_types}
    typed = [
        (n, x.dtype)
        for n, value in given
        for x in tf.nest.flatten(value)
        if _is_tensor(x) or isinstance(x, tf.RaggedTensor)
    ]

    def dtype_for(argument: Any) -> Any:
        if argument is None:
            return np.float64 if any(d in (np.float64, "float64") for _, d in typed) else np.float32
        alike = [name for name, attr in type_attrs.items() if attr == argument.type_attr]
        shared = [dtype for name, dtype in typed if name in alike and argument.type_attr]
        return tf.as_dtype(argument.type or next(iter(shared), tf.float32)).as_numpy_dtype

    def convert(value: Any, argument: Any) -> Any:
        items = tf.nest.flatten(value)
        if not items or not all(isinstance(item, (int, float, np.generic)) for item in items):
            return value
        if not any(isinstance(item, (float, np.floating)) for item in items):
            return value
        try:
            if argument and kinds.get(argument.name) == "ragged":
                return tf.ragged.constant(value, tf.as_dtype(dtype_for(argument)), ragged_rank=1)
            return np.array(value, dtype_for(argument))
        except ValueError:  # The list is ragged, which the function may be able to handle.
            return value

    values = []
    for position, (name, value) in enumerate(given):
        argument = arguments.get(name)
        if argument and argument.type == tf.resource.as_datatype_enum:
            pass  # Numbers are no variable, and the op's function says so.
        elif argument and (argument.number_attr or argument.type_list_attr):
            value = (
                [convert(item, argument) for item in value] if isinstance(value, list) else value
            )
        elif argument or (not definition and position < positional and isinstance(value, list)):
            value = convert(value, argument)
        values.append(value)
    return values


def _as_array(name: str, value: Any) -> Array:
    if not tf.executing_eagerly() and not isinstance(value, np.ndarray):
        raise Error(f"{name} has no value in a graph: pass a NumPy array, or call this eagerly")
    try:
        with tf.init_scope():
            dtype = tf.as_dtype(value.dtype)
    except TypeError:
        dtype = None
    if dtype is None or not is_plain(dtype):
        raise Error(
            f"{name} has the dtype {value.dtype!r}, and an input must hold numbers, booleans or "
            "strings. Make such a tensor inside a function, and pass that function."
        )
    if isinstance(value, np.ndarray):
        return np.array(value, object if dtype == tf.string else dtype.as_numpy_dtype, order="C")
    return to_array(tf.convert_to_tensor(value))


def _is_tensor(value: Any) -> bool:
    """Keras variables are recognised by their `__tf_tensor__` method."""
    kinds = (np.ndarray, tf.Tensor, tf.Variable)
    return isinstance(value, kinds) or hasattr(type(value), "__tf_tensor__")


def _name_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    name = str(getattr(function, "__name__", type(function).__name__))
    return "a lambda" if name == "<lambda>" else name


def number_option(name: str, value: Any, least: float, default: Any = None) -> Any:
    if value is None:
        return default
    if not (isinstance(value, numbers.Real) and least <= float(value) < math.inf):
        raise Error(f"{name} must be a finite number, at least {least}, not {value!r}")
    return value
