"""Importing the library of an installed wheel."""

from __future__ import annotations

from pathlib import Path

from ...base.errors import LoadError
from ...loading.building import build_reloader
from ...loading.bundles import choosing
from ...loading.bundles.manifest import Bundle
from ...runtime import loader, registry
from ...runtime.library import Library


def load(folder: Path) -> Library:
    bundle = Bundle.read(folder)
    if len(bundle.entries) != 1:
        raise LoadError(f"{folder} is damaged: it should list one library. Install it again.")
    loaded = [code.built for code in registry.loaded_by_toolkit()]  # A model may have brought it.
    built = choosing.choose_or_rebuild(bundle, bundle.entries[0], loaded)
    ((_, library),) = loader.load_pinned([built], build_reloader)
    return library
