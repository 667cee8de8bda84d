"""The sample call that is checked or profiled, as a function from tensors to tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from .arrays import Array, to_tensor
from .variables import Copy, SampleVariable


@dataclass(frozen=True)
class Subject:
    """The user's function and its arguments.

    The tensors among those are `inputs`, which a check may vary. Each run gets new copies of the
    `variables`, which include states.
    """

    function: Callable[..., Any]
    name: str
    arguments: tuple[list[Any], dict[str, Any]]  # With a Slot in the place of each of `values`.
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
            if isinstance(value, Composite):
                parts = [tf.convert_to_tensor(fill(slot)) for slot in value.slots]
                return tf.nest.pack_sequence_as(value.spec, parts, expand_composites=True)
            return values[value.index] if isinstance(value, Slot) else value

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
class Slot:
    index: int


@dataclass(frozen=True)
class Composite:
    spec: tf.TypeSpec
    slots: list[Slot]


def _is_output(value: Any) -> bool:
    return tf.is_tensor(value) or isinstance(value, (np.ndarray, np.generic))
