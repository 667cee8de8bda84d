"""Restoring an op's function or a `Library` that `sending.py` has described.

The code is pinned, as a restored model's is. It runs beside any other version of its ops.
"""

from __future__ import annotations

import contextlib
import functools
import multiprocessing
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ..base import forks
from ..base.errors import Error, LoadError
from ..base.files import digest_file
from ..builder.built import Built
from ..loading.building import build_reloader
from ..runtime import gradients, loader, registry, tf_private
from ..runtime.library import Library
from ..runtime.registry import OpLibrary
from . import unpacking


class Group(NamedTuple):
    # A library that defines ops, and then those with more kernels for its ops.
    libraries: tuple[Built, ...]
    # A second version keeps a prefix, since a gradient under the plain name is another version's.
    has_prefix: bool = False


class Op(NamedTuple):
    group: int  # A position in `SentOps.groups`.
    name: str  # Its declared name.
    is_raw: bool = False


class Gradient(NamedTuple):
    op: Op
    # A pickled function, or None for `tf.no_gradient`. A string says why there is no function.
    function: bytes | str | None


@dataclass
class SentOps:
    groups: list[Group]
    gradients: list[Gradient]
    python: str  # The version of the gradients' bytecode.
    sender: int | None = None  # A process id.
    cells: dict[str, list[str]] = field(default_factory=dict)


# By op, each gradient that came from another process: as it was sent, and as it was registered.
_received: dict[str, tuple[object, Callable[..., Any]]] = {}


def function_from(sent: SentOps, op: Op) -> Callable[..., Any]:
    return _functions_from(sent, {"": op})[""]


def library_from(sent: SentOps, path: Path, ops: Mapping[str, Op]) -> Library:
    functions = _functions_from(sent, ops)
    names = filter(None, map(tf_private.op_name_of, functions.values()))
    return Library(path, [*dict.fromkeys(names)], functions)


def _functions_from(sent: SentOps, ops: Mapping[str, Op]) -> dict[str, Callable[..., Any]]:
    # A pool waits for ever if its worker fails to unpickle a task, so only a call may fail.
    try:
        received = Received(sent)
        received.register_gradients()
        return {key: received.function(*op) for key, op in ops.items()}
    except Exception as error:
        return {
            key: unpacking.unavailable(f"This process cannot run the pickled op {op.name}: {error}")
            for key, op in ops.items()
        }


def find_loaded(code: str, digest: str) -> Built | None:
    """The same file if this process has loaded it, or else another build of the same code."""
    loaded = [known.built for known in registry.loaded_by_toolkit()]
    if not any(built.digest == digest for built in loaded):
        loaded += [known.built for known in registry.loaded_by_others()]
    same = [built for built in loaded if built.digest == digest or built.code == code]
    return max(same, key=lambda built: built.digest == digest, default=None)


class Received:
    """The libraries of a `SentOps`, once this process has loaded them."""

    def __init__(self, sent: SentOps) -> None:
        self._sent = sent
        self._definers = [*map(_load_group, sent.groups)]

    def function(self, group: int, name: str, is_raw: bool) -> Callable[..., Any]:
        code, library = self._definers[group]
        return unpacking.function_in([library], code.names[name], is_raw)

    @forks.postponed()
    def register_gradients(self, only_missing: bool = False) -> None:
        """A process keeps the gradients that it has registered itself, unless its parent sent ours.

        A spawned child has imported the main module again, but must compute what its parent would.
        """
        parent = multiprocessing.parent_process()
        is_from_parent = parent is not None and parent.pid == self._sent.sender
        unpacking.restore_cells(self._sent.cells)
        for op, sent in self._sent.gradients:
            name = self._definers[op.group][0].names[op.name]
            current = gradients.registered(name)
            last, restored = _received.get(name, (None, None))
            if current and current.function is restored:
                is_wanted = sent != last and not only_missing
            else:
                builds = [name, *registry.other_builds_of(name)]
                is_wanted = is_from_parent or not any(map(tf_private.has_gradient, builds))
            if is_wanted:
                function = self._restore(op.name, sent)
                with contextlib.suppress(Error):  # One from tf.RegisterGradient cannot be replaced.
                    gradients.register(name, function)
                    _received[name] = sent, function

    def _restore(self, op_name: str, sent: bytes | str | None) -> Any:
        if sent is None:
            return _no_gradient
        if isinstance(sent, str):
            reason = sent
        elif self._sent.python != sys.implementation.cache_tag:
            reason = f"it is bytecode for {self._sent.python}, which this Python cannot run"
        else:
            try:
                return unpacking.load(sent, self.function)
            except Exception as error:
                reason = f"it could not be unpickled ({error!r})"
        return unpacking.unavailable(
            f"This process lacks the Python gradient of {op_name}: {reason}. To supply one here, "
            "load the same library and use @tfops.gradient(lib.my_op)."
        )


def _no_gradient(op: Any, *_: Any) -> list[None]:
    return [None] * len(op.inputs)


@functools.cache
@forks.postponed()
def _load_group(group: Group) -> tuple[OpLibrary, Library]:
    members = [*map(_on_this_machine, group.libraries)]
    return loader.load_pinned(members, build_reloader, keep_names_free=group.has_prefix)[0]


def _on_this_machine(built: Built) -> Built:
    if os.path.isfile(built.path) and digest_file(built.path) == built.digest:
        return built
    if same := find_loaded(built.code, built.digest):
        return same
    raise LoadError(
        f"its library {built.path} is missing or has changed. Load the same sources with "
        "tfops.load before you unpickle it."
    )
