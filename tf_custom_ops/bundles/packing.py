"""Writing a bundle."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..snapshots import Snapshot
from .manifest import Build, Bundle, Entry, Sources, Target, sha256_of


@dataclass
class Cargo:
    name: str
    builds: dict[Target, bytes]
    snapshot: Snapshot | None
    ops: list[str] = field(default_factory=list)
    is_own: bool = False


def write_bundle(folder: Path, cargo: Sequence[Cargo], xla_ops: Sequence[str] = ()) -> Bundle:
    """`folder` is new, and the caller publishes it."""
    folder.mkdir(parents=True)
    entries: list[Entry] = []
    for position, item in enumerate(cargo, 1):
        numbered = (f"{item.name}_{number}" for number in itertools.count(2))
        taken = {entry.name for entry in entries}
        name = next(name for name in itertools.chain([item.name], numbered) if name not in taken)
        # Sorted by name, the files are in the order to load them in.
        stem = f"{position:02}-{re.sub(r'[^A-Za-z0-9_]', '_', name)[:60]}"
        builds = []
        for target, data in item.builds.items():
            sha256 = sha256_of(data)
            builds.append(Build(f"libraries/{stem}-{sha256[:12]}.so", sha256, target))
            _write(folder / builds[-1].file, data)
        sources = (
            _write_sources(folder, f"sources/{stem}", item.snapshot) if item.snapshot else None
        )
        entries.append(Entry(name, item.is_own, item.ops, builds, sources))
    bundle = Bundle(folder, entries, list(xla_ops))
    bundle.write_manifest()
    return bundle


def _write_sources(folder: Path, place: str, snapshot: Snapshot) -> Sources:
    for name, data in snapshot.files.items():
        _write(folder / place / name, data)
    digests = {name: sha256_of(data) for name, data in snapshot.files.items()}
    return Sources(place, digests, snapshot.sources, snapshot.folders, snapshot.options)


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
