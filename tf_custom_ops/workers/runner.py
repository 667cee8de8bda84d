"""Running one task in a worker, within limits of time and memory."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import IO, Any, Literal

import psutil

from .server import Server, Setup, search_path
from .worker import LOG_MARK, SETUP_SECONDS

_POLL_SECONDS = 0.02
_LOG_BYTES = 1 << 16

Ending = Literal["done", "died", "time", "memory"]


@dataclass(frozen=True)
class Death:
    kind: Ending
    status: int  # The exit status, or minus the signal.
    seconds: float  # What it was last allowed.
    log: str  # The end of what it printed since then.
    memo: Any

    @property
    def signal(self) -> str | None:
        if self.kind != "died" or self.status >= 0:
            return None
        names = {member.value: member.name for member in signal.Signals}
        return names.get(-self.status, f"signal {-self.status}")


@dataclass(frozen=True)
class Runner:
    server: Server
    setup: Setup
    memory_limit: int  # How far a worker may grow.

    def run(self, task: Callable[[], None], on_message: Callable[[str, Any], None]) -> Death | None:
        """`task` is pickled. An `Error` that it raises is raised here."""
        with contextlib.ExitStack() as stack:
            ours, theirs = map(stack.enter_context, multiprocessing.Pipe())
            log_out, log_in = os.pipe()
            log = stack.enter_context(open(log_out, "rb", buffering=0))
            os.set_blocking(log_out, False)
            memo = stack.enter_context(tempfile.TemporaryFile())
            with theirs, open(log_in, "wb"):
                process = self.server.fork([theirs.fileno(), log_in, memo.fileno()])

            watch = _Watch(process, ours, log, self.memory_limit)
            try:
                with contextlib.suppress(ConnectionError):
                    environment = {**os.environ, **self.setup.environment}
                    folder = f"/proc/{os.getpid()}/cwd"
                    ours.send((environment, folder, search_path(), sys.argv, task))
                ending = watch.until_end(on_message)
            finally:
                status = self.server.end_worker()
            if ending == "done":
                return None
            watch.read_log()
            text = watch.log.rpartition(LOG_MARK)[2].decode(errors="replace")
            return Death(ending, status, watch.seconds, text, _read_memo(memo))


class _Watch:
    def __init__(self, process: int, connection: Connection, log: Any, memory_limit: int) -> None:
        self._process, self._connection, self._log_pipe = psutil.Process(process), connection, log
        self._most_memory = self._memory() + memory_limit
        self.log = b""
        self._allow(SETUP_SECONDS)

    def until_end(self, on_message: Callable[[str, Any], None]) -> Ending:
        sources, next_look = [self._connection, self._log_pipe], 0.0
        while True:
            ready = wait(sources, _POLL_SECONDS)
            if self._connection in ready:
                try:
                    kind, value = self._connection.recv()
                except (EOFError, OSError, pickle.UnpicklingError):
                    return "died"
                if kind == "done":
                    return "done"
                if kind == "error":
                    raise value
                if kind == "allow":
                    self._allow(value)
                else:
                    on_message(kind, value)
            elif time.monotonic() > self._deadline:
                return "time"
            if self._log_pipe in ready and not self.read_log():
                sources.remove(self._log_pipe)
            if time.monotonic() > next_look:
                next_look = time.monotonic() + _POLL_SECONDS
                if self._memory() > self._most_memory:
                    return "memory"

    def read_log(self) -> bool:
        """False at its end."""
        block = self._log_pipe.read(_LOG_BYTES)
        self.log = (self.log + (block or b""))[-_LOG_BYTES:]
        return bool(block != b"")

    def _allow(self, seconds: float) -> None:
        self.seconds, self._deadline = seconds, time.monotonic() + seconds

    def _memory(self) -> int:
        try:
            return int(self._process.memory_info().rss)
        except psutil.Error:
            return 0


def _read_memo(file: IO[bytes]) -> Any:
    file.seek(0)
    try:
        return pickle.load(file)
    except Exception:  # There is none, or the worker died while writing it.
        return None
