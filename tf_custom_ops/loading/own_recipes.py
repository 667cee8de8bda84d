"""The recipes of the libraries that come with the package."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace

from ..builder.options import Options
from ..builder.recipe import Recipe
from ..toolchain.installation import CC_LIBRARY, find_tensorflow
from ..toolchain.package import KERNELS
from .families import COMBINED_NAME, FAMILIES, Family

DEVICES_NAME, BRIDGE_NAME, GPU_NAME = "device_ops", "xla_bridge", "builtin_gpu_kernels"

# The kernels promise NaN checks and the same bits on any processor, whatever CXXFLAGS says.
EXACT_FLAGS = ("-fno-fast-math", "-ffp-contract=off")
# The CPU kernels fuse no multiplication with an addition, and flush subnormal numbers.
_GPU_EXACT_FLAGS = ("--fmad=false", "--ftz=true")
_XLA_INCLUDES = ("external/highwayhash", "external/farmhash_archive/src")


def family_recipe(family: Family, options: Options) -> Recipe:
    return _ops_recipe(family.library_name, family.sources, options)


def combined_recipe(options: Options) -> Recipe:
    """Has every family in one file, for a process that loads the ops without this package."""
    sources = dict.fromkeys(source for family in FAMILIES for source in family.sources)
    return _ops_recipe(COMBINED_NAME, sources, options)


def gpu_recipe(options: Options) -> Recipe:
    """This library is never prebuilt or saved with a model, so it loads only on request."""
    sources = [source for family in FAMILIES for source in family.gpu_sources]
    recipe = _ops_recipe(GPU_NAME, sources, options | Options(cuda=True))
    return _appending(recipe, "nvcc_flags", _GPU_EXACT_FLAGS)


def device_recipe(options: Options) -> Recipe:
    sources = ["tools/devices/device_ops.cc"]
    return _own_recipe(DEVICES_NAME, sources, options)


def bridge_recipe(options: Options) -> Recipe:
    includes = [f"-isystem{find_tensorflow().include_dir}/{folder}" for folder in _XLA_INCLUDES]
    # The bridge's own speed hardly matters, and optimising XLA's headers takes long.
    cflags = ["-O1", "-w", "-fvisibility=hidden", *includes]
    flags = Options(cflags=cflags, ldflags=[f"-l:{CC_LIBRARY}"])
    return _own_recipe(BRIDGE_NAME, ["hosts/tensorflow/xla/bridge.cc"], options | flags)


def _ops_recipe(name: str, sources: Iterable[str], options: Options) -> Recipe:
    recipe = _own_recipe(name, [f"ops/{source}" for source in sources], options)
    return _appending(recipe, "cflags", EXACT_FLAGS)


def _own_recipe(name: str, sources: list[str], options: Options) -> Recipe:
    recipe = Recipe.of(
        [KERNELS / source for source in sources], options | Options(fixes=False), name
    )
    # Nobody asked for this build, so a progress bar has to say why the call is slow.
    return replace(recipe, is_own=True, progress=recipe.progress is not False)


def _appending(recipe: Recipe, option: str, flags: Iterable[str]) -> Recipe:
    return replace(
        recipe, options=recipe.options | {option: [*recipe.options.get(option, []), *flags]}
    )


RECIPES: dict[str, Callable[[Options], Recipe]] = {
    **{family.library_name: functools.partial(family_recipe, family) for family in FAMILIES},
    COMBINED_NAME: combined_recipe,
    DEVICES_NAME: device_recipe,
    BRIDGE_NAME: bridge_recipe,
}
