"""What the caller and the workers of a profile send each other."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import NamedTuple

from .recorder import Records
from .timings import Recommendation, covered


@dataclass(frozen=True)
class Job:
    threads: int
    gradient: bool
    timeout: float
    is_last: bool = False  # The profile shows a run of the last job.
    recommend: bool = False


@dataclass(frozen=True)
class Run:
    """What the probe recorded during one run of the sample call."""

    began: int
    ended: int
    records: Records
    op_names: dict[int, str]  # Leaves out TensorFlow's internal ops, such as _Arg.

    @functools.cached_property
    def kernel_seconds(self) -> float:
        spans = [each[["op", "began", "ended"]].tolist() for each in self.records[:2]]
        return covered((a, b) for each in spans for op, a, b in each if op in self.op_names) / 1e9


class Timed(NamedTuple):
    threads: int
    kernel_seconds: list[float]  # One for each run.


class Recommended(NamedTuple):
    site: int
    recommendation: Recommendation


class Note(NamedTuple):
    text: str
