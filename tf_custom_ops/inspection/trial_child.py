"""The program behind `trial.py`: forks to load a library, and reports what it registered.

It uses TensorFlow's C libraries without its Python package, which starts several times faster,
and imports only the standard library. Arguments: those two libraries. Each line of input is a
request in JSON. It is answered by the fork's report, unless the fork dies, and then by its end.
"""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import json
import os
import resource
import select
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

_IDLE_SECONDS = 1800
_PR_SET_PDEATHSIG = 1


class _Buffer(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("length", ctypes.c_size_t))


def _call(library: ctypes.CDLL, name: str, *arguments: Any) -> ctypes.c_void_p:
    function = library[name]
    function.restype = ctypes.c_void_p
    return ctypes.c_void_p(function(*arguments))


def leading_strings(message: bytes, tags: bytes = b"\x0a") -> Iterator[bytes]:
    """Yields the first fields of a protocol buffer while they have `tags`: by default, number 1."""
    position = 0
    while position < len(message) and message[position] in tags:
        length = shift = 0
        while True:
            position += 1
            length |= (message[position] & 0x7F) << shift
            shift += 7
            if message[position] < 0x80:
                break
        yield message[position + 1 : position + 1 + length]
        position += 1 + length


def _list_items(pointer: ctypes.c_void_p) -> list[bytes]:
    buffer = ctypes.cast(pointer, ctypes.POINTER(_Buffer)).contents
    return list(leading_strings(ctypes.string_at(buffer.data, buffer.length)))


def _ops(api: ctypes.CDLL) -> dict[str, bytes]:
    listed = _list_items(_call(api, "TF_GetAllOpList"))
    return {next(leading_strings(op)).decode(): op for op in listed}


def _mapped_files() -> set[bytes]:
    with open("/proc/self/maps", "rb") as maps:
        return {line[line.index(b"/") :] for line in maps if b"/" in line}


def _kernels(api: ctypes.CDLL) -> Counter[bytes]:
    status = _call(api, "TF_NewStatus")
    return Counter(_list_items(_call(api, "TF_GetAllRegisteredKernels", status)))


def _signatures(library: ctypes.CDLL) -> Any:
    if not hasattr(library, "tfops_signatures"):  # It has no TFOPS_OP, or is an earlier release's.
        return {}
    return json.loads(ctypes.string_at(_call(library, "tfops_signatures")))


def _try_library(
    framework: ctypes.CDLL,
    api: ctypes.CDLL,
    path: bytes,
    ops_before: set[str],
    kernels_before: Counter[bytes],
) -> dict[str, Any]:
    # TF_LoadLibrary drops an op whose name is taken and says nothing. It does report errors in
    # registrations that were waiting before the call, so make the library's wait.
    mapped_before = _mapped_files()
    registry = _call(framework, "_ZN10tensorflow10OpRegistry6GlobalEv")
    _call(framework, "_ZN10tensorflow10OpRegistry18DeferRegistrationsEv", registry)
    try:
        library = ctypes.CDLL(os.fsdecode(path))
    except OSError as error:
        return {"dlerror": str(error)}
    status = _call(api, "TF_NewStatus")
    if not _call(api, "TF_LoadLibrary", path, status):
        message = ctypes.string_at(_call(api, "TF_Message", status)).decode(errors="replace")
        name = message.removeprefix("Op with name ").strip()
        if not message.startswith("Op with name "):
            return {"malformed": message}
        return {"built_in" if name in ops_before else "repeated": name}
    added = sorted(item for item in _ops(api).items() if item[0] not in ops_before)
    return {
        "ops": [name for name, _ in added],
        "definitions": [definition.hex() for _, definition in added],
        "signatures": _signatures(library),
        "has_dependencies": len(_mapped_files() - mapped_before) > 1,
        "kernels": [kernel.hex() for kernel in (_kernels(api) - kernels_before).elements()],
    }


def _rehearse_reload(request: dict[str, Any]) -> dict[str, Any]:
    try:
        ctypes.CDLL(request["path"])
        reloader = ctypes.CDLL(request["reloader"])
    except OSError as error:
        return {"dlerror": str(error)}
    if message := _call(reloader, "tfops_open", os.fsencode(request["copy"])):
        return {"dlerror": ctypes.string_at(message).decode(errors="replace")}

    def count(name: str) -> int:
        function = reloader[name]
        function.restype, function.argtypes = _Buffer, [ctypes.c_size_t]
        return next(index for index in itertools.count() if not function(index).data)

    return {"ops": count("tfops_held_op"), "kernels": count("tfops_held_kernel")}


def _reply(descriptor: int, **fields: Any) -> None:
    with open(descriptor, "w", closefd=False) as stream:
        print(json.dumps(fields), file=stream)


def _in_fork(request: dict[str, Any], make_report: Callable[[], dict[str, Any]]) -> None:
    log_out, log_in = os.pipe()
    fork = os.fork()
    if fork == 0:
        try:
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            replies = os.dup(1)
            # Whatever the library reads or prints stays out of the conversation.
            for source, target in ((os.open(os.devnull, os.O_RDONLY), 0), (log_in, 1), (log_in, 2)):
                os.dup2(source, target)
            os.environ.clear()
            os.environ.update(request["environment"])
            with contextlib.suppress(OSError):
                os.chdir(f"/proc/{request['process']}/cwd")
            _reply(replies, report=make_report())
        except BaseException as error:
            print(repr(error), file=sys.stderr, flush=True)
        os._exit(1)  # Skips the library's destructors, which are not on trial.
    os.close(log_in)
    log = b""
    while block := os.read(log_out, 1 << 16):
        log = (log + block)[-(1 << 16) :]
    os.close(log_out)
    status = os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1])
    _reply(1, status=status, log=log.decode(errors="replace"))


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C at a prompt is meant for the parent.
    os.chdir("/")
    framework, api = ctypes.CDLL(sys.argv[1]), ctypes.CDLL(sys.argv[2])
    before = set(_ops(api)), _kernels(api)

    def make_report() -> dict[str, Any]:
        if "path" not in request:
            return {"ops": sorted(before[0])}
        if "reloader" in request:
            return _rehearse_reload(request)
        known = before
        if "beside" in request:
            ctypes.CDLL(request["beside"])
            known = set(_ops(api)), _kernels(api)
        return _try_library(framework, api, os.fsencode(request["path"]), *known)

    while select.select([0], [], [], _IDLE_SECONDS)[0] and (line := sys.stdin.readline()):
        request = json.loads(line)
        _in_fork(request, make_report)
    os._exit(0)


if __name__ == "__main__":
    main()
