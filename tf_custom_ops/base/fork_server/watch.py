"""Receiving a running child's messages and output, and enforcing its limits."""

from __future__ import annotations

import math
import mmap
import pickle
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from ..caller import LOG_MARK, TimeLimit
from .messages import Ending, Failed, Finished

_POLL_SECONDS = 0.02
_LOG_BYTES = 1 << 16


class Watch:
    def __init__(self, process: int, connection: Connection, log_pipe: Any, seconds: float) -> None:
        self._process, self._connection, self._log_pipe = process, connection, log_pipe
        self._memory_at_start = self._memory()
        self._log = b""
        self._allow(seconds)

    def until_end(self, on_message: Callable[[Any], None], memory_limit: float) -> Ending | None:
        """Returns None if the child finishes its task."""
        sources = [self._connection, self._log_pipe]
        next_memory_check = 0.0 if memory_limit < math.inf else math.inf
        while True:
            ready = wait(sources, max(0, min(self._deadline, next_memory_check) - time.monotonic()))
            if self._connection in ready:
                try:
                    message = self._connection.recv()
                except (EOFError, OSError, pickle.UnpicklingError):
                    return "died"
                if isinstance(message, Finished):
                    return None
                if isinstance(message, Failed):
                    raise message.error
                if isinstance(message, TimeLimit):
                    self._allow(message.seconds)
                else:
                    on_message(message)
            elif time.monotonic() > self._deadline:
                return "time"
            if self._log_pipe in ready and not self._read_log():
                sources.remove(self._log_pipe)
            if time.monotonic() > next_memory_check:
                next_memory_check = time.monotonic() + _POLL_SECONDS
                if self._memory() - self._memory_at_start > memory_limit:
                    return "memory"

    def last_output(self) -> str:
        self._read_log()
        return self._log.rpartition(LOG_MARK)[2].decode(errors="replace")

    def _read_log(self) -> bool:
        """Returns False once the child has closed the pipe."""
        block = self._log_pipe.read(_LOG_BYTES)
        self._log = (self._log + (block or b""))[-_LOG_BYTES:]
        return bool(block != b"")

    def _allow(self, seconds: float) -> None:
        self.seconds, self._deadline = seconds, time.monotonic() + seconds

    def _memory(self) -> int:
        try:
            return int(Path(f"/proc/{self._process}/statm").read_bytes().split()[1]) * mmap.PAGESIZE
        except (OSError, IndexError):
            return 0
