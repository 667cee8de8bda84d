"""The Python side of the library that kernels/hosts/tensorflow/reload/reloader.h describes."""

from __future__ import annotations

import ctypes
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..base.errors import LoadError
from ..inspection import with_search_hint
from . import tf_private


class _Bytes(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_size_t))


class Reloader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._api = api = ctypes.CDLL(str(path))
        index, text = ctypes.c_size_t, ctypes.c_char_p
        api.tfops_open.argtypes, api.tfops_open.restype = [text], text
        for getter in (api.tfops_held_op, api.tfops_held_kernel):
            getter.argtypes, getter.restype = [index], _Bytes
        api.tfops_register_op.argtypes = [index, text]
        api.tfops_register_kernel.argtypes = [index, _Bytes]
        api.tfops_register_refusal.argtypes = [_Bytes, text]

    def open(self, library: Path) -> tuple[list[Any], list[Any]]:
        """Loads `library` without registering anything, and returns its OpDefs and KernelDefs."""
        if error := self._api.tfops_open(os.fsencode(library)):
            raise LoadError(f"Cannot load {library}: {with_search_hint(os.fsdecode(error))}")
        return (
            [tf_private.parse_op(op) for op in _listed(self._api.tfops_held_op)],
            [tf_private.parse_kernel(kernel) for kernel in _listed(self._api.tfops_held_kernel)],
        )

    def register_op(self, index: int, name: str) -> None:
        self._api.tfops_register_op(index, name.encode())

    def register_kernel(self, index: int, definition: Any) -> None:
        self._api.tfops_register_kernel(index, _serialized(definition))

    def register_refusal(self, definition: Any, message: str) -> None:
        self._api.tfops_register_refusal(_serialized(definition), message.encode(errors="replace"))


def _listed(getter: Any) -> Iterator[bytes]:
    for item in itertools.takewhile(lambda item: item.data, map(getter, itertools.count())):
        yield ctypes.string_at(item.data, item.size)


def _serialized(message: Any) -> _Bytes:
    data = message.SerializeToString()
    # The cast keeps the buffer alive for as long as the structure.
    return _Bytes(ctypes.cast(ctypes.create_string_buffer(data), ctypes.c_void_p), len(data))
