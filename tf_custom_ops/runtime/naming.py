"""Choosing the names under which a library's ops are registered."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..base.errors import LoadError
from ..builder.built import Built
from . import batching, interfaces, registry, signatures, tf_private
from .registry import Loaded, OpLibrary


def can_take_over(built: Built, prefix: str, earlier: list[Loaded]) -> bool:
    """Whether graphs that use these names may run the edit in place of what they ran."""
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


def free_prefix(
    group: Sequence[Built], is_open: bool = False, keep_names_free: bool = False
) -> str:
    ops = [name for built in group for name in built.registers.ops]
    if is_open or not ops or (interfaces.are_free("", ops) and not keep_names_free):
        return ""
    return next(p for p in interfaces.prefixes_for(group[0].code) if interfaces.are_free(p, ops))


def named(built: Built, prefix: str, also_defined: Collection[str] = ()) -> OpLibrary:
    renamed = {*built.registers.ops, *also_defined}
    names = {name: prefix * (name in renamed) + name for name in built.registers.devices()}
    if prefix and built.registers.depends_on_names:
        reason = (
            "would misbehave: a kernel looks at type_string(), or keeps a resource under a fixed "
            "name, which both versions would share."
        )
        raise cannot_rename(built, reason)
    return OpLibrary(built, prefix, names)


def cannot_rename(built: Built, reason: object) -> LoadError:
    taken = next((name for name in built.registers.ops if tf_private.op_definition(name)), None)
    owner = registry.owner_of(taken or "")
    return LoadError(
        f"{built.path} defines the op {taken}, which is already registered by "
        f"{owner.describe() if owner else 'another library'}. It cannot run beside that version, "
        f"so rename the op or use another process. Under a second name, it {reason}"
    )
