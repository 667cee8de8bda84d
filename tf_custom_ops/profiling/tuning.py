"""Tries other costs for a Shard call, in the worker that has just profiled it."""

from __future__ import annotations

import math
import random
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, Optional

from ..checks.arrays import to_array
from ..checks.compare import wrong_answer
from ..checks.worker_session import TENSORFLOW_OPS
from ..workers import worker
from ..workers.recorder import Form, Recorder, Records
from .results import CYCLES_PER_SECOND, Recommendation

_MOST_SITES = 8
_LADDER = [factor * 10**power for power in range(9) for factor in (1, 2, 3, 5, 7)]
_LARGEST_WORK = 2**62  # Shard multiplies the total and the cost, unchecked.
_TURN_SECONDS = 0.002
_RACE_SECONDS = 0.8
_FEWEST_ROUNDS = 3
# The least seconds and pairs of turns. The second stage follows if the first leaves it open, and
# has enough pairs that a real gain can lose two.
_DUEL_STAGES = ((0.4, 7), (2.0, 14))
_HOPELESS = 2.0  # Times the leader's best turn.
_TIE = 1.03
_LEAST_GAIN = 1.05
_LEAST_SAVING = 2e-6  # Recording itself takes a good part of a microsecond for each block.
_CHANCE = 0.01  # Of taking noise for a gain.

_Cost = Optional[int]  # None is the kernel's own.


class Tuner:
    def __init__(self, recorder: Recorder, step: Callable[[], list[Any]], timeout: float) -> None:
        self._recorder, self._step, self._timeout = recorder, step, timeout
        self._link, self._random = worker.link(), random.Random(0)

    def run(self, records: Records, op_names: dict[int, str]) -> None:
        calls = records.calls[(records.calls["form"] != Form.FIXED_SIZE)]
        own = [call for call in calls if op_names[call["op"]] not in TENSORFLOW_OPS]
        by_site: dict[int, list[Any]] = {}
        for call in own or calls:  # Nobody can edit TensorFlow's, but they may ask about one.
            by_site.setdefault(int(call["site"]), []).append(call)
        longest = sorted(by_site.values(), key=lambda at: sum(c["began"] - c["ended"] for c in at))
        if len(longest) > _MOST_SITES:
            self._link.send("note", f"Other costs were tried for the {_MOST_SITES} longest calls.")
        for call, *_ in longest[:_MOST_SITES]:
            blocks = records.blocks[records.blocks["call"] == call["number"]]
            seconds = (blocks["ended"] - blocks["began"]).sum() / 1e9
            if found := self._recommend(call, seconds / call["total"] * CYCLES_PER_SECOND):
                self._link.send("recommendation", (int(call["site"]), found))

    def _recommend(self, call: Any, measured: float) -> Recommendation | None:
        present = int(call["cost"])
        others = self._other_costs(call, measured)
        if not others:
            return None
        times = self._race(call, [None, *others])
        # Among equals, the cost nearest the truth is the one that suits other sizes too.
        tied = [
            cost for cost in others if times[cost] <= _TIE * min(map(times.__getitem__, others))
        ]
        best = _nearest(tied, measured)
        gain, is_real = self._duel(call, best)
        tried = {present if cost is None else cost: seconds for cost, seconds in times.items()}
        tried = dict(sorted(tried.items()))
        if not is_real or times[None] * (1 - 1 / gain) < _LEAST_SAVING:
            return Recommendation(present, gain, True, tried)
        return Recommendation(best, gain, False, tried, self._changes_results(call, best))

    def _other_costs(self, call: Any, measured: float) -> list[int]:
        """Most costs give the same blocks, so one stands for each layout but the present."""
        present, is_timed = int(call["cost"]), call["form"] == Form.TIMED_SHARD
        costs = {*_LADDER, max(1, round(float(f"{measured:.2g}")))}
        costs = {cost for cost in costs if cost <= _LARGEST_WORK // int(call["total"])} - {present}
        self._link.allow_quietly(self._timeout)
        layouts = self._recorder.layouts(int(call["site"]), [present, *sorted(costs)], self._step)
        alike: dict[tuple[int, int], list[int]] = {}
        for cost, blocks, first_size in layouts[1:].tolist():
            alike.setdefault((blocks, first_size), []).append(cost)
        if not is_timed or len(alike) == 1:
            alike.pop(layouts[0].tolist()[1:], None)
        return [_nearest(listed, measured) for listed in alike.values()]

    def _race(self, call: Any, costs: list[_Cost]) -> dict[_Cost, float]:
        """They take turns in a shuffled order, since the machine's speed drifts."""
        turns: dict[_Cost, list[float]] = {cost: [] for cost in costs}
        end, rounds = time.monotonic() + _RACE_SECONDS, 0
        while rounds < _FEWEST_ROUNDS or time.monotonic() < end:
            rounds += 1
            for cost in self._random.sample(costs, len(costs)):
                turns[cost].append(self._turn(call, cost))
            if rounds >= 2:
                leader = min(min(seconds) for seconds in turns.values())
                costs = [cost for cost in costs if min(turns[cost]) <= _HOPELESS * leader]
            if len(costs) == 1 and rounds >= _FEWEST_ROUNDS:
                break
        return {cost: statistics.median(seconds) for cost, seconds in turns.items()}

    def _duel(self, call: Any, cost: int) -> tuple[float, bool]:
        """The gain, and whether it is real. The least of many noisy times would flatter it."""
        ratios: list[float] = []
        start = time.monotonic()
        for seconds, pairs in _DUEL_STAGES:
            while len(ratios) < pairs or time.monotonic() < start + seconds:
                pair = {c: self._turn(call, c) for c in self._random.sample([None, cost], 2)}
                ratios.append(pair[None] / pair[cost])
            gain = statistics.median(ratios)
            if is_real := gain >= _LEAST_GAIN and _is_beyond_chance(ratios):
                break
            if gain < _TIE:
                break
        return gain, is_real

    def _turn(self, call: Any, cost: _Cost) -> float:
        """The mean time of the op's kernels in a run, or of the call if no kernel made it."""
        count = 0

        def repeat() -> None:
            nonlocal count
            end = time.monotonic() + _TURN_SECONDS
            while not count or time.monotonic() < end:
                self._step()
                count += 1

        records = self._record(call, cost, repeat)
        spans = records.kernels if call["op"] else records.calls
        spans = spans[spans["op"] == call["op"]]
        return max(1, int((spans["ended"] - spans["began"]).sum())) / 1e9 / count

    def _changes_results(self, call: Any, cost: int) -> bool:
        """A kernel that has never run in parallel may have a race."""

        def results(cost: _Cost) -> list[Any]:
            found: list[Any] = []
            self._record(call, cost, lambda: found.extend(self._step()))
            return [*map(to_array, found)]

        first = results(None)
        names = [""] * len(first)
        is_steady = wrong_answer(names, first, results(None)) is None
        return is_steady and wrong_answer(names, first, results(cost)) is not None

    def _record(self, call: Any, cost: _Cost, run: Callable[[], object]) -> Records:
        self._link.allow_quietly(self._timeout)
        self._link.leave_memo(cost)
        with self._recorder.trying(int(call["site"]), cost):
            return self._recorder.record(run)


def _nearest(costs: Sequence[int], measured: float) -> int:
    return min(costs, key=lambda cost: abs(math.log(cost / max(measured, 1))))


def _is_beyond_chance(ratios: Sequence[float]) -> bool:
    """A sign test: whether a fair coin would rarely win that many pairs."""
    count, wins = len(ratios), sum(ratio > 1 for ratio in ratios)
    return bool(sum(math.comb(count, k) for k in range(wins, count + 1)) / 2**count < _CHANCE)
