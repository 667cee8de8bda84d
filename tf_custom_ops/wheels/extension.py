"""What a `setup.py` lists in `ext_modules`."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from setuptools import Extension

from ..builder.options import Options, check_names
from ..builder.sources import Sources, as_paths, find_headers, find_sources, with_included
from ..errors import BuildError
from ..files import StrPath
from ..recipes import Recipe

if TYPE_CHECKING:
    from typing_extensions import Unpack


class OpExtension(Extension):  # type: ignore[misc]
    """A library of ops, which `BuildOps` turns into a module with the library as `lib`.

    Args:
        name: The module's, such as "my_package._ops".
        sources: As for `tfops.load`, relative to `setup.py`.
        depends: More files to ship. The headers beside the sources and in the project's own
            `include_dirs` are shipped anyway.
        options: As for `tfops.load`.
    """

    def __init__(
        self,
        name: str,
        sources: Sources,
        *,
        depends: Iterable[StrPath] = (),
        **options: Unpack[Options],
    ) -> None:
        if not (isinstance(name, str) and all(part.isidentifier() for part in name.split("."))):
            raise BuildError(f"{name!r} cannot name a module. Write one like 'my_package._ops'.")
        check_names(options)
        self.given, self.options = as_paths(sources, "sources"), options
        super().__init__(
            name,
            [*map(os.path.relpath, self.given)],
            depends=[*map(os.path.relpath, as_paths(depends, "depends"))],
        )

    def recipe(self) -> Recipe:
        return Recipe.of(self.given, self.options)

    def files(self) -> list[Path]:
        """All that a build from the source distribution, or for another TensorFlow, may need."""
        project, sources = Path.cwd(), find_sources(self.given)
        included = as_paths(self.options.get("include_dirs") or [], "include_dirs")
        folders = [*self.given, *(source.parent for source in sources), *included]
        own = {Path(os.path.abspath(folder)) for folder in folders if folder.is_dir()}
        headers = [h for f in sorted(own) if f.is_relative_to(project) for h in find_headers(f)]
        depends = as_paths(self.depends, "depends")
        for missing in (path for path in depends if not path.is_file()):
            raise BuildError(f"depends has {missing}, which is no file")
        # What an earlier build left is no source.
        generated = [project / "build", project / "dist"]
        kept = [h for h in headers if not any(map(h.is_relative_to, generated))]
        return with_included([*sources, *kept, *depends], within=project)


class OwnKernels(Extension):  # type: ignore[misc]
    """The libraries of this package, for its own `setup.py`."""

    def __init__(self) -> None:
        super().__init__("tf_custom_ops.prebuilt", [])
