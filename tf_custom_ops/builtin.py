"""The libraries of the ops that come with the package."""

from __future__ import annotations

from .builder.options import Options, as_flags
from .recipes import BUILTIN_NAME, Recipe
from .toolchain.package import KERNELS

_SOURCES = (  # The slowest to compile come first.
    "roi_pool/roi_pool_op.cc",
    "roi_pool/arithmetic.cc",
    "sampling/sampling.cc",
    "roi_align/roi_align_ops.cc",
    "roi_align/position_sensitive_ops.cc",
    "deform_conv/deform_conv_ops.cc",
)
# The kernels promise NaN checks and the same bits on any processor, whatever CXXFLAGS says.
EXACT_FLAGS = ("-fno-fast-math", "-ffp-contract=off")
_DEVICE_SOURCES = ("devices/probe_op.cc", "devices/sharing_ops.cc")


def builtin_recipe(options: Options) -> Recipe:
    options = _announced(options)
    options["cflags"] = [*as_flags(options.get("cflags"), "cflags"), *EXACT_FLAGS]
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
