"""From a recipe to a library in this process."""

from __future__ import annotations

import functools
from dataclasses import replace

from ..base.caller import caller, is_child
from ..builder.built import Built
from ..builder.recipe import Recipe
from ..runtime import loader
from ..runtime.library import Library
from . import inherited
from .building import build_recipe, build_reloader

_SECONDS_FOR_A_WORKERS_BUILD = 1800


def load_recipe(recipe: Recipe) -> Library:
    recipe = replace(recipe, is_reload=loader.has_loaded(recipe.identities()))
    return load_built(find_or_build(recipe))


def find_or_build(recipe: Recipe) -> Built:
    """A worker process takes the library that its parent has loaded from the same recipe."""
    if not is_child():
        return build_recipe(recipe)
    with caller().time_limit(_SECONDS_FOR_A_WORKERS_BUILD):
        return inherited.find(recipe, build_reloader) or build_recipe(recipe)


def load_built(built: Built) -> Library:
    reloader = functools.partial(build_reloader, built.recipe)
    for name in built.registers.ops:  # In a worker, the parent's ops must keep their names.
        inherited.require(name, reloader)
    return loader.load(built, reloader)
