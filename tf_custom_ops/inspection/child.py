"""What the child processes run: each loads one library, and reports what that registered.

They use TensorFlow's C libraries without its Python package, which starts several times faster.
"""

from __future__ import annotations

import ctypes
import itertools
import json
import os
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from ..base.caller import caller
from .registrations import leading_strings


class Loaded(NamedTuple):
    ops: dict[str, bytes]  # The serialized OpDef of each new op, by name.
    kernels: list[bytes]  # Serialized KernelDefs.
    signatures: dict[str, Any]
    has_dependencies: bool


class NotOpened(NamedTuple):
    dlerror: str


class NameTaken(NamedTuple):
    op: str
    is_built_in: bool  # Otherwise the library itself registers the op twice.


class Malformed(NamedTuple):
    message: str


class Reloaded(NamedTuple):
    """How many registrations the reloader intercepted."""

    ops: int
    kernels: int


class _TensorFlow(NamedTuple):
    framework: ctypes.CDLL
    api: ctypes.CDLL
    ops: set[str]
    kernels: Counter[bytes]


_tensorflow: _TensorFlow


class _Buffer(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("length", ctypes.c_size_t))


def _call(library: ctypes.CDLL, name: str, *arguments: Any) -> ctypes.c_void_p:
    function = library[name]
    function.restype = ctypes.c_void_p
    return ctypes.c_void_p(function(*arguments))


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


def prepare(framework_path: str, api_path: str) -> None:
    """Runs once, in the fork server."""
    global _tensorflow
    framework, api = ctypes.CDLL(framework_path), ctypes.CDLL(api_path)
    _tensorflow = _TensorFlow(framework, api, set(_ops(api)), _kernels(api))


def reply(function: Callable[..., object], *arguments: object) -> None:
    caller().send(function(*arguments))


def built_in_ops() -> list[str]:
    return sorted(_tensorflow.ops)


def load(path: str, beside: str | None) -> Loaded | NotOpened | NameTaken | Malformed:
    framework, api, ops_before, kernels_before = _tensorflow
    if beside:
        ctypes.CDLL(beside)
        ops_before, kernels_before = set(_ops(api)), _kernels(api)
    # TF_LoadLibrary silently drops an op whose name is taken. It does report errors in
    # registrations that were deferred before the call, so defer those of this library.
    mapped_before = _mapped_files()
    registry = _call(framework, "_ZN10tensorflow10OpRegistry6GlobalEv")
    _call(framework, "_ZN10tensorflow10OpRegistry18DeferRegistrationsEv", registry)
    try:
        library = ctypes.CDLL(path)
    except OSError as error:
        return NotOpened(str(error))
    status = _call(api, "TF_NewStatus")
    if not _call(api, "TF_LoadLibrary", os.fsencode(path), status):
        message = ctypes.string_at(_call(api, "TF_Message", status)).decode(errors="replace")
        if not message.startswith("Op with name "):
            return Malformed(message)
        name = message.removeprefix("Op with name ").strip()
        return NameTaken(name, name in ops_before)
    return Loaded(
        dict(sorted(item for item in _ops(api).items() if item[0] not in ops_before)),
        list((_kernels(api) - kernels_before).elements()),
        _signatures(library),
        len(_mapped_files() - mapped_before) > 1,
    )


def reload(path: str, copy: str, reloader_path: str) -> Reloaded | NotOpened:
    try:
        ctypes.CDLL(path)
        reloader = ctypes.CDLL(reloader_path)
    except OSError as error:
        return NotOpened(str(error))
    if message := _call(reloader, "tfops_open", os.fsencode(copy)):
        return NotOpened(ctypes.string_at(message).decode(errors="replace"))

    def count(name: str) -> int:
        function = reloader[name]
        function.restype, function.argtypes = _Buffer, [ctypes.c_size_t]
        return next(index for index in itertools.count() if not function(index).data)

    return Reloaded(count("tfops_held_op"), count("tfops_held_kernel"))
