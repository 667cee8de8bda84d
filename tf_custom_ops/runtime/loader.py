"""Loading a library into this process, beside other versions of its ops or in place of one."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..base.errors import LoadError
from ..base.files import digest_bytes
from ..builder.built import Built, Origin
from ..inspection.problems import Unusable
from ..inspection.trial import remembered_trial
from ..toolchain.installation import find_tensorflow
from . import (
    batching,
    gradients,
    naming,
    opening,
    registry,
    renaming,
    routing,
    signatures,
    tf_private,
    traces,
)
from .clashes import check_registrations, kernels_by_op
from .functions import library_of
from .library import Library
from .registry import Loaded, OpLibrary

BuildReloader = Callable[[], Path]

_lock = threading.RLock()


def load(built: Built, build_reloader: BuildReloader) -> Library:
    """Loads a library, which replaces an earlier one only if it is an edit of the same sources."""
    with _lock:
        dependencies = opening.dependencies_of(built)
        earlier = _earlier_edits(built)
        if entry := _same_code(built, earlier):
            _adopt(entry, built, earlier)
        elif earlier:
            used = (entry.code.prefix for entry in reversed(earlier))
            prefix = next((p for p in used if naming.can_take_over(built, p, earlier)), None)
            code = naming.named(built, naming.free_prefix([built]) if prefix is None else prefix)
            entry = _load_edit(code, earlier, dependencies, build_reloader)
        else:
            code = naming.named(
                built, naming.free_prefix([built], opening.is_open_elsewhere(built))
            )
            entry = _load_new(code, dependencies, build_reloader)
            _adopt(entry, built, [])
        return library_of(entry, follows_edits=True)


def load_as(code: OpLibrary, build_reloader: BuildReloader) -> Library:
    """Loads a library into a child process, under the names that it has in the parent."""
    with _lock:
        current = [entry for entry in registry.entries() if not entry.is_replaced]
        earlier = [e for e in _earlier_edits(code.built) if e.code.prefix == code.prefix]
        entry = next((entry for entry in current if entry.code == code), None)
        if entry is None:
            # The parent's family numbers mean nothing here.
            code = OpLibrary(code.built, code.prefix, code.names)
            if earlier:
                entry = _load_edit(code, earlier, {}, build_reloader)
            else:
                entry = _load_new(code, {}, build_reloader, is_tried=True)
                _adopt(entry, code.built, [])
        return library_of(entry, follows_edits=True)


def load_pinned(
    group: Sequence[Built], build_reloader: BuildReloader, keep_names_free: bool = False
) -> list[tuple[OpLibrary, Library]]:
    """Loads libraries that serve the same ops, for a model or a wheel. No edit will change them.

    With `keep_names_free`, they get a prefix even if no other code has their ops' names yet.
    """
    with _lock:
        dependencies = [opening.dependencies_of(built) for built in group]
        entries = _find_loaded(group)
        if entries is None:
            group = _as_loaded_by_others(group)
            prefix = naming.free_prefix(
                group, all(map(opening.is_open_elsewhere, group)), keep_names_free
            )
            defined = {name for built in group for name in built.registers.ops}
            entries = []
            for built, needed in zip(group, dependencies):
                # A kernel for one of TensorFlow's ops serves every version.
                same = None if defined else _same_code(built, [])
                code = naming.named(built, prefix, defined)
                entries.append(same or _load_new(code, needed, build_reloader))
        return [_pin(entry) for entry in entries]


def _find_loaded(group: Sequence[Built]) -> list[Loaded] | None:
    """Entries with the same code, if no other library's CPU kernels serve their ops."""

    def find(built: Built, members: list[Loaded]) -> Iterable[Loaded]:
        for entry in members:
            # One model's copy of the package's libraries is not taken at its word for another's.
            is_trusted = entry.origins or not built.is_own
            other = entry.code.built
            if other.digest == built.digest or (is_trusted and other.code == built.code):
                return [entry]
        return []

    current = [entry for entry in registry.entries() if not entry.is_replaced]
    for prefix in sorted({entry.code.prefix for entry in current}):
        members = [entry for entry in current if entry.code.prefix == prefix]
        entries = [entry for built in group for entry in find(built, members)]
        defined = {name for entry in entries for name in entry.code.defined}
        others = [e for e in current if e not in entries and not e.code.built.is_own]
        if len(entries) == len(group) and not any(defined & e.code.served for e in others):
            return entries
    return None


def _as_loaded_by_others(group: Sequence[Built]) -> Sequence[Built]:
    """The files that `tf.load_op_library` has opened, if those are these very libraries."""
    taken = [op for built in group for op in built.registers.ops if tf_private.op_definition(op)]
    if not group[0].registers.ops or not all(map(registry.owner_of, taken)):
        paths = {other.built.digest: other.built.path for other in registry.loaded_by_others()}
        if all(built.digest in paths for built in group):
            return [replace(built, path=paths[built.digest]) for built in group]
    return group


def _pin(entry: Loaded) -> tuple[OpLibrary, Library]:
    entry.is_pinned = True
    return entry.code, library_of(entry, follows_edits=False)


def has_loaded(sources: frozenset[str]) -> bool:
    origins = (origin for entry in registry.entries() for origin in entry.origins)
    return any(origin.sources & sources for origin in origins)


def _earlier_edits(built: Built) -> list[Loaded]:
    """Every loaded version of these sources, with these flags, and with an op in common."""
    if not (origin := built.origin):
        return []
    ours = [entry for entry in registry.entries() if any(map(origin.continues, entry.origins))]
    touched = built.registers.devices().keys()
    families = {entry.code.family for entry in ours if touched & entry.code.names.keys()}
    return [entry for entry in registry.entries() if entry.code.family in families]


def _same_code(built: Built, earlier: list[Loaded]) -> Loaded | None:
    """An entry that can serve as this library, without tying it to another's future edits."""

    def can_share(entry: Loaded) -> bool:
        if not built.origin:
            return True
        if entry in earlier:
            # An undone edit keeps the latest gradient, which a restored model must not get.
            return entry is earlier[-1] or not entry.is_pinned
        is_unclaimed = all(map(built.origin.has_same_sources, entry.origins))
        # A model's copy of one of the package's libraries serves that model alone.
        is_models_copy = built.is_own and entry.is_pinned and not entry.origins
        return is_unclaimed and not earlier and not is_models_copy

    def is_same(entry: Loaded) -> bool:
        other = entry.code.built
        # Two builds here differ for a reason, such as their GPUs. A model's may be another's work.
        is_models = not entry.origins and built.code == other.code
        return other.digest == built.digest or (is_models and other.registers == built.registers)

    current = (e for e in reversed(registry.entries()) if not e.is_replaced)
    return next((entry for entry in current if is_same(entry) and can_share(entry)), None)


def _adopt(entry: Loaded, built: Built, earlier: list[Loaded]) -> None:
    """Makes `entry` the latest version of the sources that `built` came from."""
    if not (origin := built.origin):
        return
    if not entry.origins:  # From now on it is known how to build it again.
        running = entry.code.built
        known = replace(
            built, path=running.path, digest=running.digest, processor=running.processor
        )
        entry.code = replace(entry.code, built=known)
    entry.origins += [origin] * (origin not in entry.origins)
    if earlier and earlier[-1] is not entry:
        _supersede(earlier, entry, origin)


def _supersede(earlier: list[Loaded], entry: Loaded, origin: Origin) -> None:
    from . import xla  # A first load has no use for it.

    family = earlier[-1].code.family
    for other in [*earlier, entry]:
        other.code = replace(other.code, family=family)
        # Other flags may have given the same code so far. From here on they go their own way.
        other.origins = [known for known in other.origins if known.flags == origin.flags]
    for declared, name in entry.code.names.items():
        before = [e.code.names[declared] for e in earlier if declared in e.code.names]
        if before and before[-1] != name:
            gradients.inherit(name, before[-1])
    registry.put_last(entry)
    routing.route_family(family)
    served = {name for other in earlier for name in other.code.served}
    traces.note_edit(served, served & entry.code.served if entry not in earlier else ())
    xla.follow_reload(served, entry.code.defined)


def _load_edit(
    code: OpLibrary,
    earlier: list[Loaded],
    dependencies: dict[str, str],
    build_reloader: BuildReloader,
) -> Loaded:
    from . import reloading  # A first load has no use for it.

    built = code.built
    replaced = [entry for entry in earlier if entry.code.served & code.served]
    if pinned := [entry for entry in replaced if entry.is_pinned]:
        raise LoadError(
            f"{built.path} needs a restart of Python. A restored model or a wheel runs its earlier "
            f"kernels for {min(pinned[0].code.served & code.served)}, which it does not define."
        )
    _check(code, replaced)
    # Each reload overrode the previous kernels, so keep only the newest list for each op.
    overridden = {name: listed for entry in replaced for name, listed in entry.kernels.items()}
    entry = _open_with_reloader(code, overridden, dependencies, build_reloader)
    for other in replaced:
        other.is_replaced = True
    _adopt(entry, built, earlier)
    every_name = {name for other in [*earlier, entry] for name in other.code.served}
    if replaced and not reloading.forget_kernels(every_name):
        # Calls on other threads keep the old kernels alive. Under new names there are none.
        if code.served - code.defined:
            raise LoadError(
                f"Other threads keep calling {min(code.served)}, so they may go on running its old "
                "kernels. Restart Python."
            )
        fresh = naming.named(built, naming.free_prefix([built], keep_names_free=True))
        return _load_edit(fresh, [*earlier, entry], dependencies, build_reloader)
    return entry


def _check(code: OpLibrary, replaced: Iterable[Loaded] = ()) -> None:
    with_kernels = {name for entry in replaced for name in entry.kernels}
    pinned = {name for e in registry.entries() if e.is_pinned for name in e.code.defined}
    check_registrations(code, with_kernels, pinned)


def _load_new(
    code: OpLibrary,
    dependencies: dict[str, str],
    build_reloader: BuildReloader,
    is_tried: bool = False,
) -> Loaded:
    built, path = code.built, code.built.path
    if code.prefix or not opening.is_open_elsewhere(built):
        _check(code)
    if code.prefix:
        data = built.content()
        if not renaming.can_rename(data):
            if b"tfops_hold_kernel" not in data:
                raise naming.cannot_rename(built, "would need the hook that `tfops build` links in")
            # Libraries in manifest format 1 cannot rename themselves.
            return _open_with_reloader(code, {}, dependencies, build_reloader)
        data = renaming.renamed(data, code.prefix, code.names)
        path = renaming.lasting_file(built.name, data)
        try:
            if not is_tried:
                remembered_trial(path, digest_bytes(data), find_tensorflow(), beside=built.path)
        except Unusable as failure:
            raise naming.cannot_rename(built, failure) from None

    module = opening.load_op_library(path)
    definitions = tf_private.definitions_in(os.fsencode(path))
    if not definitions:  # TensorFlow lists none if it has opened the file by another path.
        definitions = [tf_private.parse_op(bytes.fromhex(op)) for op in built.registers.definitions]
        module = tf_private.generate_wrappers(definitions, "follows_True")
    if missing := code.defined - set(map(tf_private.op_name_of, vars(module).values())):
        raise LoadError(
            f"TensorFlow made no Python function for {', '.join(sorted(missing))} in {path}. "
            "Is the name a Python keyword?"
        )
    kernels = kernels_by_op(built.registers, code.names)
    return _add(Loaded(code, path, definitions, kernels, dependencies, modules={True: module}))


def _open_with_reloader(
    code: OpLibrary,
    overridden: dict[str, list[Any]],
    dependencies: dict[str, str],
    build_reloader: BuildReloader,
) -> Loaded:
    from . import reloading  # A first load has no use for it.

    definitions, kernels = reloading.register(code, overridden, build_reloader)
    return _add(Loaded(code, code.built.path, definitions, kernels, dependencies))


def _add(entry: Loaded) -> Loaded:
    signatures.record(entry.code.built.registers, entry.code.names)
    batching.add_rules(definition.name for definition in entry.definitions)
    registry.put_last(entry)
    if entry.code.prefix:
        gradients.note_second_version(entry.code.built.registers.ops)
    return entry
