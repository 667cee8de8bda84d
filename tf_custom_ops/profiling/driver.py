"""`tfops.profile`, from its arguments to a `Profile`."""

from __future__ import annotations

import functools
import numbers
import os
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import tensorflow as tf

from ..base.errors import Error
from ..builder.progress import progress_bar
from ..checks import crashes
from ..checks.options import number_option
from ..checks.subject import make_subject
from ..scheduling.handler_pool import threads_in_environment
from ..toolchain import machine
from ..workers import worker
from ..workers.packing import pack
from ..workers.probe import build_probe
from ..workers.recorder import Form
from ..workers.runner import Death, Runner
from ..workers.server import Setup, borrow_server
from . import measuring
from .measuring import Job, Run
from .results import Block, Kernel, Profile, Recommendation, ShardCall

_DEFAULT_TIMEOUT = 60.0
_MOST_THREADS = 1024
_MOST_SIZES = 32
_PASSES = 2  # Over the sizes, so that a slow spell of the machine does not fall on one alone.
_ENVIRONMENT = {"CUDA_VISIBLE_DEVICES": "-1", "TF_CPP_MIN_LOG_LEVEL": "3"}


@dataclass
class _Findings:
    seconds: dict[int, list[float]] = field(default_factory=lambda: defaultdict(list))
    recommendations: dict[int, Recommendation] = field(default_factory=dict)  # By site.
    notes: list[str] = field(default_factory=list)
    run: Run | None = None

    def take(self, threads: int, kind: str, value: Any) -> None:
        if kind == "seconds":
            self.seconds[threads] += value
        elif kind == "recommendation":
            self.recommendations.update([value])
        elif kind == "note":
            self.notes.append(value)
        else:
            self.run = value


def profile(
    op: Any, inputs: Sequence[Any], attrs: Mapping[str, Any], options: dict[str, Any]
) -> Profile:
    worker.refuse_nesting("tfops.profile")
    subject = make_subject(op, inputs, attrs, [k for k, v in options.items() if v is not None])
    sizes = _pool_sizes(options["threads"])
    seconds = float(number_option(options, "timeout", 0.1, _DEFAULT_TIMEOUT))
    jobs = [Job(size, bool(options["gradient"]), seconds) for size in sizes] * _PASSES
    recommend = options["recommend"] is None or bool(options["recommend"])
    jobs[-1] = replace(jobs[-1], is_last=True, recommend=recommend)

    setup, found = Setup(measuring.__name__, [str(build_probe())], _ENVIRONMENT), _Findings()
    with (
        progress_bar(f"profiling {subject.name}", len(jobs), None) as bar,
        borrow_server(setup) as server,
    ):
        parcel, runner = pack(subject), Runner(server, setup, machine.usable_memory())
        for job in jobs:
            task = functools.partial(measuring.measure, parcel, job)
            failure = runner.run(task, functools.partial(found.take, job.threads))
            if failure:
                break
            bar.update()
    if failure and found.run is None:
        raise Error(
            _describe(subject.name, failure, f"on a pool of {job.threads}", seconds, runner)
        )
    if failure:
        found.notes.append(
            _describe(subject.name, failure, "while other costs were tried", seconds, runner)
        )
    if sizes[-1] > (cores := machine.usable_cores()):
        found.notes.append(f"This process has {cores} cores, so more threads cannot gain.")
    return _assemble(subject.name, sizes[-1], found)


def _pool_sizes(given: Any) -> list[int]:
    """Ascending, from 1."""
    if given is None:
        given = (
            tf.config.threading.get_intra_op_parallelism_threads()
            or threads_in_environment("TF_NUM_INTRAOP_THREADS")
            or len(os.sched_getaffinity(0))
        )
    is_list = isinstance(given, Iterable) and not isinstance(given, str)
    sizes = [size for size, _ in zip(given, range(_MOST_SIZES + 1))] if is_list else [given]
    if not 1 <= len(sizes) <= _MOST_SIZES or not all(
        isinstance(size, numbers.Integral) and 1 <= int(size) <= _MOST_THREADS for size in sizes
    ):
        raise Error(
            f"threads must be a number from 1 to {_MOST_THREADS}, or a list of 1 to {_MOST_SIZES} "
            f"of them, not {given!r}"
        )
    powers = [] if is_list else [2**power for power in range(int(given).bit_length())]
    return sorted({1, *powers, *map(int, sizes)})


def _describe(name: str, death: Death, when: str, timeout: float, runner: Runner) -> str:
    when += "" if death.memo is None else f", at a cost of {death.memo:,}"
    seen = crashes.describe(replace(death, seconds=timeout), name, when, runner.memory_limit)
    advice = "If it is only slow, raise timeout." if death.kind == "time" else "Try tfops.check."
    return f"{seen} {advice}"


def _assemble(name: str, threads: int, found: _Findings) -> Profile:
    run = found.run
    assert run is not None
    if not run.kernel_seconds:
        raise Error(
            f"{name} ran no op on the CPU, so there is nothing to profile. A tf.function works out "
            "ops with constant inputs beforehand: pass those as arguments."
        )
    kernels, calls, blocks = (sorted(records, key=lambda r: r["began"]) for records in run.records)
    kernels = [kernel for kernel in kernels if kernel["op"] in run.op_names]
    order = dict.fromkeys(int(record["thread"]) for record in [*kernels, *calls, *blocks])
    thread_numbers = {thread: number for number, thread in enumerate(order)}

    def span(record: Any) -> tuple[int, float, float]:
        began, ended = (int(record[moment] - run.began) / 1e9 for moment in ("began", "ended"))
        return thread_numbers[record["thread"]], began, ended

    shards = defaultdict(list)
    for block in sorted(blocks, key=lambda block: block["start"]):
        shards[block["call"]].append(Block(*span(block), int(block["start"]), int(block["limit"])))
    shard_calls = [
        ShardCall(
            *span(call),
            run.op_names[call["op"]] or "(no kernel)",
            int(call["total"]),
            None if call["form"] == Form.FIXED_SIZE else int(call["cost"]),
            bool(call["form"] == Form.TIMED_SHARD),
            int(call["threads"]),
            shards[call["number"]],
            found.recommendations.get(call["site"]),
            int(call["site"]),
        )
        for call in calls
    ]
    return Profile(
        name,
        threads,
        (run.ended - run.began) / 1e9,
        [Kernel(*span(kernel), run.op_names[kernel["op"]]) for kernel in kernels],
        shard_calls,
        {size: statistics.median(seconds) for size, seconds in sorted(found.seconds.items())},
        found.notes,
    )
