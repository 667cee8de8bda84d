"""The installed TensorFlow: where it is, its flags, and which build it is."""

from __future__ import annotations

import functools
import importlib.util
import json
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..base.errors import Error
from ..base.files import digest_bytes, digest_values
from ..cache.store import Cache
from . import ask_sysconfig
from .programs import ask

FRAMEWORK_LIBRARY = "libtensorflow_framework.so.2"
CC_LIBRARY = "libtensorflow_cc.so.2"
STAMP_PREFIX = "tfops_built_for_tensorflow_"

_IMPORT_TIMEOUT_SECONDS = 300


@dataclass(frozen=True)
class Installation:
    version: str
    git_version: str
    include_dir: str
    library_dir: str
    compile_flags: list[str]
    link_flags: list[str]
    binary_digest: str

    @property
    def abi_flags(self) -> list[str]:
        return [flag for flag in self.compile_flags if not flag.startswith("-I")]

    @property
    def fingerprint(self) -> str:
        """Names this exact build, for cache keys."""
        return digest_values(self.version, self.git_version, self.abi_flags, self.binary_digest)

    @property
    def stamp(self) -> str:
        """The symbol that marks a library as built for this TensorFlow.

        It leaves the binary out, so the wheels of one release (per Python, with and without
        CUDA) accept each other's libraries.
        """
        version = re.sub(r"[^A-Za-z0-9.]", "_", self.version)
        return f"{STAMP_PREFIX}{version}_{digest_values(self.git_version, self.abi_flags)[:8]}"


@functools.cache
def find_tensorflow() -> Installation:
    """Describes the TensorFlow that this process has imported or would import."""
    if sys.platform != "linux":
        raise Error(f"tf_custom_ops runs on Linux only, and this is {sys.platform}")
    spec = importlib.util.find_spec("tensorflow")
    if spec is None or spec.origin is None:
        raise Error(f"TensorFlow is not installed for {sys.executable}: pip install tensorflow")
    framework = Path(spec.origin).with_name(FRAMEWORK_LIBRARY)
    try:
        with open(framework, "rb") as file:
            # Wheels have no build ID. The first megabyte holds the addresses of thousands of
            # symbols, which serves as one and spares hashing 800 MB.
            binary_digest = digest_values(digest_bytes(file.read(1 << 20)), file.seek(0, 2))
    except OSError as error:
        raise Error(f"This TensorFlow has no usable {FRAMEWORK_LIBRARY}: {error}") from None

    cache = Cache.from_environment()
    key = digest_values("sysconfig", framework, framework.stat().st_mtime_ns, binary_digest)
    remembered = cache.read_record(key)
    answer = ask_sysconfig.ask() if "tensorflow" in sys.modules else remembered or _ask_child()
    if answer != remembered:
        cache.write_record(key, answer)
    return Installation(**answer, binary_digest=binary_digest)


def _ask_child() -> Any:
    try:
        command = [sys.executable, "-c", Path(ask_sysconfig.__file__).read_text()]
        search_path = {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        child = ask(command, _IMPORT_TIMEOUT_SECONDS, {**os.environ, **search_path})
    except TimeoutError:
        raise Error(f"`import tensorflow` took over {_IMPORT_TIMEOUT_SECONDS} s") from None
    if child.returncode != 0:
        raise Error(f"`import tensorflow` failed:\n{child.stderr[-2000:]}")
    return json.loads(child.stdout.splitlines()[-1])
