"""The limit of a kernel's speed: the time to read its inputs and write its outputs once."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from report import verdict
from turns import Tasks

LIMIT_HEADER = ["limit", "of limit"]
_LINE = 64
# Writing past the caches is faster for large outputs and slower for small ones, so both are timed.
_WAYS = {"cached": False, "streamed": True}


def with_limit(task: str, run: Callable[[], Any], inputs: Any, hidden_outputs: Any = ()) -> Tasks:
    """Returns the task and those that time its limit, which take turns in the same process.

    `inputs` are the tensors that the kernel reads. `hidden_outputs` are as large as those that it
    writes but `run` does not return.
    """
    import tensorflow as tf

    import tf_custom_ops as tfops

    move_bytes = tfops.load(Path(__file__).with_name("ops") / "move_bytes.cc").move_bytes
    read = [*map(_as_lines, tf.nest.flatten(inputs))]
    written = sum(len(_as_lines(output)) for output in tf.nest.flatten([run(), hidden_outputs]))

    def move(stream: bool) -> None:
        move_bytes(read, written, stream)

    limits = {f"{task}, {way}": functools.partial(move, stream) for way, stream in _WAYS.items()}
    return {task: run, **limits}


def limit_cells(times: Mapping[tuple[str, str], float], task: str) -> list[str]:
    """The limit, and our time as a multiple of it."""
    return [f"{_limit(times, task):.3f}", f"{times_the_limit(times, task):.2f}x"]


def limit_verdict(times: Mapping[tuple[str, str], float], task: str, target: float) -> str:
    return verdict(f"{target}x the limit", times_the_limit(times, task) <= target)


def times_the_limit(times: Mapping[tuple[str, str], float], task: str) -> float:
    return times["tfops", task] / _limit(times, task)


def tasks_with_limits(times: Mapping[tuple[str, str], float]) -> list[str]:
    return [task for name, task in times if (name, f"{task}, cached") in times]


def _limit(times: Mapping[tuple[str, str], float], task: str) -> float:
    return min(times["tfops", f"{task}, {way}"] for way in _WAYS)


def _as_lines(tensor: Any) -> Any:
    """The tensor's whole cache lines. None of these steps copies its memory."""
    import tensorflow as tf

    data = tf.reshape(tf.bitcast(tensor, tf.uint8), [-1])
    return tf.reshape(data[: len(data) // _LINE * _LINE], [-1, _LINE])
