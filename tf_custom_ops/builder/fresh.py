"""Building a library that the cache does not have: compile, link, try, store."""

from __future__ import annotations

import logging
from concurrent import futures
from pathlib import Path
from typing import Any

from ..cache.pins import Pin
from ..cache.store import LIBRARIES, Cache
from ..errors import BuildError
from ..files import digest_file
from ..inspection.trial import Trial, TrialFailed, remember
from .compile import compile_source
from .inputs import Inputs, merge
from .link import link
from .options import Options, job_count
from .plan import Plan
from .progress import progress_bar
from .results import Result
from .tools import Tools

_REDRAW_SECONDS = 1

logger = logging.getLogger(__name__)


def build_fresh(plan: Plan, key: str, cache: Cache, options: Options) -> Pin:
    jobs = job_count(options.get("jobs"))
    with (
        cache.work_folder() as folder,
        Trial(plan.tensorflow, plan.library_dirs()) as trial,
        progress_bar(plan.name, len(plan.sources) + 1, options.get("progress")) as bar,
    ):
        tools = Tools(folder)
        # Numbers keep two sources of one name apart.
        objects = [folder / f"{n}-{source.stem[:60]}.o" for n, source in enumerate(plan.sources)]
        output = folder / "library.so"
        try:
            parts = _compile_all(plan, objects, cache, tools, jobs, bar)
            parts.append(link(plan, objects, tools, output))
        finally:
            tools.stop()
        _try_out(plan, output, trial, cache)
        library = cache.put(LIBRARIES, f"{plan.name}.so", output.read_bytes())
        bar.update()
    if inputs := merge(parts):
        Result(library, inputs).save(cache, key)
    return library


def _compile_all(
    plan: Plan, objects: list[Path], cache: Cache, tools: Tools, jobs: int, bar: Any
) -> list[Inputs]:
    with futures.ThreadPoolExecutor(jobs) as pool:
        tasks = [
            pool.submit(compile_source, plan, source, cache, tools, output)
            for source, output in zip(plan.sources, objects)
        ]
        try:
            pending = set(tasks)
            while pending:
                done, pending = futures.wait(pending, _REDRAW_SECONDS, futures.FIRST_COMPLETED)
                for task in done:
                    task.result()
                bar.update(len(done))
        except BaseException as error:
            # After a compile error, files under way finish and are cached for the next try.
            pool.shutdown(wait=False, cancel_futures=True)
            if not isinstance(error, BuildError):
                tools.stop()
            raise
    return [task.result() for task in tasks]


def _try_out(plan: Plan, library: Path, trial: Trial, cache: Cache) -> None:
    try:
        remember(cache, plan.tensorflow, digest_file(library), trial.run(library))
    except TrialFailed as failure:
        if failure.unlinkable:
            raise BuildError(f"The library {plan.name} {failure}") from None
        # Linked correctly, so the refusal is the loader's to raise.
        logger.warning("tfops: the library %s will not load: it %s", plan.name, failure)
