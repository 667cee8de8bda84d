"""Which version of an edited op a Python function calls, once the versions' names differ.

A function from before the edit calls the latest version. Inside a gradient it calls the version
that is being differentiated, so that a forward pass never meets another version's gradient op.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterator

from ..errors import Error
from . import interfaces, registry, tf_private

_differentiating = threading.local()


def route_family(family: int) -> None:
    """Does nothing while all edits have the same names, so that their calls cost no more."""
    members = [entry for entry in registry.entries() if entry.code.family == family]
    if len({entry.code.prefix for entry in members}) > 1:
        for entry in members:
            for follows_edits, module in entry.modules.items():
                tf_private.route_ops(module, functools.partial(_route, family, follows_edits))


@contextlib.contextmanager
def differentiating(op_name: str) -> Iterator[None]:
    outer = getattr(_differentiating, "entry", None)
    _differentiating.entry = registry.owner_of(op_name)
    try:
        yield
    finally:
        _differentiating.entry = outer


def _route(family: int, follows_edits: bool, name: str) -> str:
    declared = interfaces.declared_name(name)
    entry = getattr(_differentiating, "entry", None)
    if entry and entry.code.family == family and declared in entry.code.names:
        wanted: str = entry.code.names[declared]
        if not _can_stand_in(wanted, name):
            raise Error(
                f"A gradient calls {declared} from another version of its library, in which that "
                "op has other inputs, outputs or attributes. Register the gradient again, with "
                "the library that the forward op came from."
            )
        return wanted
    latest = registry.latest_name(family, declared) if follows_edits else None
    return latest if latest and _can_stand_in(latest, name) else name


@functools.cache
def _can_stand_in(first: str, second: str) -> bool:
    return interfaces.have_same_interface(*map(tf_private.op_definition, (first, second)))
