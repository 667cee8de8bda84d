"""The sample call that is checked or profiled, as a function from tensors to tensors."""

from __future__ import annotations

import functools
import inspect
import itertools
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from ..base.errors import Error
from ..runtime import interfaces, signatures, tf_private
from .arrays import Array, is_plain, to_array, to_tensor
from .resources import has_seed_attributes
from .variables import Copy, SampleVariable, sample_variable


@dataclass(frozen=True)
class Subject:
    """The user's function and its arguments.

    The tensors among those are `inputs`, which a check may vary. Each run gets new copies of the
    `variables`, which include states.
    """

    function: Callable[..., Any]
    name: str
    arguments: tuple[list[Any], dict[str, Any]]  # With a _Slot in the place of each of `values`.
    values: list[Array | SampleVariable]
    value_names: list[str]
    declared_outputs: list[str]
    by_keyword: list[str]  # For a `tf.raw_ops` form, the names of the positional arguments.

    @functools.cached_property
    def inputs(self) -> list[Array]:
        return [value for value in self.values if not isinstance(value, SampleVariable)]

    @functools.cached_property
    def input_names(self) -> list[str]:
        named = zip(self.value_names, self.values)
        return [name for name, value in named if not isinstance(value, SampleVariable)]

    @functools.cached_property
    def variables(self) -> list[SampleVariable]:
        return [value for value in self.values if isinstance(value, SampleVariable)]

    def copies(self) -> list[Copy]:
        return [variable.copy() for variable in self.variables]

    def with_inputs(
        self, inputs: Sequence[Any], variables: Sequence[Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        sources = iter(inputs), iter(variables)
        values = [next(sources[isinstance(value, SampleVariable)]) for value in self.values]

        def fill(value: Any) -> Any:
            if isinstance(value, _Composite):
                parts = [tf.convert_to_tensor(fill(slot)) for slot in value.slots]
                return tf.nest.pack_sequence_as(value.spec, parts, expand_composites=True)
            return values[value.index] if isinstance(value, _Slot) else value

        positional, named = self.arguments
        return [tf.nest.map_structure(fill, a) for a in positional], {
            k: tf.nest.map_structure(fill, a) for k, a in named.items()
        }

    def call(
        self, tensors: Sequence[tf.Tensor], copies: Sequence[Copy], function: Any = None
    ) -> Any:
        """Returns what the function does. If `function` is given, it is called instead."""
        variables = [
            copy.variable.handle if variable.needs_handle else copy.argument
            for variable, copy in zip(self.variables, copies)
        ]
        positional, named = self.with_inputs(tensors, variables)
        if self.by_keyword:
            positional, named = [], {**dict(zip(self.by_keyword, positional)), **named}
        return (function or self.function)(*positional, **named)

    def outputs_in(self, result: Any) -> dict[str, tf.Tensor]:
        """The tensors that a call has returned, by name."""
        flat = [value for value in tf.nest.flatten(result, True) if _is_output(value)]
        names = list(getattr(result, "_fields", self.declared_outputs))
        if isinstance(result, Mapping):
            names = [str(key) for key in sorted(result)]
        if len(set(names)) != len(flat):
            names = self.declared_outputs
        if len(set(names)) != len(flat):
            names = ["output"] if len(flat) == 1 else [f"output {i}" for i in range(len(flat))]
        return dict(zip(names, map(tf.convert_to_tensor, flat)))

    def values_of(self, copies: Sequence[Copy]) -> dict[str, tf.Tensor]:
        """What a call has left in the variables, by name."""
        return {v.result_name: copy.result() for v, copy in zip(self.variables, copies)}

    def with_read_variables_as_inputs(self, before_run: Callable[[], None]) -> Subject:
        """Tries which variables the function only reads. Those are tensors like any other."""

        def kept_by(subject: Subject) -> list[SampleVariable] | None:
            """The variables that a run leaves unchanged, or None if it fails."""
            before_run()
            copies = subject.copies()
            try:
                subject.call([*map(to_tensor, subject.inputs)], copies)
            except Exception:
                return None
            pairs = zip(subject.variables, copies)
            return [v for v, copy in pairs if v.may_be_tensor and v.is_unchanged_in(copy)]

        def reading(subject: Subject, chosen: list[SampleVariable]) -> Subject | None:
            values = [v.value if any(v is c for c in chosen) else v for v in subject.values]
            changed = replace(subject, values=values)
            return None if kept_by(changed) is None else changed

        candidates = [variable for variable in self.variables if variable.may_be_tensor]
        if candidates and (kept := kept_by(self)) is not None:
            candidates = kept
        if not candidates:
            return self
        if subject := reading(self, candidates):
            return subject
        return functools.reduce(lambda s, one: reading(s, [one]) or s, candidates, self)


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
    slots = _Slots(op_name, definition)
    values = _floats_as_arrays(given, len(positional), definition)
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


class _Slots:
    """Takes the tensors and variables out of the arguments."""

    def __init__(self, op_name: str | None, definition: Any) -> None:
        self.values: list[Array | SampleVariable] = []
        self.names: list[str] = []
        self._types = {arg.name: arg.type for arg in definition.input_arg} if definition else {}
        # TensorFlow's generated functions take a variable's handle, and not the variable.
        self._needs_handles = not signatures.signature_of(str(op_name))
        self._of_variables: dict[int, _Slot] = {}

    def take(self, name: str, value: Any) -> Any:
        numbers = itertools.count()

        def slot(item: Any) -> Any:
            if isinstance(item, (tf.RaggedTensor, tf.SparseTensor)):
                parts = tf.nest.flatten(item, expand_composites=True)
                return _Composite(tf.type_spec_from_value(item), [*map(slot, parts)])
            number = next(numbers)
            own_name = name if item is value else f"{name}[{number}]"
            if id(item) in self._of_variables:  # A variable that is passed twice is copied once.
                return self._of_variables[id(item)]
            if variable := self._as_variable(name, own_name, item):
                return self._of_variables.setdefault(id(item), self._add(own_name, variable))
            return self._add(own_name, _as_array(own_name, item)) if _is_tensor(item) else item

        return tf.nest.map_structure(slot, value)

    def _add(self, name: str, value: Array | SampleVariable) -> _Slot:
        self.names.append(name)
        self.values.append(value)
        return _Slot(len(self.values) - 1)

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
