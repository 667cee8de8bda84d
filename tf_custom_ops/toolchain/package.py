"""The C++ that comes with this package."""

from __future__ import annotations

import functools
import re
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
# The folder is inside the package once that is installed, and beside it in a checkout.
KERNELS = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"

PREBUILT = _PACKAGE / "prebuilt.tfops"  # Only after installing with TFOPS_PREBUILD=1.

HEADERS = KERNELS / "include"
RELOAD_HOOKS = KERNELS / "hosts/tensorflow/reload/hooks.cc"
RELOADER_EXPORTS = KERNELS / "hosts/tensorflow/reload/exports.cc"
CORE = KERNELS / "core/core.cc"
MATMUL = KERNELS / "core/matmul/matmul.cc"
DERIVATIVES = KERNELS / "core/derivatives/derivatives.cc"
RESOURCES = KERNELS / "hosts/tensorflow/resources/resources.cc"
GPU_LAUNCHES = KERNELS / "hosts/tensorflow/gpu/launches.cc"
TINY_OP = KERNELS / "tools/doctor/tiny_op.cc"
TINY_KERNEL = KERNELS / "tools/doctor/tiny_kernel.cu"
PROBE = KERNELS / "tools/probe/probe.cc"
RELOADER_SONAME = "libtfops_reloader.so.1"  # As in reload/reloader.h.


def runtime_sources() -> list[Path]:
    """The host and the core, which every `TFOPS_OP` is linked with. The slower one comes first."""
    return [KERNELS / "hosts/tensorflow/with_tensorflow.cc", CORE]


@functools.cache
def abi_version() -> int:
    """The version of the interface between an op's object file and its host."""
    header = (HEADERS / "tfops/abi.h").read_text()
    return int(re.findall(r"#define TFOPS_ABI_VERSION (\d+)", header)[0])
