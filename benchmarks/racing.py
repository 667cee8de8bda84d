"""Timing short calls against each other on a noisy machine."""

from __future__ import annotations

import random
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

_Key = TypeVar("_Key")


def race(calls: Mapping[_Key, Callable[[], Any]], seconds: float) -> dict[_Key, list[float]]:
    """Like `take_turns`, for calls whose answers must have the same bits."""
    answers = [call().numpy() for call in calls.values()]
    if not all(np.array_equal(answer, answers[0]) for answer in answers):
        raise SystemExit(f"The answers differ among {list(calls)}")
    return take_turns(calls, seconds)


def take_turns(calls: Mapping[_Key, Callable[[], Any]], seconds: float) -> dict[_Key, list[float]]:
    """The calls take turns in a shuffled order. Each turn gives the mean of about 3 ms of calls."""
    samples: dict[_Key, list[float]] = {key: [] for key in calls}
    order, rng = list(calls), random.Random(0)
    deadline, rounds = time.perf_counter() + seconds, 0
    while time.perf_counter() < deadline or rounds < 5:
        rounds += 1
        rng.shuffle(order)
        for key in order:
            start, count = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - start) < 0.003 or not count:
                calls[key]()
                count += 1
            samples[key].append(elapsed / count)
    return samples


def compare(ours: Callable[[], Any], theirs: Callable[[], Any], seconds: float) -> list[float]:
    return times_and_ratio(race({0: ours, 1: theirs}, seconds))


def times_and_ratio(samples: dict[int, list[float]]) -> list[float]:
    """Returns both times and their ratio. The ratio is taken in each round, as speed drifts."""
    ratios = [first / second for first, second in zip(*samples.values())]
    return [statistics.median(values) for values in (*samples.values(), ratios)]


def fastest(calls: Mapping[_Key, Callable[[], Any]], seconds: float) -> tuple[_Key, float]:
    """Returns the fastest call and the slowest time. Retime the fastest: a minimum is biased."""
    medians = {key: statistics.median(values) for key, values in race(calls, seconds).items()}
    return min(medians, key=medians.__getitem__), max(medians.values())
