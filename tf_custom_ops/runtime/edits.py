"""Recognising a library as an edit of an earlier one, and making it the version that runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..base.errors import LoadError
from ..builder.built import Built, Origin
from . import (
    adding,
    clashes,
    gradients,
    naming,
    registry,
    reloading,
    routing,
    tf_private,
    traces,
    xla,
)
from .registry import Loaded, OpLibrary
from .reloading import BuildReloader


def earlier_versions(built: Built) -> list[Loaded]:
    """Every loaded version of these sources, with these flags, and with an op in common."""
    if not (origin := built.origin):
        return []
    ours = [entry for entry in registry.entries() if any(map(origin.continues, entry.origins))]
    op_names = built.registers.devices().keys()
    families = {entry.code.family for entry in ours if op_names & entry.code.names.keys()}
    return [entry for entry in registry.entries() if entry.code.family in families]


def load(code: OpLibrary, earlier: list[Loaded], build_reloader: BuildReloader) -> Loaded:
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
    make_latest(entry, code.built, earlier)

    every_name = {name for other in [*earlier, entry] for name in other.code.served}
    if not replaced or reloading.forget_kernels(every_name):
        return entry
    # Calls on other threads keep the old kernels alive. New names have no old kernels.
    if code.served - code.defined:
        raise LoadError(
            f"Other threads keep calling {min(code.served)}, so they may go on running its old "
            "kernels. Restart Python."
        )
    return load(naming.under_new_prefix(code.built), [*earlier, entry], build_reloader)


def make_latest(entry: Loaded, built: Built, earlier: Sequence[Loaded] = ()) -> None:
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
    xla.follow_edit(served, entry.code.defined)
