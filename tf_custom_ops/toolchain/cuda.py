"""What there is of CUDA: the toolkit, the driver, and the version in TensorFlow's build."""

from __future__ import annotations

import ctypes
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from .installation import Installation

_VERSION_TIMEOUT_SECONDS = 60


class Toolkit(NamedTuple):
    nvcc: str
    version: str


def find_toolkit() -> Toolkit | None:
    home = os.environ.get("CUDA_HOME")
    nvcc = (home and shutil.which("nvcc", path=f"{home}/bin")) or shutil.which("nvcc")
    if not nvcc:
        return None
    try:
        answer = subprocess.run(
            [nvcc, "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_VERSION_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    release = re.search(r"release (\d+\.\d+)", answer.stdout)
    return Toolkit(nvcc, release[1]) if release else None


def tensorflows_version(tensorflow: Installation) -> str | None:
    """`tf.sysconfig.get_build_info()` is not to be trusted on this, and needs an import."""
    config = Path(tensorflow.include_dir, "third_party/gpus/cuda/cuda_config.h")
    text = config.read_text(errors="replace") if config.is_file() else ""
    version = re.search(r'#define TF_CUDA_VERSION "(\d+\.\d+)', text)
    return version[1] if version else None


def has_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True
