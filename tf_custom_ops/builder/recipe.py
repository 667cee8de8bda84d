"""What a build is asked for: sources and options."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..base.files import StrPath
from .options import Options, code_options
from .sources import Sources, as_paths, find_sources, folders_among


@dataclass(frozen=True)
class Recipe:
    """Two recipes are equal if they ask for the same library.

    Attributes:
        sources: The files, or the text of one file.
        options: The options that affect the code, as plain values and without their defaults.
        name: The library's name. By default it is the stem of the first source.
        folders: The folders that were given in place of some of the files.
        named_files: The files that were given by name, whether or not a folder has them too.
        depends: More files to ship with the sources, which the build need not read.
        saved_environment: The "cflags" and "ldflags" of the environment in which a saved library
            was first built. They take the place of this machine's `CXXFLAGS` and `LDFLAGS`.
        repository: The only folder in which missing files are looked for. By default it is the
            repository that holds the sources.
        is_own: Whether this is one of the package's libraries.
        only_isa: The one instruction set to compile <tfops/vectors.h> for, by its name in
            `TFOPS_ISA`. Such a library builds sooner, and must not leave this machine.
        can_test_load: False for a library that loads only in a specially started process.
        is_reload: Whether this process has loaded an earlier version of the sources.
    """

    sources: list[Path] | str
    options: dict[str, Any] = field(default_factory=dict)
    name: str | None = None
    folders: Sequence[Path] = ()
    named_files: Sequence[Path] = field(default=(), compare=False)
    depends: Sequence[Path] = field(default=(), compare=False)
    saved_environment: Mapping[str, list[str]] | None = None
    repository: Path | None = field(default=None, compare=False)
    is_own: bool = False
    only_isa: str | None = field(default=None, compare=False)
    can_test_load: bool = True
    is_reload: bool = field(default=False, compare=False)
    jobs: int | None = field(default=None, compare=False)
    progress: bool | None = field(default=None, compare=False)
    compile_commands: StrPath | None = field(default=None, compare=False)

    @classmethod
    def of_paths(cls, paths: Sources, options: Options, name: str | None = None) -> Recipe:
        """A folder among the paths stands for the sources that are in it now."""
        given = as_paths(paths, "sources")
        recipe = cls.of(find_sources(given), options, name, folders_among(given))
        return replace(recipe, named_files=[path for path in given if path not in recipe.folders])

    @classmethod
    def of(
        cls,
        sources: list[Path] | str,
        options: Options,
        name: str | None = None,
        folders: Sequence[Path] = (),
    ) -> Recipe:
        return cls(
            sources,
            code_options(options),
            name,
            list(folders),
            jobs=options.get("jobs"),
            progress=options.get("progress"),
            compile_commands=options.get("compile_commands"),
        )

    @property
    def files(self) -> list[Path]:
        return [] if isinstance(self.sources, str) else self.sources

    def named_paths(self) -> list[Path]:
        """Returns the folders, and the files that are in none of them."""
        named = [file for file in self.files if not any(map(file.is_relative_to, self.folders))]
        return [*self.folders, *named]

    def identities(self) -> frozenset[str]:
        """Returns names for the sources that stay the same when the sources are edited."""
        return frozenset(map(os.path.realpath, self.named_paths())) or frozenset(["load_inline"])

    def with_flags(self, cflags: Sequence[str]) -> Recipe:
        """The new flags come first, so that the library's own flags can turn one off."""
        options = {**self.options, "cflags": [*cflags, *self.options.get("cflags", [])]}
        return replace(self, options=options, compile_commands=None)
