"""In a child of the fork server, the connection to the process that gave the child its task.

Every `tfops.load` asks whether it runs in such a child, so this module imports none of the server.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import threading
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

LOG_MARK = b"\0\0"  # A child prints this before each step, so that a report quotes only the last.
START_SECONDS = 120  # A child's time limit until it sets one itself.
_RENEWAL_SECONDS = 0.25

_caller: Caller | None = None


class TimeLimit(NamedTuple):
    seconds: float


class Caller:
    def __init__(self, connection: Any, note_file: int) -> None:
        self._connection, self._note_file = connection, note_file
        self._lock = threading.Lock()
        self._seconds: float = START_SECONDS
        self._renewed = float("-inf")

    def send(self, message: object) -> None:
        with self._lock:
            self._connection.send(message)

    def allow(self, seconds: float) -> None:
        """Sets a new time limit. The child is killed unless it sets another within that time."""
        self._seconds = seconds
        with contextlib.suppress(OSError):
            os.write(2, LOG_MARK)
        self.send(TimeLimit(seconds))

    def allow_quietly(self, seconds: float) -> None:
        """Like `allow`, but rarely wakes the caller, which would disturb a measurement."""
        if time.monotonic() > self._renewed + _RENEWAL_SECONDS:
            self._renewed = time.monotonic()
            self.allow(seconds + _RENEWAL_SECONDS)

    @contextlib.contextmanager
    def time_limit(self, seconds: float) -> Iterator[None]:
        """Gives one slow step, such as a build, a time limit of its own."""
        before = self._seconds
        self.allow(seconds)
        try:
            yield
        finally:
            self.allow(max(before, START_SECONDS))

    def leave_crash_note(self, value: object) -> None:
        """Stores a value that the caller reads only if this child dies."""
        data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        with self._lock, open(self._note_file, "wb", closefd=False) as file:
            file.seek(0)
            file.write(data)


def connect(connection: Any, note_file: int) -> None:
    global _caller
    _caller = Caller(connection, note_file)


def is_child() -> bool:
    return _caller is not None


def caller() -> Caller:
    assert _caller is not None
    return _caller
