"""The temporary folder of one build, and the compilers and linkers that run in it."""

from __future__ import annotations

import contextlib
import os
import subprocess
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any, TypeVar

import psutil

from ..base.errors import BuildError
from ..base.files import StrPath
from ..base.progress import progress_bar
from ..cache.store import Cache
from ..toolchain import machine
from .recipe import Recipe

_REDRAW_SECONDS = 1

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Workspace:
    """Programs never run through a shell here, and never outlive an interrupt."""

    def __init__(
        self, cache: Cache, folder: Path, bar: Any, jobs: int, sources: Iterable[Path]
    ) -> None:
        self.cache, self.folder, self.bar, self._jobs = cache, folder, bar, jobs
        self._environment = {
            "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # The compiler has fewer page faults.
            **os.environ,
            "LC_ALL": "C",  # Diagnostics are parsed, so they must be in English.
        }
        self._lock = threading.Lock()
        self._started: list[subprocess.Popen[bytes]] = []
        self._is_stopped = False
        self._uncompiled = set(sources)

    def count_compiled(self, source: Path) -> None:
        """Advances the bar for one of the workspace's own sources, however often it compiles."""
        with self._lock:
            if source in self._uncompiled:
                self._uncompiled.remove(source)
                self.bar.update()

    def explain_wait(self, reason: str) -> None:
        self.bar.set_postfix_str(reason, refresh=False)

    def unset(self, variable: str) -> None:
        self._environment.pop(variable, None)

    def run(
        self, command: Sequence[StrPath], temporary_folder: Path | None = None
    ) -> tuple[int, bytes, str]:
        """Returns the exit status, the standard output and the diagnostics."""
        with self._lock:
            if self._is_stopped:
                raise BuildError("The build was interrupted")
            process = subprocess.Popen(
                command,
                # The cache removes temporary files in this folder even after a kill.
                env={**self._environment, "TMPDIR": str(temporary_folder or self.folder)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
            self._started.append(process)
        output, log = process.communicate()
        return process.returncode, output, log.decode(errors="replace")

    def in_parallel(
        self, step: Callable[[_Item], _Result], items: Sequence[_Item]
    ) -> list[_Result]:
        """Runs `step` on each item, and keeps the progress bar's clock running."""
        with futures.ThreadPoolExecutor(self._jobs) as pool:
            tasks = [pool.submit(step, item) for item in items]
            try:
                pending = set(tasks)
                while pending:
                    done, pending = futures.wait(pending, _REDRAW_SECONDS, futures.FIRST_COMPLETED)
                    for task in done:
                        task.result()
                    self.bar.update(0)
            except BaseException as error:
                # After a compile error, the files under way finish and are cached for next time.
                pool.shutdown(wait=False, cancel_futures=True)
                if not isinstance(error, BuildError):
                    self.stop()
                raise
        return [task.result() for task in tasks]

    def stop(self) -> None:
        with self._lock:
            self._is_stopped = True
        for process in self._started:
            with contextlib.suppress(psutil.Error):
                if process.poll() is None:
                    driver = psutil.Process(process.pid)
                    for member in [driver, *driver.children(recursive=True)]:
                        with contextlib.suppress(psutil.Error):
                            member.kill()


@contextlib.contextmanager
def open_workspace(
    recipe: Recipe, activity: str, sources: Collection[Path] = ()
) -> Iterator[Workspace]:
    """The progress bar has a step for each of the `sources`, and a last one for all the rest."""
    cache, jobs = Cache.from_environment(), machine.job_count(recipe.jobs)
    with (
        cache.work_folder() as folder,
        progress_bar(activity, len(sources) + 1, recipe.progress) as bar,
    ):
        workspace = Workspace(cache, folder, bar, jobs, sources)
        try:
            yield workspace
        finally:
            workspace.stop()
        bar.update(bar.total - bar.n)
