"""Building the libraries that come with the package."""

from __future__ import annotations

from pathlib import Path

from .builder.options import Options, as_flags
from .builder.pipeline import build_files
from .files import StrPath
from .toolchain.package import KERNELS, RELOADER_EXPORTS, RELOADER_SONAME

_SOURCES = ("roi_pool/roi_pool_op.cc", "roi_pool/arithmetic.cc")


def build_builtin(options: Options, output: StrPath | None = None) -> Path:
    options = options.copy()
    # The kernels promise exact results and NaN checks, whatever CXXFLAGS says.
    options["cflags"] = [*as_flags(options.get("cflags"), "cflags"), "-fno-fast-math"]
    if options.get("progress") is None:
        options["progress"] = True  # Nobody asked for this build, so say why the call is slow.
    return build_files([KERNELS / name for name in _SOURCES], options, output, "builtin_ops")


def build_reloader(options: Options) -> Path:
    own = Options(
        ldflags=[f"-Wl,-soname,{RELOADER_SONAME}"],
        jobs=options.get("jobs"),
        progress=options.get("progress"),
    )
    return build_files(RELOADER_EXPORTS, own, name="reloader")
