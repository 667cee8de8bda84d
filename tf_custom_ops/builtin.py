"""Building the kernels that come with the package."""

from __future__ import annotations

from pathlib import Path

from .builder.options import Options, as_flags
from .builder.pipeline import build_files
from .files import StrPath

_PACKAGE = Path(__file__).parent
# Inside the package once installed, and beside it in a checkout.
KERNELS = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"

_SOURCES = ("roi_pool/roi_pool_op.cc", "roi_pool/arithmetic.cc", "common/isa.cc")


def build_builtin(options: Options, output: StrPath | None = None) -> Path:
    options = options.copy()
    # The kernels promise exact results and NaN checks, whatever CXXFLAGS says.
    options["cflags"] = [*as_flags(options.get("cflags"), "cflags"), "-fno-fast-math"]
    if options.get("progress") is None:
        options["progress"] = True  # Nobody asked for this build, so say why the call is slow.
    return build_files([KERNELS / name for name in _SOURCES], options, output, "builtin_ops")
