"""`tfops.profile`, from its arguments to a `Profile`."""

from __future__ import annotations

import functools
import numbers
import os
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import tensorflow as tf

from ..base.errors import Error
from ..base.fork_server import Death
from ..base.progress import progress_bar
from ..toolchain import machine
from ..workers import (
    build_probe,
    describe_death,
    make_subject,
    number_option,
    pack,
    refuse_nesting,
    start_workers,
)
from . import measuring
from .messages import Job, Note, Recommended, Run, Timed
from .recorder import Form
from .results import Profile
from .timings import Block, Kernel, Recommendation, ShardCall

_DEFAULT_TIMEOUT = 60.0
_MOST_THREADS = 1024
_MOST_SIZES = 32
_PASSES = 2  # Each pool size is timed twice, so that a slow spell does not distort just one.
_ENVIRONMENT = {"CUDA_VISIBLE_DEVICES": "-1"}


@dataclass
class _Received:
    seconds: dict[int, list[float]] = field(default_factory=lambda: defaultdict(list))
    recommendations: dict[int, Recommendation] = field(default_factory=dict)  # By site.
    notes: list[str] = field(default_factory=list)
    run: Run | None = None

    def take(self, message: Timed | Recommended | Note | Run) -> None:
        if isinstance(message, Timed):
            self.seconds[message.threads] += message.kernel_seconds
        elif isinstance(message, Recommended):
            self.recommendations[message.site] = message.recommendation
        elif isinstance(message, Note):
            self.notes.append(message.text)
        else:
            self.run = message


def profile(
    op: Callable[..., Any],
    /,
    *inputs: Any,
    gradient: bool | None = None,
    threads: int | Iterable[int] | None = None,
    recommend: bool | None = None,
    timeout: float | None = None,
    **attrs: Any,
) -> Profile:
    """Shows how an op's `Shard` calls use their threads, and tries other costs for them.

    The op runs many times, in child processes. Keep the machine idle meanwhile.

    Args:
        op: An op's function, such as `lib.bin_mean`, or a Python function that calls ops.
        inputs: Its positional arguments, of the size that matters to you.
        gradient: Whether each run also takes the gradient, so that its ops are profiled too.
        threads: The sizes of pool to time. The largest is the one that is profiled. By default,
            or given one number, the powers of two up to that or to this process's own size.
        recommend: Whether to try other costs. By default True.
        timeout: The seconds after which one run counts as a hang. By default 60.
        attrs: The op's keyword arguments.

    Returns:
        The profile, which prints as a table and shows its plots in a notebook.

    Raises:
        Error: The op fails, crashes or hangs.
    """
    options = {"gradient": gradient, "threads": threads, "recommend": recommend, "timeout": timeout}
    refuse_nesting("tfops.profile")
    subject = make_subject(op, inputs, attrs, options)
    sizes = _pool_sizes(threads)
    seconds = float(number_option("timeout", timeout, 0.1, _DEFAULT_TIMEOUT))
    jobs = [Job(size, bool(gradient), seconds) for size in sizes] * _PASSES
    jobs[-1] = replace(jobs[-1], is_last=True, recommend=recommend is None or bool(recommend))

    preload, memory, found = [str(build_probe())], machine.usable_memory(), _Received()
    with (
        progress_bar(f"profiling {subject.name}", len(jobs), None) as bar,
        start_workers(measuring.__name__, preload, _ENVIRONMENT) as server,
    ):
        payload = pack(subject)
        for job in jobs:
            task = functools.partial(measuring.measure, payload, job)
            if death := server.run(task, found.take, memory_limit=memory):
                break
            bar.update()
    if death:
        when = "while other costs were tried" if found.run else f"on a pool of {job.threads}"
        message = _describe(subject.name, death._replace(seconds=seconds), when, memory)
        if found.run is None:
            raise Error(message)
        found.notes.append(message)
    if sizes[-1] > (cores := machine.usable_cores()):
        found.notes.append(f"This process has {cores} cores, so more threads cannot gain.")
    return _assemble(subject.name, sizes[-1], found)


def _pool_sizes(given: Any) -> list[int]:
    """The thread counts to time, in ascending order and always with 1."""
    if given is None:
        given = (
            tf.config.threading.get_intra_op_parallelism_threads()
            or machine.threads_in_environment("TF_NUM_INTRAOP_THREADS")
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


def _describe(name: str, death: Death, when: str, memory_limit: int) -> str:
    when += "" if death.note is None else f", at a cost of {death.note:,}"
    seen = describe_death(death, name, when, memory_limit)
    advice = "If it is only slow, raise timeout." if death.kind == "time" else "Try tfops.check."
    return f"{seen} {advice}"


def _assemble(name: str, threads: int, found: _Received) -> Profile:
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
