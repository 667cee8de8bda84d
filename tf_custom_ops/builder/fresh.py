"""Building a library that the cache does not have: compile, link, try, store."""

from __future__ import annotations

import logging
from concurrent import futures
from pathlib import Path
from typing import Any, NamedTuple

from ..cache.pins import Pin
from ..cache.store import LIBRARIES, Cache
from ..errors import BuildError, LoadError
from ..files import digest_file
from ..inspection.trial import Trial, TrialFailed, remember
from ..toolchain.package import MATMUL, RELOAD_HOOKS, runtime_sources
from .inputs import Inputs, merge
from .link import link
from .objects import make_object
from .options import Options, Purpose, job_count
from .plan import Plan
from .progress import progress_bar
from .results import Result
from .support import sources_behind, support_plan
from .tools import Tools

_REDRAW_SECONDS = 1

logger = logging.getLogger(__name__)


class _Step(NamedTuple):
    plan: Plan
    source: Path
    output: Path


def build_fresh(plan: Plan, key: str, cache: Cache, options: Options, purpose: Purpose) -> Pin:
    if purpose == "preload":
        return _build_plain(plan, key, cache)
    jobs = job_count(options.get("jobs"))
    with (
        cache.work_folder() as folder,
        Trial(plan.tensorflow, plan.library_dirs()) as trial,
        progress_bar(f"building {plan.name}", 1, options.get("progress")) as bar,
    ):
        tools = Tools(folder, lambda text: bar.set_postfix_str(text, refresh=False))
        shared = support_plan(plan)
        own = _steps([(plan, source) for source in plan.sources] + [(shared, RELOAD_HOOKS)], folder)
        runtime = runtime_sources()
        support = _steps([(shared, source) for source in [*runtime, MATMUL]], folder, len(own))
        output = folder / "library.so"
        try:
            # The reloader is made of the runtime too, and other cores may be idle now.
            early = [step for step in support if purpose == "reload" and step.source in runtime]
            done = _compile_all(own + early, cache, tools, jobs, bar)
            needed = sources_behind(done[step.output] for step in own)
            linked = own + [step for step in support if step.source in needed]
            late = [step for step in linked if step.output not in done]
            done |= _compile_all(late, cache, tools, jobs, bar)
            objects = [step.output for step in linked]
            parts = [*(done[path] for path in objects), link(plan, objects, tools, output)]
        finally:
            tools.stop()
        if purpose != "sanitize":
            _try_out(plan, output, trial, cache, purpose)
        bar.update()
        return _store(plan, key, cache, output, parts)


def _build_plain(plan: Plan, key: str, cache: Cache) -> Pin:
    with cache.work_folder() as folder:
        tools, output = Tools(folder, lambda _: None), folder / "library.so"
        steps = _steps([(plan, source) for source in plan.sources], folder)
        try:
            parts = [make_object(plan, step.source, cache, tools, step.output) for step in steps]
            parts.append(link(plan, [step.output for step in steps], tools, output, is_op=False))
        finally:
            tools.stop()
        return _store(plan, key, cache, output, parts)


def _store(plan: Plan, key: str, cache: Cache, output: Path, parts: list[Inputs]) -> Pin:
    library = cache.put(LIBRARIES, f"{plan.name}.so", output.read_bytes())
    if inputs := merge(parts):
        Result(library, inputs).save(cache, key)
    return library


def _steps(sources: list[tuple[Plan, Path]], folder: Path, first_number: int = 0) -> list[_Step]:
    # Numbers keep two sources of one name apart.
    return [
        _Step(plan, source, folder / f"{number}-{source.stem[:60]}.o")
        for number, (plan, source) in enumerate(sources, first_number)
    ]


def _compile_all(
    steps: list[_Step], cache: Cache, tools: Tools, jobs: int, bar: Any
) -> dict[Path, Inputs]:
    """What each object file was made from."""
    bar.total += len(steps)
    with futures.ThreadPoolExecutor(jobs) as pool:
        tasks = [
            pool.submit(make_object, plan, source, cache, tools, output)
            for plan, source, output in steps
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
    return {step.output: task.result() for step, task in zip(steps, tasks)}


def _try_out(plan: Plan, library: Path, trial: Trial, cache: Cache, purpose: Purpose) -> None:
    try:
        remember(cache, plan.tensorflow, digest_file(library), trial.run(library))
    except TrialFailed as failure:
        if failure.unlinkable:
            raise BuildError(f"The library {plan.name} {failure}") from None
        if purpose != "build":
            raise LoadError(f"The library {plan.name} {failure}") from None
        logger.warning("tfops: the library %s will not load: it %s", plan.name, failure)
