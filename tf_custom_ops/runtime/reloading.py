"""Putting an edited library in the place of its earlier versions.

TensorFlow cannot unregister a kernel, so the new ones are registered with a higher priority.
"""

from __future__ import annotations

import copy
import ctypes
import itertools
import os
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..base.errors import LoadError
from ..builder.built import Built
from ..cache.store import Cache
from ..inspection import Unusable, with_search_hint
from ..toolchain.installation import find_tensorflow
from . import opening, tf_private
from .clashes import describe_kernel
from .rebinding import prefer_linked_libraries
from .registry import Loaded, OpLibrary
from .wrappers import BAD_DOC_ADVICE, generate_module

# The caller supplies the reloader's library on first need, since it may have to be compiled.
BuildReloader = Callable[[], Path]

_MAX_WAIT_SECONDS = 10

_reloader: Reloader | None = None


def register(code: OpLibrary, replaced: Iterable[Loaded], build_reloader: BuildReloader) -> Loaded:
    """Registers the library's ops and kernels. If this raises, nothing has been replaced."""
    global _reloader
    reloader = _reloader = _reloader or Reloader(build_reloader())
    ops, kernels = _open(reloader, code.built)
    for op in ops:
        op.name = code.names.get(op.name, op.name)
    try:
        generate_module(ops, follows_edits=True)
    except (SyntaxError, ValueError) as error:
        raise LoadError(f"Cannot reload {code.built.path}: {error}. {BAD_DOC_ADVICE}.") from error

    for index, op in enumerate(ops):
        reloader.register_op(index, op.name)
    by_op: dict[str, dict[int, Any]] = defaultdict(dict, {op.name: {} for op in ops})
    for index, kernel in enumerate(kernels):
        kernel.op = code.names[kernel.op]
        by_op[kernel.op][index] = kernel
    # Each reload overrode the previous kernels, so keep only the newest list for each op.
    earlier = {name: listed for entry in replaced for name, listed in entry.kernels.items()}
    for name, added in by_op.items():
        _override(reloader, name, added, earlier.get(name, []))
    listed = {name: list(added.values()) for name, added in by_op.items()}
    return Loaded(code, code.built.path, ops, listed)


def forget_kernels(op_names: Collection[str]) -> bool:
    """Makes later calls use the new kernels, and returns whether that has succeeded.

    An eager call in progress shares its old kernel with any call that starts before it ends, so
    the cache must be cleared at a time when no calls overlap. That has to happen twice in a row,
    because a call in progress can also put the old kernel back into the cache.
    """
    deadline, clean_rounds = time.monotonic() + _MAX_WAIT_SECONDS, 0
    while clean_rounds < 2 and time.monotonic() < deadline:
        before = tf_private.eager_calls(op_names)
        tf_private.forget_kernels()
        seen = running = before | tf_private.eager_calls(op_names)
        while running and time.monotonic() < deadline:
            time.sleep(0.001)
            now = tf_private.eager_calls(op_names)
            seen, running = seen | now, running & now
        is_clean = not running and len({thread for thread, _ in seen}) <= 1
        clean_rounds = clean_rounds + 1 if is_clean else 0
    return clean_rounds == 2


def _open(reloader: Reloader, built: Built) -> tuple[list[Any], list[Any]]:
    from ..inspection.inspector import Inspector  # noqa: PLC0415  A cached load does not need it.

    path = built.path
    try:
        with (
            Cache.from_environment().work_folder() as folder,
            Inspector(find_tensorflow()) as inspector,
        ):
            duplicate = Path(shutil.copy(path, folder))
            inspector.rehearse_reload(path, duplicate, reloader.path, built.registers)
            # After an edit is undone, dlopen would hand back the old library and run nothing.
            fresh = duplicate if opening.is_open(path) else path
            with opening.keeping_float_settings():
                held = reloader.open(fresh)
            prefer_linked_libraries(fresh)
            return held
    except Unusable as failure:
        raise LoadError(
            f"{path} needs a restart of Python. Beside an earlier version of itself, it {failure}"
        ) from None
    except OSError as error:
        raise LoadError(f"Cannot reload {path}: {error}") from error


def _override(
    reloader: Reloader, op_name: str, added: Mapping[int, Any], earlier: list[Any]
) -> None:
    """Registers the added kernels, and a kernel that fails for each one that the edit removed."""
    registered = tf_private.registered_kernels(op_name)
    lowest = min((kernel.priority for kernel in added.values()), default=0)
    top = max((kernel.priority for kernel in registered), default=lowest - 1)

    kept = [describe_kernel(kernel) for kernel in added.values()]
    removed = [kernel for kernel in earlier if describe_kernel(kernel) not in kept]
    # The new kernels come first, so that a valid call on another thread never fails in between.
    for index, kernel in added.items():
        kernel.priority += top + 1 + len(removed) - lowest
        reloader.register_kernel(index, kernel)
    for priority, kernel in enumerate(map(copy.deepcopy, removed), top + 1):
        kernel.priority = priority
        reloader.register_refusal(kernel, f"The {describe_kernel(kernel)} was removed by an edit")


class _Bytes(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_size_t))


class Reloader:
    """The Python side of the library that kernels/hosts/tensorflow/reload/reloader.h describes."""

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
