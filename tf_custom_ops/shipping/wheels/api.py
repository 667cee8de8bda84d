"""`tfops.load_extension`."""

from __future__ import annotations

from pathlib import Path

from ...base import forks
from ...base.files import StrPath
from ...runtime.library import Library
from .installed import load


@forks.postponed()
def load_extension(folder: StrPath) -> Library:
    """Loads what `BuildOps` wrote for an `OpExtension`. The module that it generates calls this."""
    return load(Path(folder))
