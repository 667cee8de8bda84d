"""The process that workers fork from. It has imported TensorFlow, so a worker starts at once."""

from __future__ import annotations

import atexit
import contextlib
import os
import re
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..base.errors import Error

_START_SECONDS = 300
_REPLY_SECONDS = 60
_MOST_IDLE = 4  # For plain checks, sanitizers, the GPU and profiles.
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from tf_custom_ops.workers.server_child import main; main(int(sys.argv[1]), sys.argv[2])"
)
# Read while libraries load, so a worker's own environment comes too late for them.
_EARLY_VARIABLES = ("TF_", "LD_", "PYTHON", "KERAS_", "CUDA_")
# Notebook services preload these for speed. They would not know the probe's memory.
_ALLOCATORS = re.compile(r"malloc[^/]*$")

_idle: list[Server] = []  # Appending and removing need no lock.


@dataclass(frozen=True)
class Setup:
    module: str  # Imported before any fork.
    preload: Sequence[str] = ()
    environment: dict[str, str] = field(default_factory=dict)


class Server:
    def __init__(self, setup: Setup) -> None:
        self.identity = _identity(setup)
        self._control, theirs = socket.socketpair()
        self._is_ready = False
        with theirs, contextlib.ExitStack() as stack:
            self._log = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as the process.
            # LD_PRELOAD cannot hold a path with a space or a colon, but it can hold a descriptor.
            files = [stack.enter_context(open(path, "rb")).fileno() for path in setup.preload]
            preload = [f"/proc/self/fd/{file}" for file in files]
            inherited = re.split("[: ]", os.environ.get("LD_PRELOAD", ""))
            preload += [path for path in inherited if path and not _ALLOCATORS.search(path)]
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-c",
                    _PROGRAM,
                    str(theirs.fileno()),
                    setup.module,
                    *search_path(),
                ],
                env={**os.environ, **setup.environment, "LD_PRELOAD": ":".join(preload)},
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno(), *files],
                start_new_session=True,  # Ctrl-C is meant for the caller.
            )

    def wait_until_ready(self) -> None:
        if not self._is_ready:
            self._reply(_START_SECONDS)
            self._is_ready = True

    def fork(self, descriptors: Sequence[int]) -> int:
        """Returns the worker's process id. `end_worker` must follow."""
        self.wait_until_ready()
        with contextlib.suppress(OSError):
            socket.send_fds(self._control, [b"f"], descriptors)
        return self._reply(_REPLY_SECONDS)

    def end_worker(self) -> int:
        """Kills it if it still runs, and returns its exit status, or minus its signal."""
        with contextlib.suppress(OSError):
            self._control.send(b"e")
        return self._reply(_REPLY_SECONDS)

    def is_alive(self) -> bool:
        """A server that has long been idle ends. Asking keeps it from doing so now."""
        try:
            self.wait_until_ready()
            self._control.send(b"?")
            self._reply(_REPLY_SECONDS)
        except (OSError, Error):
            return False
        return True

    def close(self) -> None:
        self._control.close()
        self._log.close()
        if self.identity[0] == os.getpid():  # A fork of this process leaves its parent's alone.
            with self._process:
                self._process.kill()  # Its worker dies with it.

    def _reply(self, seconds: float) -> int:
        self._control.settimeout(seconds)
        with contextlib.suppress(OSError, struct.error):
            return int(struct.unpack("q", self._control.recv(8))[0])
        self._log.seek(0)
        log = self._log.read()[-3000:].decode(errors="replace")
        raise Error(
            f"The process that workers fork from has ended, or does not answer.\n{log}".strip()
        )


@contextlib.contextmanager
def borrow_server(setup: Setup) -> Iterator[Server]:
    """Starts one, or takes the one that an earlier call left. It may still be starting."""
    server = _take_idle(setup) or Server(setup)
    try:
        yield server
    except BaseException:
        server.close()
        raise
    _idle.append(server)
    while len(_idle) > _MOST_IDLE:
        _idle.pop(0).close()


def search_path() -> list[str]:
    # An import hook or a since removed entry may be what found this package.
    package_parent = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    return [*(os.path.abspath(entry) for entry in sys.path), package_parent]


def _identity(setup: Setup) -> tuple[int, Setup, dict[str, str]]:
    early = {name: text for name, text in os.environ.items() if name.startswith(_EARLY_VARIABLES)}
    return os.getpid(), setup, early


def _take_idle(setup: Setup) -> Server | None:
    for server in list(_idle):
        if server.identity == _identity(setup):
            with contextlib.suppress(ValueError):  # Another thread took it.
                _idle.remove(server)
                if server.is_alive():
                    return server
                server.close()
    return None


@atexit.register
def _close_idle() -> None:
    while _idle:
        _idle.pop().close()
