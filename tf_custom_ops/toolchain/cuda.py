"""Finding the CUDA toolkit, and the CUDA that TensorFlow was built with."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..base.errors import BuildError
from ..base.files import digest_values
from .compiler import DEFAULT_COMPILERS
from .installation import Installation
from .programs import ask

NOT_FOUND = "nvcc is not in CUDA_HOME, on PATH or in NVIDIA's pip packages"
RUNTIME = "libcudart_static.a"
STAMP_PREFIX = "tfops_built_with_cuda_"

_PIP_PLACES = ("nvidia/cu[0-9]*/bin/nvcc", "nvidia/cuda_nvcc/bin/nvcc")


class Version(NamedTuple):
    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"

    @classmethod
    def after(cls, prefix: str, text: str) -> Version | None:
        found = re.search(rf"{prefix}(\d+)\.(\d+)", text)
        return cls(int(found[1]), int(found[2])) if found else None


@dataclass(frozen=True)
class Toolkit:
    nvcc: str
    version: Version
    architectures: list[int]  # The GPUs that nvcc can compile for, such as 86.
    include_dirs: list[str]
    library_dirs: list[str]
    fingerprint: str

    @property
    def compile_flags(self) -> list[str]:
        """The flags for the C++ files of a library that has CUDA files."""
        return ["-DGOOGLE_CUDA=1", *(f"-isystem{folder}" for folder in self.include_dirs)]

    @property
    def link_flags(self) -> list[str]:
        """These flags must precede TensorFlow, which exports stubs under the runtime's names."""
        search = [f"-L{folder}" for folder in self.library_dirs]
        stamp = f"-Wl,--defsym={STAMP_PREFIX}{self.version}=1"
        return [*search, f"-l:{RUNTIME}", "-ldl", "-lrt", "-lpthread", stamp]


def find_toolkit() -> Toolkit | None:
    """Raises BuildError if the first nvcc that it finds does not work."""
    nvcc = next(filter(None, map(shutil.which, _places())), None)
    if nvcc is None:
        return None
    nvcc = os.path.abspath(nvcc)
    banner = _ask(nvcc, "--version")
    version = Version.after("release ", banner)
    if version is None or version < (11, 2):
        raise BuildError(
            f"{nvcc} is {version or 'no nvcc'}, and CUDA 11.2 or later is needed. "
            "Set CUDA_HOME to another toolkit."
        )
    codes = re.findall(r"^sm_(\d+)$", _ask(nvcc, "--list-gpu-code"), re.MULTILINE)
    # nvcc may be a link or a script, so ask it where the toolkit is. Its dry run needs a compiler.
    host = next(filter(shutil.which, DEFAULT_COMPILERS), "gcc")
    settings = _ask(nvcc, "--dryrun", "-ccbin", host, "-x", "cu", "-E", os.devnull, check=False)
    tops = re.findall(r"^#\$ TOP=(.+)", settings, re.MULTILINE) or [f"{Path(nvcc).parent}/.."]
    named = re.findall(r'"(?:-I|-L|-isystem" ")([^"]+)"', settings)
    folders = [*named, *(f"{top}/{name}" for top in tops for name in ("include", "lib64", "lib"))]
    # Naming the compiler's own folder again would break its #include_next.
    folders = [f for f in dict.fromkeys(map(os.path.realpath, folders)) if f != "/usr/include"]
    return Toolkit(
        nvcc,
        version,
        sorted(map(int, codes)),
        [f for f in folders if any(Path(f, x).exists() for x in ("cuda_runtime.h", "thrust"))],
        [folder for folder in folders if Path(folder, RUNTIME).is_file()],
        digest_values(nvcc, banner, tops),
    )


def _places() -> Iterator[str]:
    if home := os.environ.get("CUDA_HOME"):
        yield os.path.join(home, "bin", "nvcc")
    yield "nvcc"
    for folder in filter(os.path.isdir, sys.path):
        for pattern in _PIP_PLACES:
            yield from sorted(map(str, Path(folder).glob(pattern)), reverse=True)


def _ask(nvcc: str, *arguments: str, check: bool = True) -> str:
    try:
        answer = ask([nvcc, *arguments])
    except OSError as error:
        raise BuildError(f"Cannot run {nvcc}: {error}") from None
    if check and answer.returncode != 0:
        raise BuildError(f"{nvcc} {arguments[0]} failed. Check CUDA_HOME.\n{answer.stderr}".strip())
    return answer.stdout + answer.stderr


def tensorflows_version(tensorflow: Installation) -> Version | None:
    """Reads a header, since `tf.sysconfig.get_build_info()` can omit the version and is slow."""
    config = Path(tensorflow.include_dir, "third_party/gpus/cuda/cuda_config.h")
    text = config.read_text(errors="replace") if config.is_file() else ""
    return Version.after('#define TF_CUDA_VERSION "', text)


def helper_mismatch(tensorflow: Installation, toolkit: Toolkit) -> tuple[str, str] | None:
    """Returns why this nvcc must not compile TensorFlow's CUDA helpers, and what to do about it."""
    wanted = tensorflows_version(tensorflow)
    if wanted is None:
        return (
            "this TensorFlow was built without CUDA",
            "Install tensorflow[and-cuda] in its place.",
        )
    if wanted.major == toolkit.version.major:
        return None
    return (
        f"TensorFlow {tensorflow.version} was built with CUDA {wanted}, and {toolkit.nvcc} is "
        f"{toolkit.version}. The two lay out cudaDeviceProp differently, so launch sizes would "
        "come from the wrong fields",
        f"Set CUDA_HOME to a CUDA {wanted.major} toolkit.",
    )
