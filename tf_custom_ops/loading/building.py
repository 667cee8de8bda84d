"""From a recipe to a library in this process."""

from __future__ import annotations

import functools
import logging
from dataclasses import replace
from pathlib import Path

from ..base import fork_server
from ..base.files import StrPath
from ..builder.built import Built
from ..builder.outputs import checked_output, write_output
from ..builder.recipe import Recipe
from ..migration.building import build as build
from ..runtime import loader
from ..runtime.library import Library
from ..toolchain.package import RELOADER_EXPORTS, RELOADER_SONAME
from . import inherited

_SECONDS_FOR_A_WORKERS_BUILD = 1800

logger = logging.getLogger(__name__)


def build_file(recipe: Recipe, output: StrPath | None = None) -> Path:
    """Builds a library that may be meant for another machine, and copies it to `output`."""
    destination = None if output is None else checked_output(output, recipe.files)
    built = build(recipe)
    if built.flaw:
        logger.warning("tfops: the library %s will not load: it %s", built.name, built.flaw)
    if destination:
        write_output(destination, built.path.read_bytes(), mode=0o777)
    return destination or built.path


def load_recipe(recipe: Recipe) -> Library:
    recipe = replace(recipe, is_reload=loader.has_loaded(recipe.identities()))
    return load_built(find_or_build(recipe))


def find_or_build(recipe: Recipe) -> Built:
    """A worker process takes the library that its parent has loaded from the same recipe."""
    if not fork_server.is_child():
        return build(recipe)
    with fork_server.caller().time_limit(_SECONDS_FOR_A_WORKERS_BUILD):
        return inherited.find(recipe, build_reloader) or build(recipe)


def load_built(built: Built) -> Library:
    reloader = functools.partial(build_reloader, built.recipe)
    for name in built.registers.ops:  # In a worker, the parent's ops must keep their names.
        inherited.require(name, reloader)
    return loader.load(built, reloader)


def build_reloader(for_recipe: Recipe | None = None) -> Path:
    """Builds the library that swaps kernels, with the `jobs` and `progress` of `for_recipe`."""
    options = {"ldflags": [f"-Wl,-soname,{RELOADER_SONAME}"], "fixes": False}
    recipe = Recipe([RELOADER_EXPORTS], options, "reloader")
    if for_recipe:
        recipe = replace(recipe, jobs=for_recipe.jobs, progress=for_recipe.progress)
    return build(recipe).path
