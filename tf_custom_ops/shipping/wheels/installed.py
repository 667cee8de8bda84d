"""Importing the library of an installed wheel."""

from __future__ import annotations

from pathlib import Path

from ...base import forks
from ...base.errors import LoadError
from ...base.files import StrPath
from ...loading.building import build_reloader
from ...loading.bundles.manifest import Bundle
from ...loading.bundles.rebuilding import choose_or_rebuild
from ...runtime import loader
from ...runtime.library import Library


@forks.postponed()
def load_extension(folder: StrPath) -> Library:
    """Loads what `BuildOps` wrote for an `OpExtension`. The module that it generates calls this."""
    bundle = Bundle.read(Path(folder))
    if len(bundle.entries) != 1:
        raise LoadError(f"{folder} is damaged: it should list one library. Install it again.")
    built = choose_or_rebuild(bundle, bundle.entries[0])
    ((_, library),) = loader.load_pinned([built], build_reloader)
    return library
