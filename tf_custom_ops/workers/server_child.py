"""The program behind `server.py`. It never runs an op, so it has no threads to lose in a fork."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib
import os
import resource
import select
import signal
import socket
import struct
import traceback

from . import worker

_IDLE_SECONDS = 600
_PR_SET_PDEATHSIG = 1


def main(descriptor: int, module: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    control = socket.socket(fileno=descriptor)
    del os.environ["LD_PRELOAD"]  # It names descriptors, which other programs do not get.
    gc.disable()  # Nearly all that an import makes lives on, so collecting would be in vain.
    importlib.import_module(module)
    gc.freeze()  # Or each fork's first collection would copy every page.
    gc.enable()

    child = answer = 0
    with contextlib.suppress(OSError):
        while True:
            control.send(struct.pack("q", answer))
            if not child and not select.select([control], [], [], _IDLE_SECONDS)[0]:
                break
            request, descriptors, _, _ = socket.recv_fds(control, 1, 3)
            if not request:
                break
            if request == b"f":
                answer = child = _fork(control, descriptors)
            elif request == b"e":
                answer, child = _end(child), 0
    if child:
        _end(child)
    os._exit(0)


def _fork(control: socket.socket, descriptors: list[int]) -> int:
    child = os.fork()
    if child == 0:
        status = 0
        try:
            control.close()
            os.setpgid(0, 0)
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            worker.main(*descriptors)
        except BaseException:
            traceback.print_exc()
            status = 1
        os._exit(status)
    for descriptor in descriptors:
        os.close(descriptor)
    return child


def _end(child: int) -> int:
    for kill in (os.kill, os.killpg):  # The group has whatever the worker started.
        with contextlib.suppress(ProcessLookupError):
            kill(child, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
