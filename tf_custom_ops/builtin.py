"""The libraries of the ops that come with the package."""

from __future__ import annotations

from .builder.options import Options, as_flags
from .recipes import BUILTIN_NAME, Recipe
from .toolchain.package import KERNELS

_SOURCES = ("roi_pool/roi_pool_op.cc", "roi_pool/arithmetic.cc")
_DEVICE_SOURCES = ("devices/probe_op.cc", "devices/sharing_ops.cc")


def builtin_recipe(options: Options) -> Recipe:
    options = _announced(options)
    # The kernels promise exact results and NaN checks, whatever CXXFLAGS says.
    options["cflags"] = [*as_flags(options.get("cflags"), "cflags"), "-fno-fast-math"]
    return Recipe.of([KERNELS / name for name in _SOURCES], options, BUILTIN_NAME)


def device_recipe(options: Options) -> Recipe:
    """Apart from the others, so that a look at the devices does not wait for them to compile."""
    return Recipe.of(
        [KERNELS / name for name in _DEVICE_SOURCES], _announced(options), "device_ops"
    )


def _announced(options: Options) -> Options:
    options = options.copy()
    if options.get("progress") is None:
        options["progress"] = True  # Nobody asked for this build, so say why the call is slow.
    return options
