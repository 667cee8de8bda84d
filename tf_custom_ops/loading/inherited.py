"""In a worker process, the libraries that its parent has loaded. Each loads on first need.

The worker then runs the same code as its parent under the same names, even if the function that
it was sent calls `tfops.load` and the sources have been edited since.
"""

from __future__ import annotations

import os

from ..base.errors import Error
from ..base.files import digest_file
from ..builder.built import Built
from ..builder.recipe import Recipe
from ..runtime import loader
from ..runtime.library import Library
from ..runtime.registry import OpLibrary, serving
from ..runtime.reloading import BuildReloader

libraries: list[OpLibrary] = []  # This stays empty in any other process.
_opened: dict[OpLibrary, Library] = {}


class NotSent(Error):
    """A worker lacks something of its parent's, which is no fault of the op."""


def require(op_name: str, build_reloader: BuildReloader) -> list[Library]:
    """Loads and returns the parent's libraries that define the op or have its kernels."""
    return [_open(library, build_reloader) for library in serving(op_name, libraries)]


def find(recipe: Recipe, build_reloader: BuildReloader) -> Built | None:
    """Loads and returns the library that the parent has built from this recipe, if any."""
    for library in reversed(libraries):
        if library.built.recipe == recipe:
            _open(library, build_reloader)
            return library.built
    return None


def _open(library: OpLibrary, build_reloader: BuildReloader) -> Library:
    if library not in _opened:
        built = library.built
        if not os.path.isfile(built.path) or digest_file(built.path) != built.digest:
            raise NotSent(
                f"{built.path} has changed since this process loaded it, so a child would run "
                "other code. Restart Python."
            )
        _opened[library] = loader.load_as(library, build_reloader)
        # The library may be here for one op, and have brought old versions of others along.
        for name in sorted(library.served):
            if library not in serving(name, libraries):
                require(name, build_reloader)
    return _opened[library]
