"""Loading a library into this process, beside other versions of its ops or in place of one."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import replace

from ..base.errors import LoadError
from ..builder.built import Built, Origin
from . import (
    adding,
    clashes,
    gradients,
    naming,
    opening,
    registry,
    reloading,
    routing,
    stated_gradients,
    tf_private,
    traces,
    xla,
)
from .library import Library
from .registry import Loaded, OpLibrary
from .reloading import BuildReloader
from .wrappers import library_of

_lock = threading.RLock()


def load(built: Built, build_reloader: BuildReloader) -> Library:
    """Loads a library, which replaces an earlier one only if it is an edit of the same sources."""
    with _lock:
        opening.check_dependencies(built)
        stated_gradients.check(built)
        earlier = _earlier_versions(built)
        if entry := _reusable_entry(built, earlier):
            _make_latest(entry, built, earlier)
        elif earlier:
            entry = _load_edit(naming.for_edit(built, earlier), earlier, build_reloader)
        else:
            (code,) = naming.for_new([built])
            entry = adding.load(code, build_reloader)
            _make_latest(entry, built)
        return library_of(entry, follows_edits=True)


def load_as(code: OpLibrary, build_reloader: BuildReloader) -> Library:
    """Loads a library into a child process, under the names that it has in the parent."""
    with _lock:
        entry = next((entry for entry in registry.running() if entry.code == code), None)
        if entry is None:
            code = OpLibrary(code.built, code.prefix, code.names)  # It gets a new family number.
            earlier = _earlier_versions(code.built)
            if earlier := [other for other in earlier if other.code.prefix == code.prefix]:
                entry = _load_edit(code, earlier, build_reloader)
            else:
                entry = adding.load(code, build_reloader, is_known_safe=True)
                _make_latest(entry, code.built)
        return library_of(entry, follows_edits=True)


def load_pinned(
    group: Sequence[Built],
    build_reloader: BuildReloader,
    keep_names_free: bool = False,
    variant: str = "",
) -> list[tuple[OpLibrary, Library]]:
    """Loads libraries that share ops, for a model or a wheel. No edit will change them.

    With `keep_names_free`, they get a prefix even if no other code has their ops' names yet.
    `variant` is as in `registry.Loaded`.
    """
    with _lock:
        for built in group:
            opening.check_dependencies(built)
        entries = _loaded_together(group, variant)
        if entries is None:
            defines_ops, entries = any(built.registers.ops for built in group), []
            for code in naming.for_new(_as_loaded_by_others(group), keep_names_free):
                # Kernels for TensorFlow's own ops get no prefix, so one copy serves every model.
                same = None if defines_ops else _reusable_entry(code.built, [])
                entries.append(same or adding.load(code, build_reloader))
                entries[-1].variant = variant if defines_ops else ""
        for entry in entries:
            entry.pinned_at = entry.pinned_at or tf_private.now()
        return [(entry.code, library_of(entry, follows_edits=False)) for entry in entries]


def has_loaded(sources: frozenset[str]) -> bool:
    origins = (origin for entry in registry.entries() for origin in entry.origins)
    return any(origin.sources & sources for origin in origins)


def _earlier_versions(built: Built) -> list[Loaded]:
    """Every loaded version of these sources, with these flags, and with an op in common."""
    if not (origin := built.origin):
        return []
    ours = [entry for entry in registry.entries() if any(map(origin.continues, entry.origins))]
    op_names = built.registers.devices().keys()
    families = {entry.code.family for entry in ours if op_names & entry.code.names.keys()}
    return [entry for entry in registry.entries() if entry.code.family in families]


def _load_edit(code: OpLibrary, earlier: list[Loaded], build_reloader: BuildReloader) -> Loaded:
    """Loads an edit. It replaces the earlier versions that have the same registered names."""
    replaced = [entry for entry in earlier if entry.code.served & code.served]
    if pinned := [entry for entry in replaced if entry.is_pinned]:
        raise LoadError(
            f"{code.built.path} needs a restart of Python. It has kernels for "
            f"{min(pinned[0].code.served & code.served)}, which it does not define, and a restored "
            "model or a wheel runs their earlier version."
        )
    clashes.check_registrations(code, replaced)
    entry = adding.add(reloading.register(code, replaced, build_reloader))
    for other in replaced:
        other.is_replaced = True
    _make_latest(entry, code.built, earlier)

    every_name = {name for other in [*earlier, entry] for name in other.code.served}
    if not replaced or reloading.forget_kernels(every_name):
        return entry
    # Calls on other threads keep the old kernels alive. New names have no old kernels.
    if code.served - code.defined:
        raise LoadError(
            f"Other threads keep calling {min(code.served)}, so they may go on running its old "
            "kernels. Restart Python."
        )
    return _load_edit(naming.under_new_prefix(code.built), [*earlier, entry], build_reloader)


def _make_latest(entry: Loaded, built: Built, earlier: Sequence[Loaded] = ()) -> None:
    """Records that `entry` is the latest version of the sources that `built` came from."""
    if not (origin := built.origin):
        return
    if not entry.origins:  # A model may have brought it. Now its sources are known.
        running = entry.code.built
        known = replace(
            built, path=running.path, digest=running.digest, processor=running.processor
        )
        entry.code = replace(entry.code, built=known)
    if origin not in entry.origins:
        entry.origins.append(origin)
    if earlier and earlier[-1] is not entry:
        _supersede(earlier, entry, origin)


def _supersede(earlier: Sequence[Loaded], entry: Loaded, origin: Origin) -> None:
    """Moves the family's Python functions, gradients, traces and XLA kernels on to `entry`."""
    family = earlier[-1].code.family
    for other in [*earlier, entry]:
        other.code = replace(other.code, family=family)
        # Loads with other flags may have shared these entries, but must not follow this edit.
        other.origins = [known for known in other.origins if known.flags == origin.flags]
    entry.edited_at = tf_private.now()
    registry.put_last(entry)
    routing.route_family(family)
    earlier_names = {d: name for other in earlier for d, name in other.code.names.items()}
    gradients.follow_edit(earlier_names, entry.code.names)
    served = {name for other in earlier for name in other.code.served}
    traces.note_edit(served, served & entry.code.served if entry not in earlier else ())
    xla.forget_kernels()


def _reusable_entry(built: Built, earlier: list[Loaded]) -> Loaded | None:
    """An entry that runs this code, and that later edits of other sources will leave alone."""

    def can_share(entry: Loaded) -> bool:
        if entry.variant or not built.origin:
            return not entry.variant
        if entry in earlier:
            # Undoing an edit keeps the latest gradient, which a restored model must not get.
            return entry is earlier[-1] or not entry.is_pinned
        if earlier or (built.is_own and entry.is_pinned and not entry.origins):
            return False  # A model's copy of a built-in library serves that model alone.
        return all(map(built.origin.has_same_sources, entry.origins))

    return next((e for e in reversed(registry.running()) if e.runs(built) and can_share(e)), None)


def _loaded_together(group: Sequence[Built], variant: str) -> list[Loaded] | None:
    """Entries that run the whole group under one prefix, with no other user's kernels mixed in."""
    running = registry.running()
    for prefix in sorted({entry.code.prefix for entry in running}):
        members = [
            entry for entry in running if (entry.code.prefix, entry.variant) == (prefix, variant)
        ]
        matches = (next((entry for entry in members if entry.runs(built)), None) for built in group)
        entries = [entry for entry in matches if entry]
        defined = {name for entry in entries for name in entry.code.defined}
        others = [e for e in running if e not in entries and not e.code.built.is_own]
        if len(entries) == len(group) and not any(defined & e.code.served for e in others):
            return entries
    return None


def _as_loaded_by_others(group: Sequence[Built]) -> Sequence[Built]:
    """If a bare `tf.load_op_library` has opened copies of these libraries, points at the copies."""
    taken = [op for built in group for op in built.registers.ops if tf_private.op_definition(op)]
    if not group[0].registers.ops or not all(map(registry.owner_of, taken)):
        paths = {other.built.digest: other.built.path for other in registry.loaded_by_others()}
        if all(built.digest in paths for built in group):
            return [replace(built, path=paths[built.digest]) for built in group]
    return group
