"""Trying a library in a child process, where a crash or a name clash damages nothing."""

from __future__ import annotations

import os
import signal
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..cache.store import Cache
from ..errors import LoadError
from ..files import digest_values
from ..toolchain.installation import Installation
from .symbols import explain_refusal, with_search_hint
from .trial_server import Server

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
    """Each library gets a fork of one waiting process. Start it early: that takes a second."""

    def __init__(self, tensorflow: Installation, library_dirs: Sequence[str] = ()) -> None:
        self._tensorflow = tensorflow
        search_path = [*library_dirs, os.environ.get("LD_LIBRARY_PATH"), tensorflow.library_dir]
        self._environment = {
            **os.environ,
            "LD_LIBRARY_PATH": os.pathsep.join(filter(None, search_path)),
            "TF_CPP_MIN_LOG_LEVEL": "2",
            "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0",
        }
        self._server = Server.take(tensorflow, self._environment)

    def __enter__(self) -> Trial:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.give_back()

    def _ask(self, **request: str) -> Any:
        try:
            report, status, log = self._server.ask(request, self._environment, _TIMEOUT_SECONDS)
        except TimeoutError:
            raise TrialFailed(f"did not finish loading in {_TIMEOUT_SECONDS} s") from None
        if report is None:
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise TrialFailed(
                f"ends the process that loads it ({how}); look at its static initializers.\n"
                f"{log[-2000:]}".strip()
            )
        return report

    def built_in_ops(self) -> list[str]:
        return list(self._ask()["ops"])

    def rehearse_reload(self, path: Path, copy: Path, reloader: Path, found: Registrations) -> None:
        """Loads a library beside its own copy, which clashes as an earlier version would."""
        report = self._ask(path=str(path), copy=str(copy), reloader=str(reloader))
        if "dlerror" in report:
            raise TrialFailed(f"cannot be opened: {with_search_hint(report['dlerror'])}")
        if report["ops"] < len(found.ops) or report["kernels"] < len(found.kernels):
            raise TrialFailed(
                "registers ops or kernels by other means than REGISTER_OP, "
                "REGISTER_KERNEL_BUILDER and TFOPS_OP in its own sources"
            )

    def run(self, path: Path) -> Registrations:
        report = self._ask(path=str(path))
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
            message = report["malformed"]
            prefix = "" if message.startswith("TFOPS_OP") else "REGISTER_OP: "
            raise TrialFailed(f"has a malformed {prefix}{message}")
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
