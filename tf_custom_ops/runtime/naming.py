"""Choosing the names under which a library's ops are registered."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..base.errors import LoadError
from ..builder.built import Built
from . import batching, interfaces, opening, registry, signatures, tf_private
from .registry import Loaded, OpLibrary


def for_new(group: Sequence[Built], keep_names_free: bool = False) -> list[OpLibrary]:
    """Libraries that share ops get one prefix, so that each kernel stays with its op."""
    is_open = all(map(opening.is_open_elsewhere, group))
    prefix = "" if is_open else _free_prefix(group, keep_names_free)
    defined = {name for built in group for name in built.registers.ops}
    return [_named(built, prefix, defined) for built in group]


def for_edit(built: Built, earlier: list[Loaded]) -> OpLibrary:
    """An edit takes the names of the latest version that it can replace, or else new names."""
    for entry in reversed(earlier):
        if _can_replace(built, entry.code.prefix, earlier):
            return _named(built, entry.code.prefix)
    return _named(built, _free_prefix([built]))


def under_new_prefix(built: Built) -> OpLibrary:
    return _named(built, _free_prefix([built], keep_names_free=True))


def cannot_rename(built: Built, reason: object) -> LoadError:
    taken = next((name for name in built.registers.ops if tf_private.op_definition(name)), None)
    owner = registry.owner_of(taken or "")
    return LoadError(
        f"{built.path} defines the op {taken}, which is already registered by "
        f"{owner.describe() if owner else 'another library'}. It cannot run beside that version, "
        f"so rename the op or use another process. Under a second name, it {reason}"
    )


def _can_replace(built: Built, prefix: str, earlier: list[Loaded]) -> bool:
    """Whether graphs that use the names with this prefix may run the edit instead."""
    for serialized in built.registers.definitions:
        definition = tf_private.parse_op(bytes.fromhex(serialized))
        if registered := tf_private.op_definition(prefix + definition.name):
            owner = registry.owner_of(registered.name)
            is_replaceable = owner and owner in earlier and not owner.is_pinned
            if not (is_replaceable and interfaces.have_same_interface(registered, definition)):
                return False
            edited = signatures.stated_in(built.registers, definition.name)
            if batching.is_withdrawn(registered.name, edited):
                return False
    return True


def _free_prefix(group: Sequence[Built], keep_names_free: bool = False) -> str:
    ops = [name for built in group for name in built.registers.ops]
    if not ops or (interfaces.are_free("", ops) and not keep_names_free):
        return ""
    return next(p for p in interfaces.prefixes_for(group[0].code) if interfaces.are_free(p, ops))


def _named(built: Built, prefix: str, also_defined: Collection[str] = ()) -> OpLibrary:
    if prefix and built.registers.depends_on_names:
        reason = (
            "would misbehave: a kernel looks at type_string(), or keeps a resource under a fixed "
            "name, which both versions would share."
        )
        raise cannot_rename(built, reason)
    renamed = {*built.registers.ops, *also_defined}
    names = {name: prefix + name if name in renamed else name for name in built.registers.devices()}
    return OpLibrary(built, prefix, names)
