"""Loading a library into this process, beside other versions of its ops or in place of one."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import replace

from ..builder.built import Built
from . import adding, edits, naming, opening, registry, tf_private
from .library import Library
from .registry import Loaded, OpLibrary
from .reloading import BuildReloader
from .wrappers import library_of

_lock = threading.RLock()


def load(built: Built, build_reloader: BuildReloader) -> Library:
    """Loads a library, which replaces an earlier one only if it is an edit of the same sources."""
    with _lock:
        opening.check_dependencies(built)
        earlier = edits.earlier_versions(built)
        if entry := _reusable_entry(built, earlier):
            edits.make_latest(entry, built, earlier)
        elif earlier:
            entry = edits.load(naming.for_edit(built, earlier), earlier, build_reloader)
        else:
            (code,) = naming.for_new([built])
            entry = adding.load(code, build_reloader)
            edits.make_latest(entry, built)
        return library_of(entry, follows_edits=True)


def load_as(code: OpLibrary, build_reloader: BuildReloader) -> Library:
    """Loads a library into a child process, under the names that it has in the parent."""
    with _lock:
        entry = next((entry for entry in registry.running() if entry.code == code), None)
        if entry is None:
            code = OpLibrary(code.built, code.prefix, code.names)  # It gets a new family number.
            earlier = edits.earlier_versions(code.built)
            if earlier := [other for other in earlier if other.code.prefix == code.prefix]:
                entry = edits.load(code, earlier, build_reloader)
            else:
                entry = adding.load(code, build_reloader, is_known_safe=True)
                edits.make_latest(entry, code.built)
        return library_of(entry, follows_edits=True)


def load_pinned(
    group: Sequence[Built], build_reloader: BuildReloader, keep_names_free: bool = False
) -> list[tuple[OpLibrary, Library]]:
    """Loads libraries that share ops, for a model or a wheel. No edit will change them.

    With `keep_names_free`, they get a prefix even if no other code has their ops' names yet.
    """
    with _lock:
        for built in group:
            opening.check_dependencies(built)
        entries = _loaded_together(group)
        if entries is None:
            defines_ops, entries = any(built.registers.ops for built in group), []
            for code in naming.for_new(_as_loaded_by_others(group), keep_names_free):
                # Kernels for TensorFlow's own ops get no prefix, so one copy serves every model.
                same = None if defines_ops else _reusable_entry(code.built, [])
                entries.append(same or adding.load(code, build_reloader))
        for entry in entries:
            entry.pinned_at = entry.pinned_at or tf_private.now()
        return [(entry.code, library_of(entry, follows_edits=False)) for entry in entries]


def has_loaded(sources: frozenset[str]) -> bool:
    origins = (origin for entry in registry.entries() for origin in entry.origins)
    return any(origin.sources & sources for origin in origins)


def _reusable_entry(built: Built, earlier: list[Loaded]) -> Loaded | None:
    """An entry that runs this code, and that later edits of other sources will leave alone."""

    def can_share(entry: Loaded) -> bool:
        if not built.origin:
            return True
        if entry in earlier:
            # Undoing an edit keeps the latest gradient, which a restored model must not get.
            return entry is earlier[-1] or not entry.is_pinned
        if earlier or (built.is_own and entry.is_pinned and not entry.origins):
            return False  # A model's copy of a built-in library serves that model alone.
        return all(map(built.origin.has_same_sources, entry.origins))

    return next((e for e in reversed(registry.running()) if e.runs(built) and can_share(e)), None)


def _loaded_together(group: Sequence[Built]) -> list[Loaded] | None:
    """Entries that run the whole group under one prefix, with no other user's kernels mixed in."""
    running = registry.running()
    for prefix in sorted({entry.code.prefix for entry in running}):
        members = [entry for entry in running if entry.code.prefix == prefix]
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
