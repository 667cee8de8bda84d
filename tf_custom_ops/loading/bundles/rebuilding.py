"""Rebuilding a bundle's library from its saved sources and options, when no build of it fits."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from ...base.errors import BuildError, LoadError
from ...base.files import digest_file, safe_stem
from ...builder.built import Built
from ...builder.options import Options
from ...builder.recipe import Recipe
from ...builder.snapshots import FLAG_OPTIONS, Snapshot
from ...migration.building import build_recipe
from ...runtime import registry
from ...toolchain.instructions import without_instruction_flags
from .choosing import choose, nothing_fits
from .manifest import Bundle, Entry


def choose_or_rebuild(bundle: Bundle, entry: Entry, copy: bool = False) -> Built:
    """Prefers a loaded library with the same code, then a shipped build, then a new build."""
    loaded = [code.built for code in registry.loaded_by_toolkit()]
    if same := next((built for built in loaded if built.code == entry.code), None):
        return same
    built, reasons = choose(bundle, entry, copy)
    if built and not built.registers.gpu_misfit():
        return built
    try:
        return _rebuild(bundle, entry)
    except (BuildError, LoadError) as error:
        if built:  # Its CPU kernels work, and loading it warns about its GPU kernels.
            return built
        # Manifest format 1 records no `code`, so compare the sources themselves.
        wanted = None if entry.code else bundle.snapshot_if_intact(entry)
        for other in loaded:
            if wanted and other.snapshot and wanted.resembles(other.snapshot, ()):
                return other
        raise nothing_fits(bundle, entry, reasons, error) from error


def _rebuild(bundle: Bundle, entry: Entry) -> Built:
    if entry.sources is None:
        raise LoadError("it came without sources. Get a build of it for this TensorFlow.")
    snapshot, root = bundle.snapshot(entry.sources), bundle.path(entry.sources.folder)
    options = snapshot.options_under(root, _folder_of_linked(snapshot))
    plain = {
        k: without_instruction_flags(v) if k in FLAG_OPTIONS else v for k, v in options.items()
    }
    try:
        built = _build(entry, snapshot, root, options)
    except (BuildError, LoadError):
        if plain == options:
            raise
        built = _build(entry, snapshot, root, plain)  # The flags may be for another processor.
    _refuse_other_files(snapshot, built)
    built = replace(built, name=entry.name, origin=None, recipe=None)
    return replace(built, code=entry.code, snapshot=snapshot) if entry.code else built


def _build(entry: Entry, snapshot: Snapshot, root: Path, saved: dict[str, Any]) -> Built:
    # The user did not ask for a build, so a progress bar has to say why the call is slow.
    options = {**saved, "progress": True}
    environment = {kind: options.pop(f"environment_{kind}", []) for kind in ("cflags", "ldflags")}
    # Format 1 did not record the environment's flags, so it is rebuilt with the present ones.
    is_recorded = entry.code or any(environment.values())
    recipe = Recipe.of(
        [root / name for name in snapshot.sources],
        cast(Options, options),
        safe_stem(entry.name),
        [root / name for name in snapshot.folders],
    )
    recipe = replace(recipe, saved_environment=environment if is_recorded else None)
    return build_recipe(recipe).checked()


def _folder_of_linked(snapshot: Snapshot) -> Path | None:
    """Where this machine has the binaries that were linked in and not shipped."""

    def has(folder: str, name: str, digest: str) -> bool:
        path = Path(folder, name)
        return path.is_file() and digest in ("", digest_file(path))

    if not snapshot.linked:
        return None
    for folder in filter(None, os.environ.get("LIBRARY_PATH", "").split(os.pathsep)):
        if all(has(folder, *linked) for linked in snapshot.linked.items()):
            return Path(folder).absolute()
    raise LoadError(
        f"it links {', '.join(snapshot.linked)}, which was not shipped. Put the same files in "
        "one folder, and name that folder in LIBRARY_PATH."
    )


def _refuse_other_files(shipped: Snapshot, built: Built) -> None:
    """A source that names a file by an absolute path reads this machine's, not the shipped one."""
    names, contents = {*map(os.path.basename, shipped.files)}, {*shipped.files.values()}
    for name, data in built.snapshot.files.items() if built.snapshot else ():
        if os.path.basename(name) in names and data not in contents:
            raise LoadError(
                f"its sources read this machine's {os.path.basename(name)}, which differs from the "
                "one that it was built with. Put the shipped file in its place."
            )
