"""How a loaded library was made, so that a check can name it, or make it again with other flags."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from ..builder.built import Built
from ..builder.options import Options, Purpose, deciding_options
from ..builder.pipeline import build_files, build_text, identities_of
from ..builder.sources import find_sources, folders_among
from ..toolchain.package import RELOADER_EXPORTS, RELOADER_SONAME

if TYPE_CHECKING:
    from ..runtime.library import Library

_DISPLAY_OPTIONS = ("jobs", "progress", "compile_commands")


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
        manner = {key: value for key, value in options.items() if key in _DISPLAY_OPTIONS}
        return cls(files, deciding_options(options), name, folders, manner)

    def with_flags(self, cflags: Sequence[str]) -> Recipe:
        """They come first, so that the library's own flags can turn one off."""
        options = {**self.options, "cflags": [*cflags, *self.options.get("cflags", [])]}
        return replace(self, options=options, manner={**self.manner, "compile_commands": None})

    def build(
        self, purpose: Purpose = "build", output: Any = None, depends: Sequence[Path] = ()
    ) -> Built:
        options = cast(Options, {**self.options, **self.manner})
        if isinstance(self.sources, str):
            built = build_text(self.sources, options, purpose)
        else:
            built = build_files(
                self.sources, options, output, self.name, purpose, self.folders, depends
            )
        return replace(built, recipe=self)

    def provide(self, purpose: Purpose) -> Built:
        return self.build(purpose)

    def find(self, purpose: Purpose) -> Built:
        return _make(self, purpose)

    def load(self) -> Library:
        from ..runtime import loader

        is_reload = loader.has_loaded(identities_of(self.sources, self.folders))
        shown = Options(jobs=self.manner.get("jobs"), progress=self.manner.get("progress"))
        built = self.find("reload" if is_reload else "load")
        return loader.load(built, functools.partial(build_reloader, shown))


def build_reloader(options: Options | None = None) -> Path:
    own = Options(ldflags=[f"-Wl,-soname,{RELOADER_SONAME}"])
    return build_files(RELOADER_EXPORTS, (options or Options()) | own, name="reloader").path


_make: Callable[[Recipe, Purpose], Built] = lambda recipe, purpose: recipe.provide(purpose)  # noqa: E731


def make_with(function: Callable[[Recipe, Purpose], Built]) -> None:
    """Lets a check's child process decide which file each later `tfops.load` gets."""
    global _make
    _make = function
