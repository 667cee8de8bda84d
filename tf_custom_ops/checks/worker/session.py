"""What every check is given: the sample call, random numbers, and ways to report."""

from __future__ import annotations

import contextlib
import functools
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ...workers import Subject, resources
from ...workers.arrays import Array, to_array, to_tensor
from ...workers.compare import wrong_answer
from ...workers.variables import Copy, SampleVariable
from ..messages import Cause, Covered, Skipped, Step, in_style
from ..report import Finding, Level
from .fixed_seeds import FixedSeeds
from .leftovers import Leftovers


class Session:
    """This base class also works in the user's own process, where `check_gradient` runs."""

    may_destroy_resources = False  # In the user's process, other code may know a resource's name.

    def __init__(
        self, check: str, subject: Subject, seed: int, send: Callable[[Any], None]
    ) -> None:
        self.check, self.subject, self.seed, self.send = check, subject, seed, send
        self.rng = self.generator(check)
        self.is_declared = False  # Whether the op that is running is a TFOPS_OP.
        self.seeds = FixedSeeds(seed)
        self._leftovers: Leftovers | None = None
        self._graph_copies: list[Copy] = []

    def generator(self, *purpose: str) -> np.random.Generator:
        """A generator whose numbers depend only on the seed and `purpose`, not on earlier draws."""
        return np.random.default_rng([self.seed, zlib.crc32(repr(purpose).encode())])

    def fail(self, message: str, cause: Cause, level: Level = "failed", **fields: Any) -> None:
        self.send(Finding(self.check, level, message, in_style(cause, self.is_declared), **fields))

    def warn(self, message: str, cause: Cause, **fields: Any) -> None:
        self.fail(message, cause, "warning", **fields)

    def covered(self, what: str) -> None:
        """Records what passed. A check that records nothing is shown as skipped."""
        self.send(Covered(what))

    def skip(self, reason: str) -> None:
        self.send(Skipped(reason))

    def step(self, step: Step) -> None:
        """Says what runs next, in case it crashes. Outside a worker this does nothing."""

    def reset_timer(self, is_slow: bool = False) -> None:
        """Starts the time limit anew. Outside a worker this does nothing."""

    def prepare(self) -> None:
        """Runs the sample, to find out what each later run needs for a fresh start."""

        def run() -> None:
            self.run(self.subject.inputs)

        self._leftovers = Leftovers(run, self.may_destroy_resources)
        self.subject = self.subject.with_read_variables_as_inputs(self.start_afresh)
        self._graph_copies = self.subject.copies()

    def start_afresh(self) -> None:
        """Undoes the last run of the sample, and starts the time limit of the next."""
        if tf.executing_eagerly():
            self.reset_timer()
        if self._leftovers:
            self._leftovers.clear()

    def call(
        self,
        tensors: Sequence[tf.Tensor],
        function: Any = None,
        values: Mapping[SampleVariable, tf.Tensor] | None = None,
    ) -> tuple[Any, list[Copy]]:
        """Runs the sample from a fresh start. Returns its result, and its copies of variables.

        In an eager call, `values` replaces those of some variables.
        """
        with self.unrecorded():
            self.start_afresh()
            if tf.executing_eagerly():
                copies = [
                    variable.holding(values[variable])
                    if values and variable in values
                    else variable.copy()
                    for variable in self.subject.variables
                ]
            else:
                copies = self._copies_for_graph()
        with self.seeds.for_one_run():
            return self.subject.call(tensors, copies, function), copies

    def values_of(self, copies: Sequence[Copy]) -> dict[str, tf.Tensor]:
        with self.unrecorded():
            return self.subject.values_of(copies)

    def unrecorded(self) -> contextlib.AbstractContextManager[None]:
        """The ops in this block are no part of the sample."""
        return contextlib.nullcontext()

    def _copies_for_graph(self) -> list[Copy]:
        """A `tf.function` cannot create variables, so all graphs share copies that are reset."""
        with tf.init_scope():
            for variable, copy in zip(self.subject.variables, self._graph_copies):
                resources.assign(copy.variable.handle, variable.value)
        return self._graph_copies

    def apply(self, tensors: Sequence[tf.Tensor]) -> dict[str, tf.Tensor]:
        """The sample's outputs."""
        return self.subject.outputs_in(self.call(tensors)[0])

    def observe(self, tensors: Sequence[tf.Tensor], function: Any = None) -> dict[str, tf.Tensor]:
        """The sample's outputs, and then the new values of its variables."""
        result, copies = self.call(tensors, function)
        return {**self.subject.outputs_in(result), **self.values_of(copies)}

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        return [to_array(result) for result in self.observe([*map(to_tensor, inputs)]).values()]

    @property
    def has_resources(self) -> bool:
        """Whether the sample updates a variable, or gives any resource to a custom op."""
        return bool(self.subject.variables or (self._leftovers and self._leftovers.has_resources))

    @property
    def keeps_dtypes(self) -> bool:
        """A kernel may crash on a variable whose dtype is not that of its other inputs."""
        return bool(self._leftovers and self._leftovers.has_float_variables)

    @property
    def varies(self) -> bool:
        """Whether the subject gives other results each time, so that none can be compared."""
        return self._differs_twice or self.seeds.has_missed

    @functools.cached_property
    def _differs_twice(self) -> bool:
        first, second = self.run(self.subject.inputs), self.run(self.subject.inputs)
        return wrong_answer([""] * len(first), first, second) is not None

    @property
    def varies_in_graphs(self) -> bool:
        """Equal eager calls of a seeded op share a generator, while each node has its own."""
        seeded = self._leftovers.seeded_calls if self._leftovers else []
        return self.varies or len(set(seeded)) < len(seeded)
