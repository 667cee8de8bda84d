"""The libraries that come with the package, and where one may be had without compiling."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..base.errors import BuildError, LoadError
from ..builder.built import Built, Origin
from ..builder.options import Options, Purpose, as_flags
from ..builder.pipeline import identities_of
from ..toolchain.compiler import find_compiler
from ..toolchain.installation import CC_LIBRARY, find_tensorflow
from ..toolchain.package import KERNELS, PREBUILT
from .bundles import choosing
from .bundles.manifest import Bundle
from .families import COMBINED_NAME, FAMILIES, Family
from .recipes import Recipe

DEVICES_NAME, BRIDGE_NAME, GPU_NAME = "device_ops", "xla_bridge", "builtin_gpu_kernels"

# The kernels promise NaN checks and the same bits on any processor, whatever CXXFLAGS says.
EXACT_FLAGS = ("-fno-fast-math", "-ffp-contract=off")
_DEVICE_SOURCES = ("tools/devices/probe_op.cc", "tools/devices/sharing_ops.cc")
_XLA_INCLUDES = ("external/highwayhash", "external/farmhash_archive/src")


class _OwnRecipe(Recipe):
    def build(
        self, purpose: Purpose = "build", output: Any = None, depends: Sequence[Path] = ()
    ) -> Built:
        return replace(super().build(purpose, output, depends), is_own=True)

    def provide(self, purpose: Purpose) -> Built:
        prebuilt, reasons = self._prebuilt()
        if prebuilt and is_installed_code(prebuilt):
            origin = Origin(identities_of(self.sources, self.folders), "prebuilt")
            return replace(prebuilt, recipe=self, origin=origin)
        try:
            find_compiler()
        except BuildError as error:
            raise BuildError("\n".join([str(error), *reasons])) from None
        return self.build(purpose)

    def _prebuilt(self) -> tuple[Built | None, list[str]]:
        """With the reasons for those that were turned down."""
        if not PREBUILT.is_dir():
            return None, []
        try:
            bundle = Bundle.read(PREBUILT)
        except LoadError as error:
            return None, [str(error)]
        entry = next((entry for entry in bundle.entries if entry.name == self.name), None)
        return choosing.choose(bundle, entry) if entry else (None, [])


def is_installed_code(built: Built) -> bool:
    """Whether one of the package's libraries was built from this release's sources."""
    return bool(built.snapshot and built.snapshot.equals_folder(KERNELS))


def family_recipe(family: Family, options: Options) -> Recipe:
    return _ops_recipe(family.library_name, family.sources, options)


def combined_recipe(options: Options) -> Recipe:
    """Every family in one file, for a process that loads the ops without this package."""
    sources = dict.fromkeys(source for family in FAMILIES for source in family.sources)
    return _ops_recipe(COMBINED_NAME, sources, options)


def _ops_recipe(name: str, sources: Iterable[str], options: Options) -> Recipe:
    options = _announced(options)
    options["cflags"] = [*as_flags(options.get("cflags"), "cflags"), *EXACT_FLAGS]
    return _OwnRecipe.of([KERNELS / "ops" / source for source in sources], options, name)


def gpu_recipe(options: Options) -> Recipe:
    """Never prebuilt and never saved with a model, so that only asking for it loads it."""
    options = options.copy()
    options["cuda"] = True
    # The CPU kernels fuse no multiplication with an addition, and flush subnormal numbers.
    like_the_cpu = ["--fmad=false", "--ftz=true"]
    options["nvcc_flags"] = [*as_flags(options.get("nvcc_flags"), "nvcc_flags"), *like_the_cpu]
    sources = [source for family in FAMILIES for source in family.gpu_sources]
    return _ops_recipe(GPU_NAME, sources, options)


def device_recipe(options: Options) -> Recipe:
    """Apart from the others, so that a look at the devices does not wait for them to compile."""
    sources = [KERNELS / name for name in _DEVICE_SOURCES]
    return _OwnRecipe.of(sources, _announced(options), DEVICES_NAME)


def bridge_recipe(options: Options) -> Recipe:
    headers = find_tensorflow().include_dir
    # Its own speed hardly matters, and optimising what XLA's headers bring takes long.
    cflags = [
        "-O1",
        "-w",
        "-fvisibility=hidden",
        *(f"-isystem{headers}/{x}" for x in _XLA_INCLUDES),
    ]
    own = Options(cflags=cflags, ldflags=[f"-l:{CC_LIBRARY}"], fixes=False)
    return _OwnRecipe.of(
        [KERNELS / "hosts/tensorflow/xla" / "bridge.cc"], _announced(options) | own, BRIDGE_NAME
    )


RECIPES: dict[str, Callable[[Options], Recipe]] = {
    **{family.library_name: functools.partial(family_recipe, family) for family in FAMILIES},
    DEVICES_NAME: device_recipe,
    BRIDGE_NAME: bridge_recipe,
}


def _announced(options: Options) -> Options:
    options = options.copy()
    if options.get("progress") is None:
        options["progress"] = True  # Nobody asked for this build, so say why the call is slow.
    return options
