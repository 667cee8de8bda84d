"""How a loaded library was made, so that a check can name it, or make it again with other flags."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from . import snapshots
from .builder.options import (
    Options,
    Purpose,
    as_flags,
    check_names,
    define_flags,
    switch,
    wants_fixes,
)
from .builder.pipeline import build_files, build_text, files_behind
from .builder.sources import as_paths, find_sources, folders_among
from .toolchain.package import RELOADER_EXPORTS, RELOADER_SONAME

if TYPE_CHECKING:
    from .runtime.library import Library

BUILTIN_NAME = "builtin_ops"


@dataclass(frozen=True)
class Recipe:
    sources: list[Path] | str  # Files, or the text of one.
    options: dict[str, Any]  # Those that decide what is built, as plain values.
    name: str | None = None
    folders: list[Path] = field(default_factory=list)  # Those that stood for some of the files.
    manner: dict[str, Any] = field(default_factory=dict, compare=False)  # The other options.

    @classmethod
    def of(cls, sources: list[Path] | str, options: Options, name: str | None = None) -> Recipe:
        """`sources` may have folders, whose files are listed now."""
        files = sources if isinstance(sources, str) else find_sources(sources)
        folders = [] if isinstance(sources, str) else folders_among(sources)
        check_names(options)
        include_dirs = as_paths(options.get("include_dirs") or [], "include_dirs")
        defines = [flag[2:].partition("=") for flag in define_flags(options.get("defines"))]
        deciding = {
            "include_dirs": [str(folder) for folder in include_dirs],
            "defines": {macro: value if equals else None for macro, equals, value in defines},
            "cflags": as_flags(options.get("cflags"), "cflags"),
            "ldflags": as_flags(options.get("ldflags"), "ldflags"),
            "debug": bool(options.get("debug")),
            "nvcc_flags": as_flags(options.get("nvcc_flags"), "nvcc_flags"),
            "cuda_archs": _architectures(options),
        }
        others = [*deciding, "fixes", "cuda"]
        manner = {key: value for key, value in options.items() if key not in others}
        chosen: dict[str, Any] = {key: value for key, value in deciding.items() if value}
        if not wants_fixes(options):
            chosen["fixes"] = False
        if (cuda := switch(options, "cuda")) is not None:
            chosen["cuda"] = cuda
        return cls(files, chosen, name, folders, manner)

    def with_flags(self, cflags: Sequence[str]) -> Recipe:
        """They come first, so that the library's own flags can turn one off."""
        options = {**self.options, "cflags": [*cflags, *self.options.get("cflags", [])]}
        return replace(self, options=options, manner={**self.manner, "compile_commands": None})

    def build(self, purpose: Purpose = "build", output: Any = None) -> Path:
        options = cast(Options, {**self.options, **self.manner})
        if isinstance(self.sources, str):
            return build_text(self.sources, options, purpose)
        return build_files(self.sources, options, output, self.name, purpose, self.folders)

    def origins(self) -> set[str]:
        """A library can replace the ops of one that shares any of these."""
        if isinstance(self.sources, str):
            return {"load_inline"}
        return {os.path.realpath(file) for file in self.sources}

    def load(self) -> Library:
        from .runtime import loader

        path = self.find("reload" if loader.has_loaded(self.origins()) else "load")
        library = self.load_built(path)
        snapshots.copy_record(path, library.path)
        return library

    def find(self, purpose: Purpose) -> Path:
        """The file to load, whose sources are remembered for `tfops.save`."""
        path = _make(self, purpose)
        if snapshot := self.snapshot(path):
            snapshots.record(path, snapshot)
        return path

    def provide(self, purpose: Purpose) -> Path:
        return self.build(purpose)

    def snapshot(self, library: Path, more: Sequence[Path] = ()) -> snapshots.Snapshot | None:
        """Of a library that was just built. `more` are files to add, which it did not read."""
        if (read := files_behind(library)) is None:
            return None
        files = {**dict.fromkeys(map(str, more)), **read}
        sources = [Path(next(iter(read)))] if isinstance(self.sources, str) else self.sources
        # Whoever rebuilds it has other GPUs, or no nvcc.
        here = ["cuda_archs", *["cuda"] * bool(self.options.get("cuda"))]
        options = {key: value for key, value in self.options.items() if key not in here}
        return snapshots.take(files, sources, self.folders, options)

    def load_built(self, path: Path) -> Library:
        from .runtime import loader

        shown = Options(jobs=self.manner.get("jobs"), progress=self.manner.get("progress"))
        reloader = functools.partial(build_reloader, shown)
        return loader.load_library(path, self.origins(), reloader, recipe=self)


def build_reloader(options: Options) -> Path:
    own = Options(ldflags=[f"-Wl,-soname,{RELOADER_SONAME}"])
    return build_files(RELOADER_EXPORTS, options | own, name="reloader")


def _architectures(options: Options) -> list[str]:
    if not (given := options.get("cuda_archs")):
        return []
    from .toolchain import architectures  # Most loads have no use for it.

    return architectures.parse(given, "cuda_archs")


_make: Callable[[Recipe, Purpose], Path] = lambda recipe, purpose: recipe.provide(purpose)  # noqa: E731


def make_with(function: Callable[[Recipe, Purpose], Path]) -> None:
    """Lets a check's child process decide which file each later `tfops.load` gets."""
    global _make
    _make = function
