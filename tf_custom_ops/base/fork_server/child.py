"""The code that runs in the server process and in the children that it forks."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import pickle
import resource
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection, wait

from ..errors import Error
from .messages import LOG_MARK, START_SECONDS, Command, Failed, Finished, Setup, Task, TimeLimit

_LONGEST_COMMAND = 1 << 16
_PR_SET_PDEATHSIG = 1
_RENEWAL_SECONDS = 0.25

_caller: Caller | None = None


class Caller:
    """A child's connection to the process that gave it its task."""

    def __init__(self, connection: Connection, note_file: int) -> None:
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


def is_child() -> bool:
    return _caller is not None


def caller() -> Caller:
    assert _caller is not None
    return _caller


def serve(descriptor: int) -> None:
    """The server's main function. The server ends when the caller ends or has long been silent."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    control = socket.socket(fileno=descriptor)
    del os.environ["LD_PRELOAD"]  # It names file descriptors, which other programs do not inherit.
    gc.disable()  # Imports make almost no garbage, so collecting during them only costs time.
    setup: Setup = pickle.loads(control.recv(_LONGEST_COMMAND))
    setup.prepare(*setup.arguments)
    gc.freeze()  # Otherwise each child's first collection would copy every page.
    gc.enable()
    os.chdir("/")

    child = answer = 0
    with contextlib.suppress(OSError, EOFError):
        while True:
            control.send(pickle.dumps(answer))
            if not wait([control], None if child else setup.idle_seconds):
                break
            command, descriptors, _, _ = socket.recv_fds(control, _LONGEST_COMMAND, 3)
            if pickle.loads(command) is Command.FORK:
                answer = child = _fork(control, descriptors)
            else:
                answer, child = _end(child), 0
    if child:
        _end(child)
    os._exit(0)


def _fork(control: socket.socket, descriptors: list[int]) -> int:
    child = os.fork()
    if child == 0:
        try:
            control.close()
            os.setpgid(0, 0)
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            _run_task(*descriptors)
            os._exit(0)  # The destructors of the user's libraries do not need to run.
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    for descriptor in descriptors:
        os.close(descriptor)
    return child


def _end(child: int) -> int:
    for kill in (os.kill, os.killpg):  # The group holds any processes that the child started.
        with contextlib.suppress(ProcessLookupError):
            kill(child, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _run_task(channel: int, log: int, note_file: int) -> None:
    global _caller
    for stream in (1, 2):
        os.dup2(log, stream)
    for descriptor in (channel, log, note_file):
        os.set_inheritable(descriptor, False)
    connection = Connection(channel)
    task: Task = connection.recv()
    sys.path[:], sys.argv[:] = task.search_path, task.argv
    os.environ.clear()
    os.environ.update(task.environment)
    with contextlib.suppress(OSError):
        os.chdir(task.folder)

    _caller = Caller(connection, note_file)
    try:
        task.function()
    except Error as error:
        _caller.send(Failed(error))
    except Exception:
        _caller.send(Failed(Error(f"A child process failed:\n{traceback.format_exc()}")))
    else:
        _caller.send(Finished())
