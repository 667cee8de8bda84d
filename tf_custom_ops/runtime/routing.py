"""Which version of an op a Python function calls, once the versions' names differ.

A function from before an edit calls the latest version. Inside a gradient it calls the version
that is being differentiated, so that a forward pass never meets another version's gradient op.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from ..base.errors import Error
from . import interfaces, registry, tf_private
from .library import Library

_differentiating = threading.local()


def route_family(family: int) -> None:
    """Routing slows calls a little, so it starts only once the edits have different names."""
    members = [entry for entry in registry.entries() if entry.code.family == family]
    if len({entry.code.prefix for entry in members}) > 1:
        for entry in members:
            _route_modules(entry)


def _route_modules(entry: registry.Loaded) -> None:
    for follows_edits, module in entry.modules.items():
        tf_private.route_ops(module, functools.partial(_route, entry.code.family, follows_edits))


def variables_holding(op_name: str, function: Any) -> list[str]:
    """The global and enclosing variables by which a function reaches the op's own library."""
    owner = registry.owner_of(op_name)
    values = _variables_of(function).items() if owner else ()
    return [name for name, value in values if _entry_of(value) is owner]


@contextlib.contextmanager
def differentiating(
    op_name: str, function: Any = None, variables: Sequence[str] = ()
) -> Iterator[None]:
    """In this block, calls into the op's library run the version that the op belongs to.

    `variables` held that library when `function` became the op's gradient. A loop or a second model
    may have assigned another version to them since, so calls through them are redirected too.
    """
    owner = registry.owner_of(op_name)
    families = {owner.code.family} if owner else set()
    values = _variables_of(function) if variables else {}
    for entry in filter(None, (_entry_of(values.get(name)) for name in variables)):
        if entry.code.family not in families:
            families.add(entry.code.family)
            _route_modules(entry)
    outer = getattr(_differentiating, "state", (None, ()))
    _differentiating.state = owner, families
    try:
        yield
    finally:
        _differentiating.state = outer


def _variables_of(function: Any) -> dict[str, Any]:
    if not inspect.isfunction(function):
        return {}
    code, known = function.__code__, function.__globals__
    values = {name: known[name] for name in code.co_names if name in known}
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            values[name] = cell.cell_contents
    return values


def _entry_of(value: Any) -> registry.Loaded | None:
    if isinstance(value, Library):
        return next(
            (e for e in reversed(registry.entries()) if value in e.libraries.values()), None
        )
    is_op = tf_private.is_from_op_library(value)
    return registry.owner_of(tf_private.op_name_of(value) or "") if is_op else None


def _route(family: int, follows_edits: bool, name: str) -> str:
    declared = interfaces.declared_name(name)
    entry, families = getattr(_differentiating, "state", (None, ()))
    if entry and family in families and declared in entry.code.names:
        wanted: str = entry.code.names[declared]
        if not _are_interchangeable(wanted, name):
            raise Error(
                f"A gradient calls {declared} from another version of its library, in which that "
                "op has other inputs, outputs or attributes. Register the gradient again, with "
                "the library that the forward op came from."
            )
        return wanted
    latest = registry.latest_name(family, declared) if follows_edits else None
    return latest if latest and _are_interchangeable(latest, name) else name


@functools.cache
def _are_interchangeable(first: str, second: str) -> bool:
    return interfaces.have_same_interface(*map(tf_private.op_definition, (first, second)))
