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
from ..base.files import digest_file, digest_values
from ..builder.built import Built
from ..loading.building import build_reloader
from ..runtime import gradients, loader, registry, tf_private
from ..runtime.library import Library
from ..runtime.registry import OpLibrary
from ..runtime.stated_gradients import no_gradient
from . import unpacking


class Group(NamedTuple):
    # A library that defines ops, and then those with more kernels for its ops.
    libraries: tuple[Built, ...]
    # A second version keeps a prefix, since a gradient under the plain name is another version's.
    has_prefix: bool = False
    variant: str = ""  # As in `registry.Loaded`, in the process that sent it.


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
        # A spawned child has run the main module again, but must compute what its parent would.
        parent = multiprocessing.parent_process()
        self._is_from_parent = parent is not None and parent.pid == sent.sender
        self._definers = [
            _load_group(group._replace(variant=self._variant_of(number)))
            for number, group in enumerate(sent.groups)
        ]

    def function(self, group: int, name: str, is_raw: bool) -> Callable[..., Any]:
        code, library = self._definers[group]
        return unpacking.function_in([library], code.names[name], is_raw)

    @forks.postponed()
    def register_gradients(self, withheld: str = "") -> None:
        """With a reason in `withheld`, nothing is unpickled, and a gradient raises that reason."""
        unpacking.restore_cells(self._sent.cells)
        for op, sent in self._sent.gradients:
            name = self._name_of(op)
            is_withheld = bool(withheld) and isinstance(sent, bytes)
            if _has_received_gradient(name):
                is_wanted = sent != _received[name][0] and not is_withheld
            else:
                is_wanted = self._is_from_parent or not gradients.holder_of(name)
            if is_wanted:
                given = withheld if is_withheld else sent
                function = self._restore(op.name, given)
                with contextlib.suppress(Error):  # One from tf.RegisterGradient cannot be replaced.
                    gradients.register(name, function)
                    _received[name] = given, function

    def keeps_its_gradients(self) -> bool:
        """Whether any gradient was pickled, and this process has replaced none of those."""
        pickled = [op for op, sent in self._sent.gradients if isinstance(sent, bytes)]
        return bool(pickled) and all(_has_received_gradient(self._name_of(op)) for op in pickled)

    def _name_of(self, op: Op) -> str:
        return self._definers[op.group][0].names[op.name]

    def _variant_of(self, number: int) -> str:
        """The process's own library serves only if it has a gradient for each one that was sent."""
        sent, group = self._sent, self._sent.groups[number]
        if self._is_from_parent:
            return group.variant
        own = [e for e in registry.running() if not e.variant and e.runs(group.libraries[0])]
        names = [op.name for op, _ in sent.gradients if op.group == number]
        if all(any(gradients.holder_of(entry.code.names[name]) for entry in own) for name in names):
            return ""
        codes = [built.code for other in sent.groups for built in other.libraries]
        return digest_values(repr(sent.gradients), codes, sent.python)

    def _restore(self, op_name: str, sent: bytes | str | None) -> Any:
        if sent is None:
            return no_gradient
        if isinstance(sent, str):
            reason = sent
        elif self._sent.python != sys.implementation.cache_tag:
            reason = f"it is bytecode for {self._sent.python}, which this Python cannot run"
        else:
            try:
                return unpacking.load(sent, self.function)
            except Exception as error:
                reason = f"it could not be unpickled ({error!r})"
        return functools.partial(
            _own_gradient_or_refusal,
            f"This process lacks the Python gradient of {op_name}: {reason}. To supply one here, "
            "load the same library and use @tfops.gradient(lib.my_op).",
        )


def _has_received_gradient(op_name: str) -> bool:
    current = gradients.registered(op_name)
    return bool(current and op_name in _received and current.function is _received[op_name][1])


def _own_gradient_or_refusal(reason: str, op: Any, *output_gradients: Any) -> Any:
    """The user may since have registered a gradient for their own build of this code."""
    for other in filter(tf_private.has_gradient, registry.other_builds_of(op.type, variant="")):
        if not _has_received_gradient(other):
            return (tf_private.registered_gradient(other) or no_gradient)(op, *output_gradients)
    return unpacking.unavailable(reason)()


@functools.cache
@forks.postponed()
def _load_group(group: Group) -> tuple[OpLibrary, Library]:
    members = [*map(_on_this_machine, group.libraries)]
    return loader.load_pinned(members, build_reloader, group.has_prefix, group.variant)[0]


def _on_this_machine(built: Built) -> Built:
    if os.path.isfile(built.path) and digest_file(built.path) == built.digest:
        return built
    if same := find_loaded(built.code, built.digest):
        return same
    raise LoadError(
        f"its library {built.path} is missing or has changed. Load the same sources with "
        "tfops.load before you unpickle it."
    )
