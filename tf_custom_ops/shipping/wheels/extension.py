"""What a `setup.py` lists in `ext_modules`."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from setuptools import Extension

from ...base.errors import BuildError
from ...base.files import StrPath
from ...builder.options import Options, check_names
from ...builder.recipe import Recipe
from ...builder.sources import Sources, as_paths, find_sources, with_included
from ...toolchain.flags import option_values

if TYPE_CHECKING:
    from typing_extensions import Unpack


class OpExtension(Extension):  # type: ignore[misc]
    """A library of ops, which `BuildOps` turns into a module with the library as `lib`.

    Args:
        name: The module's name, such as "my_package._ops".
        files: The sources, as for `tfops.load`, relative to `setup.py`.
        sources: With False, the wheel has only the library and its portable code. In a call without
            `files`, this names the sources, as it does for any `Extension`.
        depends: More files to ship. The headers that the build reads are shipped anyway.
        options: As for `tfops.load`.
    """

    def __init__(
        self,
        name: str,
        files: Sources | None = None,
        *,
        sources: Sources | bool = True,
        depends: Iterable[StrPath] = (),
        **options: Unpack[Options],
    ) -> None:
        if not (isinstance(name, str) and all(part.isidentifier() for part in name.split("."))):
            raise BuildError(f"{name!r} cannot name a module. Write one like 'my_package._ops'.")
        check_names(options)
        if files is None and not isinstance(sources, bool):
            files, sources = sources, True
        if files is None or not isinstance(sources, bool):
            raise BuildError("Give OpExtension its sources once, as in OpExtension(name, ['src'])")
        self.given, self.with_sources, self.options = as_paths(files, "sources"), sources, options
        super().__init__(
            name,
            [*map(os.path.relpath, self.given)],
            depends=[*map(os.path.relpath, as_paths(depends, "depends"))],
        )

    def recipe(self) -> Recipe:
        return Recipe.of_paths(self.given, self.options)

    def named_files(self) -> list[Path]:
        depends = as_paths(self.depends, "depends")
        for missing in (path for path in depends if not path.is_file()):
            raise BuildError(f"depends has {missing}, which is not a file")
        return depends

    def files(self) -> list[Path]:
        """What a source distribution needs: the sources, `depends`, and what those include."""
        recipe = self.recipe()
        given = recipe.options.get("cflags", [])
        folders = [value for _, value in option_values(given, "-I", "-iquote", "-isystem")]
        forced = [Path(value).absolute() for _, value in option_values(given, "-include")]
        files = [*find_sources(self.given), *filter(Path.is_file, forced), *self.named_files()]
        return with_included(files, [*recipe.options.get("include_dirs", []), *folders], Path.cwd())


class OwnKernels(Extension):  # type: ignore[misc]
    """The libraries of this package, which its own `setup.py` can prebuild."""

    def __init__(self) -> None:
        super().__init__("tf_custom_ops.prebuilt", [])
