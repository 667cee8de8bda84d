"""The process that trials fork from. One is kept, so that an edit does not wait for it to start."""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import selectors
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..toolchain.installation import CC_LIBRARY, FRAMEWORK_LIBRARY, Installation

_idle: list[Server] = []  # Appending and popping need no lock.


class Server:
    def __init__(self, command: list[str], environment: Mapping[str, str]) -> None:
        self._command, self._environment = command, environment
        self._owner = os.getpid()
        self._start()

    @classmethod
    def take(cls, tensorflow: Installation, environment: Mapping[str, str]) -> Server:
        program = str(Path(__file__).with_name("trial_child.py"))
        libraries = [f"{tensorflow.library_dir}/{name}" for name in (FRAMEWORK_LIBRARY, CC_LIBRARY)]
        command = [sys.executable, "-I", "-S", program, *libraries]
        with contextlib.suppress(IndexError):
            while server := _idle.pop():
                if server._suits(command, environment):
                    return server
                server.close()
        return cls(command, environment)

    def give_back(self) -> None:
        if self._process.returncode is None and not _idle:
            _idle.append(self)
        else:
            self.close()

    def close(self) -> None:
        if self._owner == os.getpid():  # A fork of this process leaves its parent's alone.
            with contextlib.suppress(OSError), self._process:
                self._process.kill()

    def ask(
        self, request: Mapping[str, str], environment: Mapping[str, str], seconds: float
    ) -> tuple[Any, int, str]:
        """Returns the fork's report or None, its exit status and what it printed."""
        line = json.dumps({**request, "environment": environment, "process": os.getpid()}) + "\n"
        try:
            reply = self._exchange(line, seconds)
            if "status" not in reply:  # It may have ended since the last trial.
                self.close()
                self._start()
                reply = self._exchange(line, seconds)
        except BaseException:
            self.close()
            raise
        if "status" not in reply:
            log = self._process.communicate()[1]
            return None, self._process.returncode, log.decode(errors="replace")
        return reply.get("report"), reply["status"], reply["log"]

    def _start(self) -> None:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            self._command, env=self._environment, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe
        )

    def _suits(self, command: list[str], environment: Mapping[str, str]) -> bool:
        # A request brings its environment, but the dynamic linker has read its part already.
        names = {name for name in [*environment, *self._environment] if name.startswith("LD_")}
        return (
            self._owner == os.getpid()
            and self._process.poll() is None
            and self._command == command
            and all(environment.get(name) == self._environment.get(name) for name in names)
        )

    def _exchange(self, line: str, seconds: float) -> dict[str, Any]:
        assert self._process.stdin and self._process.stdout
        deadline = time.monotonic() + seconds
        unsent, received = line.encode(), b""
        with contextlib.suppress(BrokenPipeError):
            while unsent:
                unsent = unsent[self._process.stdin.write(unsent) :]

        reply: dict[str, Any] = {}
        with selectors.DefaultSelector() as selector:
            selector.register(self._process.stdout, selectors.EVENT_READ)
            while "status" not in reply:
                if not selector.select(deadline - time.monotonic()):
                    raise TimeoutError
                if not (block := self._process.stdout.read(1 << 16)):
                    break
                *whole, received = (received + block).split(b"\n")
                for text in whole:
                    reply.update(json.loads(text))
        return reply


@atexit.register
def _close_idle() -> None:
    while _idle:
        _idle.pop().close()
