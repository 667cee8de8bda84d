"""The caller's side: starting a server, running tasks in its children, and reusing it."""

from __future__ import annotations

import atexit
import contextlib
import math
import multiprocessing
import os
import pickle
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from ..caller import START_SECONDS
from ..errors import Error
from . import child
from .messages import Command, Death, Setup, Task
from .watch import Watch

_PREPARE_SECONDS = 300
_REPLY_SECONDS = 60
# In an isolated server, no file of the user's may hide a module of the standard library.
_PROGRAM = (
    "import sys; sys.path[:] = (sys.path if sys.flags.isolated else []) + sys.argv[2:]; "
    f"from {child.__name__} import serve; serve(int(sys.argv[1]))"
)


class ForkServer:
    """Runs one task at a time. The constructor does not wait for the server to be ready."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self._owner = setup, os.getpid()
        self._start()

    def run(
        self,
        function: Callable[[], None],
        on_message: Callable[[Any], None],
        seconds: float = START_SECONDS,
        memory_limit: float = math.inf,
    ) -> Death | None:
        """Calls `function` in a new child, and returns None if that call returns.

        Args:
            function: It is pickled. If it raises an exception, an `Error` is raised here.
            on_message: Receives each message that the child gives to `caller().send`.
            seconds: The time limit until the child sets another.
            memory_limit: The bytes by which the child may grow.
        """
        environment = {**os.environ, **self.setup.environment}
        task = Task(function, environment, f"/proc/{os.getpid()}/cwd", _search_path(), sys.argv)
        with contextlib.ExitStack() as stack:
            ours, theirs = map(stack.enter_context, multiprocessing.Pipe())
            log_out, log_in = os.pipe()
            log = stack.enter_context(open(log_out, "rb", buffering=0))
            os.set_blocking(log_out, False)
            note = stack.enter_context(_unnamed_file())
            with theirs, open(log_in, "wb"):
                process = self._fork([theirs.fileno(), log_in, note.fileno()])
            try:
                watch = Watch(process, ours, log, seconds)
                with contextlib.suppress(ConnectionError):
                    ours.send(task)
                ending = watch.until_end(on_message, memory_limit)
            finally:
                status = self._ask(Command.END_CHILD)
            if ending is None:
                return None
            return Death(ending, status, watch.seconds, watch.last_output(), _read_note(note))

    def is_running(self) -> bool:
        """A fork of the caller cannot use the caller's server."""
        return self._owner == os.getpid() and self._process.poll() is None

    def close(self) -> None:
        self._control.close()
        self._log.close()
        if self._owner == os.getpid():
            with self._process:
                self._process.kill()  # Its child dies with it.

    def _start(self) -> None:
        self._control, theirs = socket.socketpair()
        self._log, self._is_ready = _unnamed_file(), False
        self._control.send(pickle.dumps(self.setup))
        environment = {**os.environ, **self.setup.environment}
        with theirs, contextlib.ExitStack() as stack:
            # LD_PRELOAD cannot hold a path with a space or a colon, so it names open files.
            files = [stack.enter_context(open(path, "rb")).fileno() for path in self.setup.preload]
            preload = [*(f"/proc/self/fd/{file}" for file in files), environment.get("LD_PRELOAD")]
            flags = ["-I", "-S"] if self.setup.is_isolated else []
            self._process = subprocess.Popen(
                [sys.executable, *flags, "-c", _PROGRAM, str(theirs.fileno()), *_search_path()],
                env={**environment, "LD_PRELOAD": ":".join(filter(None, preload))},
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno(), *files],
                start_new_session=True,  # Ctrl-C is meant for the caller.
            )

    def _fork(self, descriptors: Sequence[int]) -> int:
        with contextlib.suppress(Error):
            return self._ask(Command.FORK, descriptors)
        self.close()  # The server may have been killed, or have ended after a long idle time.
        self._start()
        return self._ask(Command.FORK, descriptors)

    def _ask(self, command: Command, descriptors: Sequence[int] = ()) -> int:
        try:
            if not self._is_ready:
                self._reply(_PREPARE_SECONDS)
                self._is_ready = True
            socket.send_fds(self._control, [pickle.dumps(command)], descriptors)
            return self._reply(_REPLY_SECONDS)
        except BaseException as error:
            self._process.kill()  # A late reply would be mistaken for the next command's.
            status = self._process.wait()
            if not isinstance(error, (OSError, EOFError)):
                raise
        self._log.seek(0)
        log = self._log.read()[-3000:].decode(errors="replace")
        raise Error(
            "The child process that loads TensorFlow has ended or stopped answering (status "
            f"{status}). Check that `import tensorflow` works and that memory is not short.\n{log}"
        )

    def _reply(self, seconds: float) -> int:
        self._control.settimeout(seconds)
        return int(pickle.loads(self._control.recv(64)))


class ServerPool:
    """Keeps servers between calls, so that only the first call waits for one to start."""

    def __init__(self, most_idle: int, early_variables: tuple[str, ...]) -> None:
        """`early_variables` are prefixes of the variables that are read as a server starts."""
        self._most_idle, self._early_variables = most_idle, early_variables
        self._idle: list[tuple[object, ForkServer]] = []  # Appending and removing need no lock.
        atexit.register(self._trim, 0)

    @contextlib.contextmanager
    def borrow(self, setup: Setup) -> Iterator[ForkServer]:
        key = setup, {k: v for k, v in os.environ.items() if k.startswith(self._early_variables)}
        server = self._take(key) or ForkServer(setup)
        try:
            yield server
        finally:
            self._idle.append((key, server))
            self._trim(self._most_idle)

    def _take(self, key: object) -> ForkServer | None:
        """The most recently used server is preferred, so that spare ones stay idle and end."""
        for server in reversed([server for other, server in self._idle if other == key]):
            with contextlib.suppress(ValueError):  # Another thread has taken it.
                self._idle.remove((key, server))
                if server.is_running():
                    return server
                server.close()
        return None

    def _trim(self, count: int) -> None:
        with contextlib.suppress(IndexError):
            while len(self._idle) > count:
                self._idle.pop(0)[1].close()


def _search_path() -> list[str]:
    folders = []
    for entry in sys.path:
        with contextlib.suppress(FileNotFoundError):  # The working folder has been deleted.
            folders.append(os.path.abspath(entry))
    # This package may have been found by an import hook, or through an entry that is gone.
    return [*folders, str(Path(__file__).parents[3])]


def _unnamed_file() -> IO[bytes]:
    """A file in memory where Python offers one, since a machine may have no writable folder."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("tfops"), "w+b")
    return tempfile.TemporaryFile()


def _read_note(file: IO[bytes]) -> Any:
    file.seek(0)
    try:
        return pickle.load(file)
    except Exception:  # The child left no note, or died while writing it.
        return None
