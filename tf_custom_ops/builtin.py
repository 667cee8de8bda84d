"""The libraries that come with the package, and where one may be had without compiling."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from . import snapshots
from .builder.options import Options, Purpose, as_flags
from .bundles import choosing
from .bundles.manifest import Bundle
from .errors import BuildError, LoadError
from .recipes import BUILTIN_NAME, Recipe
from .toolchain.compiler import find_compiler
from .toolchain.installation import CC_LIBRARY, find_tensorflow
from .toolchain.package import KERNELS, PREBUILT

DEVICES_NAME, BRIDGE_NAME, GPU_NAME = "device_ops", "xla_bridge", "builtin_gpu_kernels"

_SOURCES = (  # The slowest to compile come first.
    "roi_pool/roi_pool_op.cc",
    "roi_pool/arithmetic.cc",
    "sampling/sampling.cc",
    "roi_align/roi_align_ops.cc",
    "roi_align/position_sensitive_ops.cc",
    "deform_conv/deform_conv_ops.cc",
    "common/require_op.cc",
)
# The kernels promise NaN checks and the same bits on any processor, whatever CXXFLAGS says.
EXACT_FLAGS = ("-fno-fast-math", "-ffp-contract=off")
_GPU_SOURCES = ("roi_gpu/ops.cc", "roi_gpu/roi_align.cu", "roi_gpu/roi_pool.cu")
_DEVICE_SOURCES = ("devices/probe_op.cc", "devices/sharing_ops.cc")
_XLA_INCLUDES = ("external/highwayhash", "external/farmhash_archive/src")

_offered: dict[str | None, Path] = {}


def offer(name: str, library: Path) -> None:
    """Of a saved model's copy of one of these libraries, which fits this TensorFlow."""
    _offered.setdefault(name, library)


class _OwnRecipe(Recipe):
    def provide(self, purpose: Purpose) -> Path:
        prebuilt, reasons = self._prebuilt()
        offered = _offered.get(self.name)
        for path in filter(None, (prebuilt, offered)):
            if (snapshot := snapshots.recorded(path)) and snapshot.equals_folder(KERNELS):
                return path
        try:
            find_compiler()
        except BuildError as error:
            if offered:  # It is another release's, which is all that its model needs.
                return offered
            raise BuildError("\n".join([str(error), *reasons])) from None
        return self.build(purpose)

    def _prebuilt(self) -> tuple[Path | None, list[str]]:
        """With the reasons for those that were turned down."""
        if not PREBUILT.is_dir():
            return None, []
        try:
            bundle = Bundle.read(choosing.installed_folder(PREBUILT))
        except LoadError as error:
            return None, [str(error)]
        entry = next((entry for entry in bundle.entries if entry.name == self.name), None)
        return choosing.choose(bundle, entry) if entry else (None, [])


def builtin_recipe(options: Options) -> Recipe:
    options = _announced(options)
    options["cflags"] = [*as_flags(options.get("cflags"), "cflags"), *EXACT_FLAGS]
    return _OwnRecipe.of([KERNELS / name for name in _SOURCES], options, BUILTIN_NAME)


def gpu_recipe(options: Options) -> Recipe:
    """Never prebuilt and never saved with a model, so that only asking for it loads it."""
    options = _announced(options)
    options["cuda"] = True
    options["cflags"] = [*as_flags(options.get("cflags"), "cflags"), *EXACT_FLAGS]
    options["nvcc_flags"] = [*as_flags(options.get("nvcc_flags"), "nvcc_flags"), "--fmad=false"]
    return Recipe.of([KERNELS / name for name in _GPU_SOURCES], options, GPU_NAME)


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
    return _OwnRecipe.of([KERNELS / "xla" / "bridge.cc"], _announced(options) | own, BRIDGE_NAME)


RECIPES: dict[str, Callable[[Options], Recipe]] = {
    BUILTIN_NAME: builtin_recipe,
    DEVICES_NAME: device_recipe,
    BRIDGE_NAME: bridge_recipe,
}


def _announced(options: Options) -> Options:
    options = options.copy()
    if options.get("progress") is None:
        options["progress"] = True  # Nobody asked for this build, so say why the call is slow.
    return options
