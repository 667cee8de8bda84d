"""Running compilers and linkers: never through a shell, and never outliving an interrupt."""

from __future__ import annotations

import contextlib
import os
import subprocess
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

from ..base.errors import BuildError
from ..base.files import StrPath


class Tools:
    def __init__(self, work_folder: Path, say: Callable[[str], None]) -> None:
        self.work_folder = work_folder
        self.say = say  # Tells whoever is watching why a step is slow.
        self._environment = {
            "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # Spares the compiler most page faults.
            **os.environ,
            "LC_ALL": "C",  # Diagnostics are parsed, so they must be in English.
        }
        self._lock = threading.Lock()
        self._started: list[subprocess.Popen[bytes]] = []
        self._stopped = False

    def run(
        self, command: Sequence[StrPath], temporary_folder: Path | None = None
    ) -> tuple[int, bytes, str]:
        """Returns the exit status, the standard output and the diagnostics."""
        temporary = str(temporary_folder or self.work_folder)  # Swept up even after a kill.
        with self._lock:
            if self._stopped:
                raise BuildError("The build was interrupted")
            process = subprocess.Popen(
                command,
                env={**self._environment, "TMPDIR": temporary},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
            self._started.append(process)
        output, log = process.communicate()
        return process.returncode, output, log.decode(errors="replace")

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
        for process in self._started:
            with contextlib.suppress(psutil.Error):
                if process.poll() is None:
                    driver = psutil.Process(process.pid)
                    for member in [driver, *driver.children(recursive=True)]:
                        with contextlib.suppress(psutil.Error):
                            member.kill()
