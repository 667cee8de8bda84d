"""What the caller and the worker of a check send each other."""

from __future__ import annotations

import keyword
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Union

from ..runtime.interfaces import declared_name
from ..runtime.registry import OpLibrary
from ..workers.arrays import Array
from ..workers.resources import SavedState
from .report import Finding, Level, Result

_LEAST_TENSOR_LIMIT = 32 << 20

# The name of one piece of a check. After a crash, the next worker skips the pieces already begun.
Part = tuple[str, ...]


@dataclass(frozen=True)
class Settings:
    """What a worker is told. Each `no_` field holds the reason why that thing is unavailable."""

    seed: int
    timeout: float
    memory_limit: int
    rtol: float | None
    atol: float | None
    no_probe: str | None = None
    no_gradient: str | None = None
    no_bridge: str | None = None
    bridge: str = ""  # The path of the library that runs custom ops under XLA.
    on_one_thread: dict[str, Array] | None = None  # The sample's results on a pool of one thread.
    sample_bytes: int = 0  # The size of the sample's inputs and results.
    is_sanitized: bool = False
    finished: frozenset[Part] = frozenset()  # The parts that earlier workers began.
    slow: frozenset[Part] = frozenset()  # The parts in which a step ran past its short limit.

    @property
    def largest_for_bad_input(self) -> int:
        """Larger allocations fail, or else an op that accepts a huge size would seem to hang."""
        return max(_LEAST_TENSOR_LIMIT, 1 << (8 * self.sample_bytes).bit_length())


class Advice(NamedTuple):
    """A fault's usual cause, worded for each of the two ways to write an op."""

    hand_written: str  # For an OpKernel.
    declared: str  # For a TFOPS_OP.


Cause = Union[str, Advice]


def in_style(cause: Cause, is_declared: bool) -> str:
    if isinstance(cause, str):
        return cause
    return cause.declared if is_declared else cause.hand_written


@dataclass(frozen=True)
class Step:
    """What the worker is about to do. If it then crashes or hangs, this becomes the finding."""

    what: str  # Completes "The op crashed ...".
    cause: Cause = ""
    where: str | None = None
    # What a script must do to reproduce the crash: call the op, trace it, or run this check.
    needs: Literal["call", "trace", "check"] = "call"
    level: Level = "failed"
    kind: str | None = None
    # Exceeding this time limit, or the memory limit with it, is no fault: see mutations/pacing.py.
    short_limit: float | None = None


@dataclass(frozen=True, eq=False)
class SavedVariable:
    """An input of a `SavedCall` that is a variable's handle."""

    value: Array | SavedState


class SavedCall(NamedTuple):
    """An op call, in a form that a process can read without having loaded the op."""

    op: str  # The registered name.
    inputs: dict[str, Any] | None  # None if a script could not write them out.
    attrs: dict[str, Any]

    @property
    def name(self) -> str:
        return declared_name(self.op)


def parameter_name(name: str) -> str:
    """What an op's Python function calls an input or attribute."""
    return f"{name}_" if keyword.iskeyword(name) else name


class Covered(NamedTuple):
    what: str


class Skipped(NamedTuple):
    reason: str


class NeedsScript(NamedTuple):
    finding: Finding
    call: SavedCall  # The memory check shows the fault when it is given this call.


class PartBegun(NamedTuple):
    part: Part


class OpStyle(NamedTuple):
    is_declared: bool  # Whether the op that is running is a TFOPS_OP.


class LibrariesLoaded(NamedTuple):
    libraries: list[OpLibrary]


class SampleRan(NamedTuple):
    """Sent after the sample's forward pass, and again after its gradient."""

    has_gradient_run: bool
    size: int = 0  # The bytes of the results.
    results: dict[str, Array] | None = None  # None if they are too large to send.


def record(result: Result, message: Finding | Covered | Skipped) -> None:
    """Adds a message to a result once, since a worker may repeat what a dead one has said."""
    if isinstance(message, Finding):
        if all(message.message != old.message for old in result.findings):
            result.findings.append(message)
    else:
        listed = result.covered if isinstance(message, Covered) else result.skipped
        if message[0] not in listed:
            listed.append(message[0])
