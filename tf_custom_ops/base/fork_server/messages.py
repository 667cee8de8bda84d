"""What the caller, the server and its children tell one another. Messages are pickled."""

from __future__ import annotations

import enum
import signal
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

Ending = Literal["died", "time", "memory"]


class Setup(NamedTuple):
    """How to start a server. An idle server is reused only for an equal setup.

    Attributes:
        prepare: The server calls `prepare(*arguments)` once. It must start no threads.
        arguments: See `prepare`.
        environment: Variables that the server and its children have on top of the caller's.
        idle_seconds: The server ends itself after this long without a task.
        preload: Libraries for LD_PRELOAD.
        is_isolated: Whether Python skips `site` and its own variables, and so starts sooner.
    """

    prepare: Callable[..., object]
    arguments: tuple[str, ...]
    environment: dict[str, str]
    idle_seconds: float
    preload: Sequence[str] = ()
    is_isolated: bool = False


class Command(enum.Enum):
    FORK = enum.auto()  # The server answers with the child's process id.
    END_CHILD = enum.auto()  # The server answers with the child's exit status.


class Task(NamedTuple):
    """A function for the child to call, and the state of the caller that it should see."""

    function: Callable[[], None]
    environment: dict[str, str]
    folder: str
    search_path: list[str]
    argv: list[str]


class Failed(NamedTuple):
    error: Exception  # The caller raises it.


class Finished(NamedTuple):
    pass


class Death(NamedTuple):
    """How a child ended without finishing its task."""

    kind: Ending
    status: int  # The exit status, or minus the signal.
    seconds: float  # The last time limit.
    log: str  # The end of what the child printed since that limit was set.
    note: Any  # The last value that it gave to `leave_crash_note`.

    @property
    def signal(self) -> str | None:
        if self.kind != "died" or self.status >= 0:
            return None
        names = {member.value: member.name for member in signal.Signals}
        return names.get(-self.status, f"signal {-self.status}")
