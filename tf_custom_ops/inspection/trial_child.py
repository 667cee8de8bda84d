"""The program behind `trial.py`: loads one library and reports what it registered.

It uses TensorFlow's C libraries without its Python package, which starts several times faster,
and imports only the standard library. Arguments: those two libraries. Input: the path to try,
in hexadecimal.
"""

from __future__ import annotations

import ctypes
import json
import os
import resource
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any


class _Buffer(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("length", ctypes.c_size_t))


def _call(library: ctypes.CDLL, name: str, *arguments: Any) -> ctypes.c_void_p:
    function = library[name]
    function.restype = ctypes.c_void_p
    return ctypes.c_void_p(function(*arguments))


def _leading_fields(message: bytes) -> Iterator[bytes]:
    """Yields the length-delimited fields numbered 1 at the start of a protocol buffer."""
    position = 0
    while message[position : position + 1] == b"\x0a":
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
    return list(_leading_fields(ctypes.string_at(buffer.data, buffer.length)))


def _op_names(api: ctypes.CDLL) -> set[str]:
    return {next(_leading_fields(op)).decode() for op in _list_items(_call(api, "TF_GetAllOpList"))}


def _kernels(api: ctypes.CDLL) -> Counter[bytes]:
    status = _call(api, "TF_NewStatus")
    return Counter(_list_items(_call(api, "TF_GetAllRegisteredKernels", status)))


def _try_library(framework: ctypes.CDLL, api: ctypes.CDLL) -> dict[str, Any]:
    ops_before, kernels_before = _op_names(api), _kernels(api)
    # A line, because the input never ends if a fork of the parent holds the pipe open.
    path = bytes.fromhex(sys.stdin.readline())
    if not path:
        return {}

    # TF_LoadLibrary drops an op whose name is taken and says nothing. It does report errors in
    # registrations that were waiting before the call, so make the library's wait.
    registry = _call(framework, "_ZN10tensorflow10OpRegistry6GlobalEv")
    _call(framework, "_ZN10tensorflow10OpRegistry18DeferRegistrationsEv", registry)
    try:
        ctypes.CDLL(os.fsdecode(path))
    except OSError as error:
        return {"dlerror": str(error)}
    status = _call(api, "TF_NewStatus")
    if not _call(api, "TF_LoadLibrary", path, status):
        message = ctypes.string_at(_call(api, "TF_Message", status)).decode(errors="replace")
        name = message.removeprefix("Op with name ").strip()
        if not message.startswith("Op with name "):
            return {"malformed": message}
        return {"built_in" if name in ops_before else "repeated": name}
    return {
        "ops": sorted(_op_names(api) - ops_before),
        "kernels": [kernel.hex() for kernel in (_kernels(api) - kernels_before).elements()],
    }


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    report = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever the library prints stays out of the report.
    json.dump(_try_library(ctypes.CDLL(sys.argv[1]), ctypes.CDLL(sys.argv[2])), report)
    report.flush()
    os._exit(0)  # Skips the library's destructors, which are not on trial.


if __name__ == "__main__":
    main()
