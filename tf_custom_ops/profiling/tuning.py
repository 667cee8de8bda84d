"""Trying other costs for a Shard call, in the worker that has just profiled it.

One cost is timed for each way of cutting the work. The best is then timed afresh against the
present cost. A gain counts if it is at least 5% and 2 microseconds, and passes a sign test.
"""

from __future__ import annotations

import math
import random
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, Optional

from ..base.caller import caller
from ..runtime import signatures, tf_private
from ..workers.arrays import to_array
from ..workers.compare import wrong_answer
from .messages import Note, Recommended
from .recorder import Form, Recorder, Records
from .timings import CYCLES_PER_SECOND, Recommendation

# The fork server imports this module before any custom op is loaded.
_TENSORFLOW_OPS = tf_private.op_names()
_MOST_SITES = 8
_CANDIDATE_COSTS = [factor * 10**power for power in range(9) for factor in (1, 2, 3, 5, 7)]
_LARGEST_WORK = 2**62  # Shard multiplies the total and the cost, unchecked.
_SAMPLE_SECONDS = 0.002
_SEARCH_SECONDS = 0.8
_FEWEST_ROUNDS = 3
# The least seconds and the least pairs of timings in each stage. The second stage runs if the first
# is undecided, and has enough pairs that a real gain survives losing two.
_CONFIRMATION_STAGES = ((0.4, 7), (2.0, 14))
_DROP_FACTOR = 2.0  # A cost that is this many times slower than the fastest is not timed again.
_TIE = 1.03
_LEAST_GAIN = 1.05
_LEAST_SAVING = 2e-6  # Recording itself takes a good part of a microsecond for each block.
_CHANCE = 0.01  # The accepted probability of mistaking noise for a gain.

_Cost = Optional[int]  # None stands for the cost that the kernel passes.


class Tuner:
    def __init__(self, recorder: Recorder, step: Callable[[], list[Any]], timeout: float) -> None:
        self._recorder, self._step, self._timeout = recorder, step, timeout
        self._caller, self._random = caller(), random.Random(0)

    def run(self, records: Records, op_names: dict[int, str]) -> None:
        calls = records.calls[(records.calls["form"] != Form.FIXED_SIZE)]
        own = [call for call in calls if op_names[call["op"]] not in _TENSORFLOW_OPS]
        by_site: dict[int, list[Any]] = {}
        for call in own or calls:  # TensorFlow's own ops are tuned only if there are no others.
            if not signatures.is_derivative(op_names[call["op"]]):  # Nobody can edit its costs.
                by_site.setdefault(int(call["site"]), []).append(call)
        longest = sorted(by_site.values(), key=lambda at: sum(c["began"] - c["ended"] for c in at))
        if len(longest) > _MOST_SITES:
            self._caller.send(Note(f"Other costs were tried for the {_MOST_SITES} longest calls."))
        for call, *_ in longest[:_MOST_SITES]:
            blocks = records.blocks[records.blocks["call"] == call["number"]]
            seconds = (blocks["ended"] - blocks["began"]).sum() / 1e9
            if found := self._recommend(call, seconds / call["total"] * CYCLES_PER_SECOND):
                self._caller.send(Recommended(int(call["site"]), found))

    def _recommend(self, call: Any, measured: float) -> Recommendation | None:
        present = int(call["cost"])
        others = self._other_costs(call, measured)
        if not others:
            return None
        times = self._time_all(call, [None, *others])
        # Among equally fast costs, the one nearest the measured cost also suits other sizes.
        tied = [
            cost for cost in others if times[cost] <= _TIE * min(map(times.__getitem__, others))
        ]
        best = _nearest(tied, measured)
        gain, is_real = self._confirm_gain(call, best)
        tried = {present if cost is None else cost: seconds for cost, seconds in times.items()}
        tried = dict(sorted(tried.items()))
        if not is_real or times[None] * (1 - 1 / gain) < _LEAST_SAVING:
            return Recommendation(present, gain, True, tried)
        return Recommendation(best, gain, False, tried, self._changes_results(call, best))

    def _other_costs(self, call: Any, measured: float) -> list[int]:
        """One cost for each other way of cutting the work, since most costs give equal blocks."""
        present, is_timed = int(call["cost"]), call["form"] == Form.TIMED_SHARD
        costs = {*_CANDIDATE_COSTS, max(1, round(float(f"{measured:.2g}")))}
        costs = {cost for cost in costs if cost <= _LARGEST_WORK // int(call["total"])} - {present}
        self._caller.allow_quietly(self._timeout)
        layouts = self._recorder.layouts(int(call["site"]), [present, *sorted(costs)], self._step)
        alike: dict[tuple[int, int], list[int]] = {}
        for cost, blocks, first_size in layouts[1:].tolist():
            alike.setdefault((blocks, first_size), []).append(cost)
        if not is_timed or len(alike) == 1:
            alike.pop(layouts[0].tolist()[1:], None)
        return [_nearest(listed, measured) for listed in alike.values()]

    def _time_all(self, call: Any, costs: list[_Cost]) -> dict[_Cost, float]:
        """Times the costs in rounds, in shuffled order, since the machine's speed drifts."""
        times: dict[_Cost, list[float]] = {cost: [] for cost in costs}
        end, rounds = time.monotonic() + _SEARCH_SECONDS, 0
        while rounds < _FEWEST_ROUNDS or time.monotonic() < end:
            rounds += 1
            for cost in self._random.sample(costs, len(costs)):
                times[cost].append(self._time_once(call, cost))
            if rounds >= 2:
                fastest = min(min(seconds) for seconds in times.values())
                costs = [cost for cost in costs if min(times[cost]) <= _DROP_FACTOR * fastest]
            if len(costs) == 1 and rounds >= _FEWEST_ROUNDS:
                break
        return {cost: statistics.median(seconds) for cost, seconds in times.items()}

    def _confirm_gain(self, call: Any, cost: int) -> tuple[float, bool]:
        """Returns the gain over the present cost, and whether it is more than noise.

        It is timed afresh, since the best of many noisy times is too optimistic.
        """
        ratios: list[float] = []
        start = time.monotonic()
        for seconds, pairs in _CONFIRMATION_STAGES:
            while len(ratios) < pairs or time.monotonic() < start + seconds:
                pair = {c: self._time_once(call, c) for c in self._random.sample([None, cost], 2)}
                ratios.append(pair[None] / pair[cost])
            gain = statistics.median(ratios)
            if is_real := gain >= _LEAST_GAIN and _is_beyond_chance(ratios):
                break
            if gain < _TIE:
                break
        return gain, is_real

    def _time_once(self, call: Any, cost: _Cost) -> float:
        """The mean time of the op's kernels in a run, or of the call if no kernel made it."""
        count = 0

        def repeat() -> None:
            nonlocal count
            end = time.monotonic() + _SAMPLE_SECONDS
            while not count or time.monotonic() < end:
                self._step()
                count += 1

        records = self._record(call, cost, repeat)
        spans = records.kernels if call["op"] else records.calls
        spans = spans[spans["op"] == call["op"]]
        return max(1, int((spans["ended"] - spans["began"]).sum())) / 1e9 / count

    def _changes_results(self, call: Any, cost: int) -> bool:
        """Whether the new cost exposes a race, in a kernel that has never run in parallel."""

        def results(cost: _Cost) -> list[Any]:
            found: list[Any] = []
            self._record(call, cost, lambda: found.extend(self._step()))
            return [*map(to_array, found)]

        first = results(None)
        names = [""] * len(first)
        is_steady = wrong_answer(names, first, results(None)) is None
        return is_steady and wrong_answer(names, first, results(cost)) is not None

    def _record(self, call: Any, cost: _Cost, run: Callable[[], object]) -> Records:
        self._caller.allow_quietly(self._timeout)
        self._caller.leave_crash_note(cost)
        with self._recorder.trying(int(call["site"]), cost):
            return self._recorder.record(run)


def _nearest(costs: Sequence[int], measured: float) -> int:
    return min(costs, key=lambda cost: abs(math.log(cost / max(measured, 1))))


def _is_beyond_chance(ratios: Sequence[float]) -> bool:
    """A sign test: whether a fair coin would rarely win that many pairs."""
    count, wins = len(ratios), sum(ratio > 1 for ratio in ratios)
    return bool(sum(math.comb(count, k) for k in range(wins, count + 1)) / 2**count < _CHANCE)
