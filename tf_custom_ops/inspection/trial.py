"""Trying a library in a child process, where a crash or a name clash damages nothing."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from ..cache.store import Cache
from ..errors import LoadError
from ..files import digest_values
from ..toolchain.installation import CC_LIBRARY, FRAMEWORK_LIBRARY, Installation
from .symbols import explain_refusal

_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Registrations:
    ops: list[str]
    kernels: list[str]  # Serialized KernelDefs, in hexadecimal.


class TrialFailed(Exception):
    """Its message completes the sentence "The library ..."."""

    def __init__(self, message: str, unlinkable: bool = False) -> None:
        super().__init__(message)
        self.unlinkable = unlinkable


class Trial:
    """One child process for one library. Start it early: TensorFlow takes a second to load."""

    def __init__(self, tensorflow: Installation, library_dirs: Sequence[str] = ()) -> None:
        self._tensorflow = tensorflow
        search_path = [*library_dirs, os.environ.get("LD_LIBRARY_PATH"), tensorflow.library_dir]
        self._environment = {
            **os.environ,
            "LD_LIBRARY_PATH": os.pathsep.join(filter(None, search_path)),
            "TF_CPP_MIN_LOG_LEVEL": "2",
            "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0",
        }
        libraries = [Path(tensorflow.library_dir, name) for name in (FRAMEWORK_LIBRARY, CC_LIBRARY)]
        self._child = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("trial_child.py"), *libraries],
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def __enter__(self) -> Trial:
        return self

    def __exit__(self, *_: object) -> None:
        with self._child:
            self._child.kill()

    def run(self, path: Path) -> Registrations:
        request = f"{os.fsencode(path).hex()}\n".encode()
        try:
            output, log = self._child.communicate(request, timeout=_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise TrialFailed(f"did not finish loading in {_TIMEOUT_SECONDS} s") from None
        if not output:
            status = self._child.returncode
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise TrialFailed(
                f"ends the process that loads it ({how}); look at its static initializers.\n"
                f"{log.decode(errors='replace')[-2000:]}".strip()
            )

        report = json.loads(output)
        if "dlerror" in report:
            reason = explain_refusal(path, report["dlerror"], self._tensorflow, self._environment)
            raise TrialFailed(reason, unlinkable=True)
        if "built_in" in report:
            raise TrialFailed(
                f"defines the op {report['built_in']}, which TensorFlow has already registered. "
                f'Rename it, or give it a namespace: "MyProject>{report["built_in"]}".'
            )
        if "repeated" in report:
            raise TrialFailed(f"registers the op {report['repeated']} twice")
        if "malformed" in report:
            raise TrialFailed(f"has a malformed REGISTER_OP: {report['malformed']}")
        return Registrations(**report)


def remember(cache: Cache, tensorflow: Installation, digest: str, found: Registrations) -> None:
    cache.write_record(_record_key(tensorflow, digest), asdict(found))


def inspect_library(path: Path, digest: str, tensorflow: Installation) -> Registrations:
    """What the library with this content registers. Raises LoadError if it is unsound."""
    cache = Cache.from_environment()
    if record := cache.read_record(_record_key(tensorflow, digest)):
        return Registrations(**record)

    from .elf import check_file  # Slow to import, and a library seen before has no use for it.

    check_file(path, tensorflow)
    try:
        with Trial(tensorflow) as trial:
            found = trial.run(path)
    except TrialFailed as failure:
        raise LoadError(f"{path} {failure}") from None
    remember(cache, tensorflow, digest, found)
    return found


def _record_key(tensorflow: Installation, digest: str) -> str:
    return digest_values("trial", tensorflow.fingerprint, digest)
