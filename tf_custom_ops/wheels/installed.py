"""Importing the library of an installed wheel."""

from __future__ import annotations

from pathlib import Path

from ..bundles import choosing
from ..bundles.manifest import Bundle
from ..bundles.present import same_library
from ..errors import LoadError
from ..runtime import loader
from ..runtime.library import Library


def load(folder: Path) -> Library:
    bundle = Bundle.read(choosing.installed_folder(folder))
    if len(bundle.entries) != 1:
        raise LoadError(f"{folder} is damaged: it should list one library. Install it again.")
    (entry,) = bundle.entries
    # A restored model may have brought it.
    return same_library(bundle, entry) or loader.load_library(
        choosing.choose_or_rebuild(bundle, entry)
    )
