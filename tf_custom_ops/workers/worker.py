"""A worker's side of the conversation with `runner.py`."""

from __future__ import annotations

import contextlib
import os
import pickle
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection

from ..base.errors import Error

SETUP_SECONDS = 120
LOG_MARK = b"\0\0"  # Sets off what each step prints.
_BUILD_SECONDS = 1800
_RENEWAL_SECONDS = 0.25

_link: Link | None = None


class Link:
    def __init__(self, connection: Connection, memo: int) -> None:
        self._connection, self._memo = connection, memo
        self._lock = threading.Lock()
        self._seconds: float = SETUP_SECONDS
        self._renewed = float("-inf")

    def send(self, kind: str, value: object = None) -> None:
        with self._lock:
            self._connection.send((kind, value))

    def allow(self, seconds: float) -> None:
        """The worker is killed unless it calls this again within that time."""
        self._seconds = seconds
        with contextlib.suppress(OSError):
            os.write(2, LOG_MARK)
        self.send("allow", seconds)

    def allow_quietly(self, seconds: float) -> None:
        """For loops that are timed: it seldom wakes the caller, and allows a little longer."""
        if time.monotonic() > self._renewed + _RENEWAL_SECONDS:
            self._renewed = time.monotonic()
            self.allow(seconds + _RENEWAL_SECONDS)

    @contextlib.contextmanager
    def building(self) -> Iterator[None]:
        before = self._seconds
        self.allow(_BUILD_SECONDS)
        try:
            yield
        finally:
            self.allow(max(before, SETUP_SECONDS))

    def leave_memo(self, value: object) -> None:
        """The caller reads the last one, and only if the worker dies."""
        data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        with self._lock, open(self._memo, "wb", closefd=False) as file:
            file.seek(0)
            file.write(data)


def refuse_nesting(function: str) -> None:
    if _link is not None:
        raise Error(
            f"{function} was called inside a check or a profile, perhaps by a module that it had "
            'to import. Put the call in a function, or under `if __name__ == "__main__":`.'
        )


def link() -> Link:
    assert _link is not None
    return _link


def main(channel: int, log: int, memo: int) -> None:
    global _link
    for stream in (1, 2):
        os.dup2(log, stream)
    for descriptor in (channel, log, memo):
        os.set_inheritable(descriptor, False)
    connection = Connection(channel)
    environment, folder, sys.path[:], sys.argv[:], task = connection.recv()
    os.environ.clear()
    os.environ.update(environment)
    with contextlib.suppress(OSError):
        os.chdir(folder)

    _link = Link(connection, memo)
    try:
        task()
    except Error as error:
        _link.send("error", error)
    except Exception:
        _link.send("error", Error(f"A child process failed:\n{traceback.format_exc()}"))
    else:
        _link.send("done")
