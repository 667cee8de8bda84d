"""Finding and loading the libraries that come with the package."""

from __future__ import annotations

from dataclasses import replace

from ..base.errors import BuildError, LoadError
from ..builder import pipeline
from ..builder.built import Built, Origin
from ..builder.plan import make_plan
from ..builder.recipe import Recipe
from ..runtime.library import Library
from ..toolchain import instructions
from ..toolchain.package import KERNELS, PREBUILT
from .bundles import choosing
from .bundles.manifest import Bundle
from .families import FAMILIES
from .libraries import find_or_build, load_built


def load_own(recipe: Recipe) -> Library:
    return load_built(find_own(recipe))


def find_own(recipe: Recipe) -> Built:
    """Returns the library that was installed with the package if it fits, or else builds it."""
    prebuilt, reasons = _prebuilt(recipe)
    if prebuilt:
        return replace(prebuilt, recipe=recipe, origin=Origin(recipe.identities(), "prebuilt"))
    is_family = any(recipe.name == family.library_name for family in FAMILIES)
    if is_family and not _is_cached(recipe):  # One instruction set compiles sooner than all.
        recipe = replace(recipe, only_isa=instructions.widest_isa())
    try:
        return find_or_build(recipe)
    except BuildError as error:
        raise BuildError("\n".join([str(error), *reasons]), error.log) from None


def is_built(recipe: Recipe) -> bool:
    """Whether the library came with the package or is in the cache."""
    return bool(_prebuilt(recipe)[0]) or _is_cached(recipe)


def _is_cached(recipe: Recipe) -> bool:
    try:
        return pipeline.is_cached(make_plan(recipe))
    except (BuildError, OSError):  # A build reports it.
        return False


def _prebuilt(recipe: Recipe) -> tuple[Built | None, list[str]]:
    """Also returns the reasons why prebuilt libraries were turned down."""
    if not PREBUILT.is_dir():
        return None, []
    try:
        bundle = Bundle.read(PREBUILT)
    except LoadError as error:
        return None, [str(error)]
    entry = next((entry for entry in bundle.entries if entry.name == recipe.name), None)
    built, reasons = choosing.choose(bundle, entry) if entry else (None, [])
    return built if built and is_installed_code(built) else None, reasons


def is_installed_code(built: Built) -> bool:
    """Whether one of the package's libraries was built from this release's sources."""
    return bool(built.snapshot and built.snapshot.equals_folder(KERNELS))
