"""Judging a gradient by its function's slopes, with no false alarm at kinks, ties or noise.

A gradient is wrong only if two step sizes agree with each other against it, no other step size
refutes them, and that happens at a point that has been moved at random, where no tie is left.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .arrays import Array
from .linearization import Linearization
from .slopes import Slope, Surveyor

_COARSEST = 2.0**-7  # bfloat16's epsilon.
_FEW_ELEMENTS = 64  # An input with no more is checked element by element,
_SMALL_CALL = 4096  # unless the call has more than this many in all.


@dataclass(frozen=True)
class Mismatch:
    input: str
    output: str | None  # None if only a weighted sum of the outputs shows it.
    expected: float
    actual: float
    is_at_sample: bool = True


@dataclass
class Verdict:
    mismatch: Mismatch | None = None
    agreed: int = 0
    unsure: int = 0
    by_element: bool = False


@dataclass(frozen=True)
class _Reading:
    """The slope of a weighted sum of the smooth outputs."""

    slope: Slope
    weights: Array
    measured: float
    claimed: float
    tolerance: float

    @property
    def error(self) -> float:
        return abs(self.claimed - self.measured)

    def distance(self, other: _Reading) -> float:
        return float(
            abs(self.weights * other.slope.smooth @ (self.slope.values - other.slope.values))
        )


def judge_gradient(
    at: Linearization, index: int, rng: np.random.Generator, is_brief: bool = False
) -> Verdict:
    """Of one input. To be brief is to try a single random direction."""
    here = _Judge(at, index, rng)
    verdict, _ = here.survey(is_brief, is_hasty=True)
    if not verdict.unsure:
        return verdict

    nearby = here.jittered()
    there = _Judge(nearby, index, rng) if nearby else here
    verdict, wrong = there.survey(is_brief, is_hasty=False)
    if wrong is None:
        return verdict
    single = there.narrow(wrong)
    if isinstance(single, _Reading):
        element = int(np.flatnonzero(single.slope.direction)[0])
        at_sample = here.judge(here.unit(element))
        if isinstance(at_sample, _Reading):
            verdict.mismatch = here.entry(at_sample, element)
        else:
            verdict.mismatch = replace(there.entry(single, element), is_at_sample=False)
    elif not single and there.has_no_fine_kinks():
        name = f"{at.function.input_names[index]}, along a random direction,"
        verdict.mismatch = Mismatch(name, None, wrong.measured, wrong.claimed, there is here)
    else:
        verdict.unsure += 1
    return verdict


class _Judge(Surveyor):
    def survey(self, is_brief: bool, is_hasty: bool) -> tuple[Verdict, _Reading | None]:
        """In haste, it stops at the first doubt, which a point nearby resolves more cheaply."""
        total = self.at.values.size + sum(array.size for array in self.at.point)
        is_small = self.x.size <= _FEW_ELEMENTS and total <= _SMALL_CALL and not is_brief
        verdict = Verdict(by_element=is_small or self.x.size == 1)
        for direction in self._directions(verdict.by_element, is_brief):
            outcome = self.judge(direction, is_hasty)
            if isinstance(outcome, _Reading):
                return verdict, outcome
            verdict.agreed += outcome
            verdict.unsure += not outcome
            if is_hasty and not outcome:
                break
        return verdict, None

    def judge(self, direction: Array, is_hasty: bool = False) -> bool | _Reading:
        """True if the gradient agrees, False if no step can tell, or the reading against it."""
        readings: list[_Reading] = []
        for step in self.precision.steps[: 2 if is_hasty else None]:
            if reading := self._read(direction, step):
                is_first = all(earlier.error <= earlier.tolerance for earlier in readings)
                is_whole = reading.slope.coverage >= (0.9 if is_hasty else 0.5)
                if is_first and is_whole and self._confirms(reading):
                    return True
                readings.append(reading)

        if is_hasty:
            return False

        # Outputs that only some steps move may be rounded coarsely inside the function.
        moving = [reading for reading in readings if reading.slope.moved.any()]
        is_stepped = 0 < len(moving) < len(readings)
        readings = [reading for reading in moving or readings if reading.slope.coverage >= 0.5]
        against = [reading for reading in readings if reading.error > reading.tolerance]
        if not against and any(map(self._confirms, readings)):
            return True
        if not against:
            return is_stepped and self.epsilon < _COARSEST and self._coarsely().judge(direction)
        best = min(against, key=lambda reading: reading.tolerance)
        for other in readings:
            if other.error <= other.tolerance < best.error / 2 < best.distance(other):
                return self._confirms(other)
        if not any(o is not best and best.distance(o) < best.error / 4 for o in against):
            return False
        return True if self._is_explained_by_half_precision(best) else best

    def _coarsely(self) -> _Judge:
        return _Judge(self.at, self.index, self.rng, least_epsilon=_COARSEST)

    def _is_explained_by_half_precision(self, wrong: _Reading) -> bool:
        """Small steps do not see the part of a function that passes through a 16-bit type."""
        if self.epsilon >= _COARSEST or wrong.error < abs(wrong.claimed) / 10:
            return False
        coarse = self._coarsely()
        readings = (coarse._read(wrong.slope.direction, step) for step in coarse.precision.steps)
        return any(
            reading.slope.coverage >= 0.5
            and reading.error < wrong.error / 3
            and wrong.distance(reading) > wrong.error / 2
            for reading in filter(None, readings)
        )

    def narrow(self, wrong: _Reading) -> bool | _Reading:
        """Halves the input down to the element that errs most, and judges that by itself."""
        elements = np.flatnonzero(wrong.slope.direction)
        if len(elements) == 1:
            return wrong
        while len(elements) > 1:
            for half in np.array_split(elements, 2):
                direction = np.zeros(self.x.shape)
                direction.flat[half] = wrong.slope.direction.flat[half]
                part = self._read(direction, wrong.slope.step)
                if part and part.error >= wrong.error / 2:
                    break
            if part is None:
                return False
            elements, wrong = half, part
        return self.judge(wrong.slope.direction)

    def has_no_fine_kinks(self) -> bool:
        """Kinks much closer than a step, as in a long sort, can average out to a smooth line."""
        elements = self.rng.choice(np.flatnonzero(self.scale), 4)
        return self.epsilon < 1e-5 and all(self.is_smooth_at(int(e)) for e in elements)

    def entry(self, wrong: _Reading, element: int) -> Mismatch:
        """Halves the outputs down to one entry of the Jacobian."""

        def only(outputs: Array, weights: Array) -> _Reading:
            kept = np.zeros_like(weights)
            kept[outputs] = weights[outputs]
            return self._weigh(wrong.slope, kept)

        outputs, output = np.flatnonzero(wrong.weights), None
        while len(outputs) > 1:
            outputs = max(np.array_split(outputs, 2), key=lambda h: only(h, wrong.weights).error)
        # A gradient that is not linear in dy may be right for each output alone.
        alone = only(outputs, np.ones_like(wrong.weights))
        if len(outputs) and alone.error > alone.tolerance:
            wrong, output = alone, self.at.output_element(int(outputs[0]))
        length, where = (
            wrong.slope.direction.flat[element],
            self.at.input_element(self.index, element),
        )
        return Mismatch(where, output, wrong.measured / length, wrong.claimed / length)

    def _directions(self, by_element: bool, is_brief: bool) -> Iterator[Array]:
        if by_element:
            return (self.unit(int(element)) for element in np.flatnonzero(self.scale))
        count = 1 if is_brief else self.precision.projections
        return (self.random_direction() for _ in range(count if self.scale.any() else 0))

    def _read(self, direction: Array, step: float) -> _Reading | None:
        slope = self.slope(direction, step)
        return self._weigh(slope, self.at.weights * slope.smooth) if slope else None

    def _weigh(self, slope: Slope, weights: Array) -> _Reading:
        gradient = self.at.pull(weights)[self.index]
        gradient = np.zeros(self.x.shape) if gradient is None else gradient
        claimed = np.sum(gradient * slope.direction, where=slope.direction != 0)
        usual = np.sqrt(np.mean(np.nan_to_num(gradient, posinf=0, neginf=0) ** 2))
        tolerance = (
            2 * np.linalg.norm(weights * slope.doubt)
            + self.precision.rtol * np.linalg.norm(weights * slope.values)
            + 4 * self.epsilon * usual * np.linalg.norm(slope.direction)  # The gradient's rounding.
        )
        return _Reading(
            slope, weights, float(weights @ slope.values), float(claimed), float(tolerance)
        )

    def _confirms(self, reading: _Reading) -> bool:
        if not reading.slope.moved.any():
            return reading.claimed == 0
        size = np.linalg.norm(reading.weights * reading.slope.values)
        return bool(reading.error <= reading.tolerance <= self.precision.telling * size)
