"""The sample call that is checked or profiled, as a function from tensors to tensors."""

from __future__ import annotations

import functools
import inspect
import itertools
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from ..base.errors import Error
from ..runtime import interfaces, tf_private
from .arrays import Array, is_plain, to_array


@dataclass(frozen=True)
class Subject:
    """The user's function and its arguments, with the tensors among them listed as `inputs`."""

    function: Callable[..., Any]
    name: str
    arguments: tuple[list[Any], dict[str, Any]]  # With a _Slot in the place of each input.
    inputs: list[Array]
    input_names: list[str]
    declared_outputs: list[str]
    by_keyword: list[str]  # For a `tf.raw_ops` form, the names of the positional arguments.

    def with_inputs(self, inputs: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        def fill(value: Any) -> Any:
            if isinstance(value, _Composite):
                parts = [tf.convert_to_tensor(fill(slot)) for slot in value.slots]
                return tf.nest.pack_sequence_as(value.spec, parts, expand_composites=True)
            return inputs[value.index] if isinstance(value, _Slot) else value

        positional, named = self.arguments
        return [tf.nest.map_structure(fill, a) for a in positional], {
            k: tf.nest.map_structure(fill, a) for k, a in named.items()
        }

    def apply(self, tensors: Sequence[tf.Tensor], function: Any = None) -> dict[str, tf.Tensor]:
        """Returns the outputs by name. If `function` is given, it is called instead."""
        positional, named = self.with_inputs(tensors)
        if self.by_keyword:
            positional, named = [], {**dict(zip(self.by_keyword, positional)), **named}
        result = (function or self.function)(*positional, **named)
        flat = [value for value in tf.nest.flatten(result, True) if _is_output(value)]
        names = list(getattr(result, "_fields", self.declared_outputs))
        if isinstance(result, Mapping):
            names = [str(key) for key in sorted(result)]
        if len(set(names)) != len(flat):
            names = ["output"] if len(flat) == 1 else [f"output {i}" for i in range(len(flat))]
        return dict(zip(names, map(tf.convert_to_tensor, flat)))


@dataclass(frozen=True)
class _Slot:
    index: int


@dataclass(frozen=True)
class _Composite:
    spec: tf.TypeSpec
    slots: list[_Slot]


def make_subject(
    function: Any, positional: Sequence[Any], named: Mapping[str, Any], options: Mapping[str, Any]
) -> Subject:
    """`options` holds the arguments of tfops itself, such as `seed`, with None if not given."""
    if not callable(function):
        raise TypeError(f"Expected an op or a function, such as lib.bin_mean, not {function!r}")
    parameters = parameters_of(function)
    for option in (name for name, value in options.items() if value is not None):
        if option in parameters and option not in [*parameters][: len(positional)]:
            raise Error(
                f"{option} is both an option of tfops and an argument of the op. Give the op "
                f"its own through a function: lambda x: op(x, {option}=...)"
            )
    op_name = tf_private.op_name_of(function)
    definition = tf_private.op_definition(op_name) if op_name else None
    by_position = [n for n, p in parameters.items() if p.kind is not p.KEYWORD_ONLY]
    names = [*by_position, *(f"input {i}" for i in range(len(by_position), len(positional)))]
    given = [*zip(names, positional), *named.items()]

    inputs: list[Array] = []
    input_names: list[str] = []

    def take(name: str, value: Any) -> Any:
        numbers = itertools.count()

        def slot(item: Any) -> Any:
            if isinstance(item, (tf.RaggedTensor, tf.SparseTensor)):
                parts = tf.nest.flatten(item, expand_composites=True)
                return _Composite(tf.type_spec_from_value(item), [*map(slot, parts)])
            number = next(numbers)
            if not _is_tensor(item):
                return item
            input_names.append(name if item is value else f"{name}[{number}]")
            inputs.append(_as_array(input_names[-1], item))
            return _Slot(len(inputs) - 1)

        return tf.nest.map_structure(slot, value)

    values = _floats_as_arrays(given, len(positional), definition)
    slots = [take(name, value) for (name, _), value in zip(given, values)]
    is_raw = op_name is not None and tf_private.is_raw_op(function)
    return Subject(
        function,
        interfaces.declared_name(op_name) if op_name else _name_of(function),
        (slots[: len(positional)], dict(zip(named, slots[len(positional) :]))),
        inputs,
        input_names,
        [output.name for output in definition.output_arg] if definition else [],
        names[: len(positional)] if is_raw else [],
    )


def parameters_of(function: Any) -> dict[str, inspect.Parameter]:
    """The function's named parameters, less those that `functools.partial` has bound."""
    try:
        listed = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return {}
    bound = function.keywords if isinstance(function, functools.partial) else {}
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return {p.name: p for p in listed if p.kind not in variadic and p.name not in bound}


def _floats_as_arrays(given: list[tuple[str, Any]], positional: int, definition: Any) -> list[Any]:
    """Turns Python floats into arrays, where they are clearly inputs and not attributes."""
    arguments = {a.name: a for a in definition.input_arg} if definition else {}
    typed = [(n, x.dtype) for n, value in given for x in tf.nest.flatten(value) if _is_tensor(x)]

    def dtype_for(argument: Any) -> Any:
        if argument is None:
            return np.float64 if any(d in (np.float64, "float64") for _, d in typed) else np.float32
        alike = [n for n, other in arguments.items() if other.type_attr == argument.type_attr]
        shared = [dtype for name, dtype in typed if name in alike and argument.type_attr]
        return tf.as_dtype(argument.type or next(iter(shared), tf.float32)).as_numpy_dtype

    def convert(value: Any, argument: Any) -> Any:
        items = tf.nest.flatten(value)
        if not items or not all(isinstance(item, (int, float, np.generic)) for item in items):
            return value
        if not any(isinstance(item, (float, np.floating)) for item in items):
            return value
        try:
            return np.array(value, dtype_for(argument))
        except ValueError:  # The list is ragged, which the function may be able to handle.
            return value

    values = []
    for position, (name, value) in enumerate(given):
        argument = arguments.get(name)
        if argument and (argument.number_attr or argument.type_list_attr):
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


def _is_output(value: Any) -> bool:
    return tf.is_tensor(value) or isinstance(value, (np.ndarray, np.generic))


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
