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
import traceback
from multiprocessing.connection import Connection, wait

from ..caller import caller, connect
from ..errors import Error
from .messages import Command, Failed, Finished, Setup, Task

_LONGEST_COMMAND = 1 << 16
_PR_SET_PDEATHSIG = 1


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

    connect(connection, note_file)
    try:
        task.function()
    except Error as error:
        caller().send(Failed(error))
    except Exception:
        caller().send(Failed(Error(f"A child process failed:\n{traceback.format_exc()}")))
    else:
        caller().send(Finished())
