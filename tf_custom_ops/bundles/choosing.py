"""From a bundle's entry to a file that loads: the build that fits, or else a new one."""

from __future__ import annotations

import contextlib
from pathlib import Path

from .. import snapshots
from ..cache.pins import Pin
from ..cache.store import LIBRARIES, Cache
from ..errors import BuildError, LoadError
from ..files import digest_bytes, digest_file
from ..inspection.trial import inspect_library
from ..recipes import Recipe
from ..toolchain.installation import find_tensorflow
from .manifest import MANIFEST, Bundle, Entry
from .targets import misfit

_copies: dict[Path, Pin] = {}


def installed_folder(folder: Path) -> Path:
    """Some installers make each file a link into a store of their own."""
    return (folder / MANIFEST).resolve().parent


def choose(bundle: Bundle, entry: Entry, copy: bool = False) -> tuple[Path | None, list[str]]:
    """The first build that fits, and the reason for each one that was turned down.

    With `copy`, it is a copy in the cache, which stays as it is whatever becomes of the bundle.
    """
    reasons = []
    for build in entry.builds:
        path = bundle.path(build.file)
        if reason := misfit(build.target):
            reasons.append(f"{path.name} {reason}")
            continue
        try:
            data = bundle.content(path, build.sha256)
            path = _copy_of(path, entry.name, data) if copy else path
            inspect_library(path, digest_bytes(data), find_tensorflow())
        except LoadError as error:
            reasons.append(str(error))
            continue
        if snapshot := snapshot_if_whole(bundle, entry):
            snapshots.record(path, snapshot)
        return path, reasons
    return None, reasons


def choose_or_rebuild(bundle: Bundle, entry: Entry, copy: bool = False) -> Path:
    path, reasons = choose(bundle, entry, copy)
    if path and not _is_for_other_gpus(path):
        return path
    try:
        return _rebuild(bundle, entry)
    except (BuildError, LoadError) as error:
        if path:  # Its CPU kernels work, and loading it warns of the others.
            return path
        raise nothing_fits(bundle, entry, reasons, error) from error


def _is_for_other_gpus(path: Path) -> bool:
    return bool(inspect_library(path, digest_file(path), find_tensorflow()).gpu_misfit())


def nothing_fits(bundle: Bundle, entry: Entry, reasons: list[str], error: Exception) -> LoadError:
    listed = "".join(f"\n- {reason}" for reason in reasons)
    return LoadError(
        f"No library of {entry.name} in {bundle.folder} fits:{listed}\n"
        f"Nor could it be rebuilt: {error}"
    )


def snapshot_if_whole(bundle: Bundle, entry: Entry) -> snapshots.Snapshot | None:
    with contextlib.suppress(LoadError):
        return bundle.snapshot(entry.sources) if entry.sources else None
    return None


def _rebuild(bundle: Bundle, entry: Entry) -> Path:
    if entry.sources is None:
        raise LoadError("it came without sources. Load a build of it for this TensorFlow first.")
    snapshot, root = bundle.snapshot(entry.sources), bundle.path(entry.sources.folder)
    path = Recipe(
        [root / name for name in snapshot.sources],
        snapshots.options_under(root, snapshot.options),
        _file_stem(entry.name),
        [root / name for name in snapshot.folders],
        {"progress": True},  # Nobody asked for this build, so say why the call is slow.
    ).build("load")
    snapshots.record(path, snapshot)
    return path


def _copy_of(path: Path, name: str, data: bytes) -> Path:
    try:
        pin = Cache.from_environment().put(LIBRARIES, f"{_file_stem(name)}.so", data)
    except OSError:  # A read-only image, say.
        return path
    _copies[pin.path] = pin
    return pin.path


def _file_stem(name: str) -> str:
    return "".join(c if c.isascii() and c.isalnum() else "_" for c in name[:60]) or "library"
