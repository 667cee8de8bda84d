"""Building without loading. Nothing here imports TensorFlow."""

from __future__ import annotations

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..base import forks
from ..base.files import StrPath
from ..builder.options import Options
from ..builder.outputs import checked_output, write_output
from ..builder.recipe import Recipe
from ..builder.sources import Sources
from ..migration.building import build_recipe as build_recipe
from ..toolchain.package import RELOADER_EXPORTS, RELOADER_SONAME

if TYPE_CHECKING:
    from typing_extensions import Unpack

logger = logging.getLogger(__name__)


@forks.postponed()
def build(sources: Sources, output: StrPath | None = None, **options: Unpack[Options]) -> Path:
    """Like `load`, but only builds, and does not import TensorFlow into this process.

    Returns:
        The library: `output` if given, or else its file in the cache.
    """
    return build_file(Recipe.of_paths(sources, options), output)


def build_file(recipe: Recipe, output: StrPath | None = None) -> Path:
    """Builds a library that may be meant for another machine, and copies it to `output`."""
    destination = None if output is None else checked_output(output, recipe.files)
    built = build_recipe(recipe)
    if built.flaw:
        logger.warning("tfops: the library %s will not load: it %s", built.name, built.flaw)
    if destination:
        write_output(destination, built.path.read_bytes(), mode=0o777)
    return destination or built.path


def build_reloader(for_recipe: Recipe | None = None) -> Path:
    """Builds the library that swaps kernels, with the `jobs` and `progress` of `for_recipe`."""
    options = {"ldflags": [f"-Wl,-soname,{RELOADER_SONAME}"], "fixes": False}
    recipe = Recipe([RELOADER_EXPORTS], options, "reloader")
    if for_recipe:
        recipe = replace(recipe, jobs=for_recipe.jobs, progress=for_recipe.progress)
    return build_recipe(recipe).path
