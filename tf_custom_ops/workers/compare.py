"""Comparing results, and telling rounding from wrong answers.

A difference is rounding if it is within a tolerance of the element's size plus the array's median
size, or if changing the inputs' last bits moves the result about as much.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import Array, cast, element_name, epsilon, is_inexact, is_numeric, widen

# The relative tolerance for each epsilon. That of float64 is loose, since a float attribute has
# only 32 bits.
_TOLERANCES = {2.0**-52: 1e-6, 2.0**-23: 1e-4, 2.0**-10: 2e-2, 2.0**-7: 1e-1, 0.0: 0.0}
_NOISE_FACTOR = 16
_LONGEST_SHOWN = 200

Noise = Callable[[], Sequence[Array]]


@dataclass(frozen=True)
class Difference:
    where: str
    expected: Any
    actual: Any
    share: float = 1.0  # The share of the elements that differ like this.
    extent: str = ""
    is_rounding: bool = False

    def against(self, source: str) -> str:
        """`source` says where the expected value was seen, as in "with one block"."""
        return f"{self.where} is {self.actual}, against {self.expected} {source}{self.extent}"

    def fields(self) -> dict[str, Any]:
        return {"where": self.where, "expected": self.expected, "actual": self.actual}


def find_difference(
    names: Sequence[str],
    expected: Sequence[Array],
    actual: Sequence[Array],
    noise: Noise | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    least_epsilon: float = 0.0,
) -> Difference | None:
    """The worst difference, or None if all arrays are identical.

    `noise` is slow, so it is measured only before a difference is called more than rounding.
    """
    if len(expected) != len(actual):
        return Difference("the number of outputs", len(expected), len(actual))

    def worst(slack: Sequence[Array]) -> Difference | None:
        limit = functools.partial(_limit, least_epsilon, rtol, atol)
        found = map(functools.partial(_compare, limit), names, expected, actual, slack)
        return min(filter(None, found), key=lambda one: one.is_rounding, default=None)

    difference = worst([0.0] * len(actual))
    if difference and not difference.is_rounding and noise and rtol is None and atol is None:
        return worst(noise())
    return difference


def wrong_answer(*arguments: Any, **options: Any) -> Difference | None:
    difference = find_difference(*arguments, **options)
    return None if difference is None or difference.is_rounding else difference


def rounding_noise(
    run: Callable[[list[Array]], list[Array]],
    inputs: Sequence[Array],
    rng: np.random.Generator,
    least_epsilon: float = 0.0,
) -> Noise:
    """Measures how far the outputs move when the inputs' last bits do.

    A sum whose terms cancel moves far, and its rounding errors are as large.
    """

    def perturb(array: Array) -> Array:
        if not is_inexact(array):
            return array
        step = 2 * max(epsilon(array.dtype), least_epsilon) * rng.choice([-1, 1], array.shape)
        return nudged(array, step)

    def measure() -> list[Array]:
        centre = run(list(inputs))
        noise: list[Array] = [0.0] * len(centre)
        for _ in range(3):
            try:
                moved = run([perturb(array) for array in inputs])
            except Exception:  # The op refuses the perturbed input.
                continue
            for i, (before, after) in enumerate(zip(centre, moved)):
                if is_numeric(before) and is_numeric(after) and before.shape == after.shape:
                    distance = np.nan_to_num(abs(widen(after) - widen(before)), posinf=0)
                    noise[i] = np.maximum(noise[i], _NOISE_FACTOR * distance)
        return noise

    return measure


def nudged(array: Array, step: Array) -> Array:
    """Multiplies inexact numbers by `1 + step`. A whole number may be an index, and stays."""
    if not is_inexact(array):
        return array
    wide = widen(array)
    return cast(np.where(wide == np.round(wide), wide, wide * (1 + step)), array.dtype)


def same_bytes(first: Array, second: Array) -> Array:
    """Whether each element has the same bytes in both arrays, in flat order."""
    if first.dtype == object:
        return np.ravel(first == second)
    rows = [np.ascontiguousarray(a).reshape(-1, 1).view(np.uint8) for a in (first, second)]
    return (rows[0] == rows[1]).all(axis=1)


def shown(value: Any) -> Any:
    """A Python number, with no more digits than its type has."""
    if isinstance(value, bytes) and len(value) > _LONGEST_SHOWN:
        return value[:_LONGEST_SHOWN] + b"..."
    if not isinstance(value, np.generic):
        return value
    return (
        float(str(value)) if is_inexact(np.asarray(value)) and np.isrealobj(value) else value.item()
    )


def _compare(
    find_limit: Callable[[Array, float], Array],
    name: str,
    expected: Array,
    actual: Array,
    slack: Array,
) -> Difference | None:
    if (expected is None) != (actual is None):
        kinds = ["None" if array is None else "a tensor" for array in (expected, actual)]
        return Difference(name, kinds[0], kinds[1])
    if not (isinstance(expected, np.ndarray) and isinstance(actual, np.ndarray)):
        return None
    if expected.shape != actual.shape:
        return Difference(f"the shape of {name}", list(expected.shape), list(actual.shape))
    slack = (
        slack.ravel()
        if np.shape(slack) == actual.shape and np.ndim(slack)
        else np.max(slack, initial=0)
    )
    shape, expected, actual = actual.shape, expected.ravel(), actual.ravel()

    if is_numeric(expected) and is_numeric(actual):
        if is_inexact(expected) or is_inexact(actual):
            want, got = widen(expected), widen(actual)
            differs = (want != got) & ~(np.isnan(want) & np.isnan(got))
        else:
            want, got, differs = widen(expected), widen(actual), expected != actual
        error = np.nan_to_num(abs(got - want), nan=np.inf, posinf=np.inf)
        limit = find_limit(want, max(epsilon(expected.dtype), epsilon(actual.dtype))) + slack
        wrong = differs & ((error > limit) | (limit == 0))
    else:
        differs = wrong = error = np.asarray(expected != actual)
    if not differs.any():
        return None

    marked = wrong if wrong.any() else differs
    index, count = int(np.argmax(np.where(marked, error + 1e-300, 0))), int(marked.sum())
    return Difference(
        element_name(name, shape, index),
        shown(expected[index]),
        shown(actual[index]),
        count / marked.size,
        f" ({count} of {marked.size} elements differ{'s' * (count == 1)})" * (marked.size > 1),
        is_rounding=not wrong.any(),
    )


def _limit(
    least_epsilon: float, rtol: float | None, atol: float | None, want: Array, precision: float
) -> Array:
    precision = precision and max(precision, least_epsilon)
    sizes = np.nan_to_num(abs(want), posinf=0)
    if rtol is None:
        rtol = _TOLERANCES[precision]
    if atol is None:
        # An element near zero may be the remainder of terms of the usual size. Also, TensorFlow's
        # threads flush subnormal numbers to zero, and the calling thread does not.
        usual = np.median(sizes[sizes > 0]) if sizes.any() else 0
        atol = rtol * usual + (2.0**-126 if precision else 0)
    return rtol * sizes + atol
