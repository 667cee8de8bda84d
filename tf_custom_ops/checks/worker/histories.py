"""Resources of an op's own type, which cannot be copied or read.

A fresh one is made by repeating the calls that came before. The calls that came after show what
is in it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

import tensorflow as tf

from ...runtime import tf_private
from ...workers.arrays import Array, to_array


@dataclass(frozen=True)
class Handle:
    """Stands for a resource among a call's inputs."""

    identity: str
    dtype: ClassVar[tf.DType] = tf.resource
    shape: ClassVar[tuple[int, ...]] = ()


class Repeatable(Protocol):
    """What a history needs of a `Call`."""

    @property
    def name(self) -> str: ...
    @property
    def inputs(self) -> list[Array]: ...
    @property
    def output_names(self) -> list[str]: ...
    def input_tensors(self, handles: Mapping[Handle, tf.Tensor]) -> list[tf.Tensor]: ...
    def apply(self, tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]: ...


@dataclass(frozen=True)
class _Event:
    call: Repeatable
    made: dict[int, Handle]  # By the output's position.

    @property
    def handles(self) -> set[Handle]:
        return {*self.made.values(), *(x for x in self.call.inputs if isinstance(x, Handle))}


@dataclass
class History:
    """The calls of one run of the sample that make or take such resources, in order."""

    events: list[_Event] = field(default_factory=list)
    tensors: dict[Handle, tf.Tensor] = field(default_factory=dict)  # Those of the latest run.

    def add(self, call: Repeatable, made: dict[int, Handle], outputs: Sequence[tf.Tensor]) -> None:
        self.events.append(_Event(call, made))
        self._keep(self.events[-1], outputs)

    def run_until(self, position: int) -> None:
        destroy(self.tensors.values())
        for event in self._related(position, range(position)):
            self._repeat(event)

    def run_after(self, position: int, outputs: Sequence[tf.Tensor]) -> list[Array]:
        """The outputs of the later calls, when the call at `position` has given `outputs`."""
        self._keep(self.events[position], outputs)
        return [to_array(y) for event in self._later(position) for y in self._repeat(event)]

    def names_after(self, position: int) -> list[str]:
        calls = [event.call for event in self._later(position)]
        return [f"the later {call.name}'s {name}" for call in calls for name in call.output_names]

    def _later(self, position: int) -> list[_Event]:
        return self._related(position, range(position + 1, len(self.events)))

    def _related(self, position: int, among: range) -> list[_Event]:
        """The events that share a resource with that one, directly or through other events."""
        handles, known = self.events[position].handles, set[Handle]()
        while handles != known:
            known = handles
            handles = known.union(*(e.handles for e in self.events if e.handles & known))
        return [self.events[i] for i in among if self.events[i].handles & handles]

    def _repeat(self, event: _Event) -> list[tf.Tensor]:
        outputs = event.call.apply(event.call.input_tensors(self.tensors))
        self._keep(event, outputs)
        return outputs

    def _keep(self, event: _Event, outputs: Sequence[tf.Tensor]) -> None:
        self.tensors.update({handle: outputs[index] for index, handle in event.made.items()})


def destroy(handles: Iterable[tf.Tensor]) -> None:
    """A resource with a name outlives its handles, and the kernel that made it may keep it too."""
    for handle in handles:
        with contextlib.suppress(tf.errors.OpError):
            tf.raw_ops.DestroyResourceOp(resource=handle)
    tf_private.restart_kernels()
