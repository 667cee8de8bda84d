"""One attempt at a library: compile, link, try, store."""

from __future__ import annotations

import logging
from concurrent import futures
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..base.errors import BuildError, LoadError
from ..base.files import digest_file
from ..cache.pins import Pin
from ..cache.store import LIBRARIES, Cache
from ..inspection.problems import Unusable
from ..inspection.trial import Registrations, Trial, gpu_only_symbol, remember
from ..migration import retries
from ..toolchain.package import GPU_LAUNCHES, MATMUL, RELOAD_HOOKS, runtime_sources
from . import marks
from .inputs import Inputs
from .link import link
from .objects import make_object
from .options import Options, Purpose, job_count
from .plan import Plan
from .progress import progress_bar
from .support import sources_behind, support_plan
from .tools import Tools

_REDRAW_SECONDS = 1

logger = logging.getLogger(__name__)


class _Step(NamedTuple):
    plan: Plan
    source: Path
    output: Path


class Retry(Exception):
    """The library does not link, and `plan` may do better."""

    def __init__(self, plan: Plan, failure: Unusable) -> None:
        self.plan, self.failure = plan, failure


def attempt(
    plan: Plan, cache: Cache, options: Options, purpose: Purpose
) -> tuple[Pin, list[Inputs]]:
    if purpose == "preload":
        return _build_plain(plan, cache)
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
        behind = [*runtime, MATMUL, GPU_LAUNCHES]
        support = _steps([(shared, source) for source in behind], folder, len(own))
        output = folder / "library.so"
        try:
            # The reloader is made of the runtime too, and other cores may be idle now.
            early = [step for step in support if purpose == "reload" and step.source in runtime]
            done = _compile_all(own + early, cache, tools, jobs, bar)
            needed = sources_behind({step.output: done[step.output] for step in own})
            linked = own + [step for step in support if step.source in needed]
            late = [step for step in linked if step.output not in done]
            done |= _compile_all(late, cache, tools, jobs, bar)
            objects = [step.output for step in linked]
            symbols = {
                *marks.instruction_marks(plan, cache, tools),
                *marks.instruction_marks(shared, cache, tools),
                *marks.naming_marks(plan, [done[step.output] for step in own[:-1]]),
            }
            parts = [done[path] for path in objects]
            parts.append(link(_defining(plan, symbols), objects, tools, output))

            found = _try_out(plan, own[:-1], output, trial, purpose)
            if found and (gpu_only := _gpu_only_marks(plan, found)):
                link(_defining(plan, {*symbols, *gpu_only}), objects, tools, output)
                found = _try_out(plan, own[:-1], output, trial, purpose)
        finally:
            tools.stop()
        if found:
            remember(cache, plan.tensorflow, digest_file(output), found)
        bar.update()
        return _store(plan, cache, output), parts


def _build_plain(plan: Plan, cache: Cache) -> tuple[Pin, list[Inputs]]:
    with cache.work_folder() as folder:
        tools, output = Tools(folder, lambda _: None), folder / "library.so"
        steps = _steps([(plan, source) for source in plan.sources], folder)
        try:
            parts = [make_object(plan, step.source, cache, tools, step.output) for step in steps]
            parts.append(link(plan, [step.output for step in steps], tools, output, is_op=False))
        finally:
            tools.stop()
        return _store(plan, cache, output), parts


def _store(plan: Plan, cache: Cache, output: Path) -> Pin:
    return cache.put(LIBRARIES, f"{plan.name}.so", output.read_bytes())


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


def _try_out(
    plan: Plan, steps: list[_Step], library: Path, trial: Trial, purpose: Purpose
) -> Registrations | None:
    """Raises Unusable for a library that does not link. None is for one that was not loaded."""
    objects = {step.source: step.output for step in steps}
    if purpose == "sanitize":
        if plan.fixes and (other := retries.linkable(plan, objects, library)):
            raise Retry(other, Unusable())
        return None
    try:
        return trial.run(library)
    except Unusable as failure:
        if not failure.dlerror:
            reason = _with_full_path(str(failure), plan)
            if purpose != "build":
                raise LoadError(f"The library {plan.name} {reason}") from None
            logger.warning("tfops: the library %s will not load: it %s", plan.name, reason)
            return None
        if plan.fixes and (other := retries.linkable(plan, objects, library, failure.symbols)):
            raise Retry(other, failure) from None
        raise


def _with_full_path(message: str, plan: Plan) -> str:
    """The library knows its sources only by their file names."""
    for source in plan.sources:
        if sum(other.name == source.name for other in plan.sources) == 1:
            message = message.replace(f"TFOPS_OP at {source.name}:", f"TFOPS_OP at {source}:")
    return message


def _gpu_only_marks(plan: Plan, found: Registrations) -> list[str]:
    """The marks let whoever loads the library say why those ops cannot run."""
    bare = [name for name, devices in found.devices().items() if not devices]
    names = retries.gpu_only_ops(plan, bare) if bare else []
    return [gpu_only_symbol(name) for name in names]


def _defining(plan: Plan, symbols: set[str]) -> Plan:
    definitions = [f"-Wl,--defsym={symbol}=1" for symbol in sorted(symbols)]
    return replace(plan, ldflags=[*plan.ldflags, *definitions])
