"""Judging a gradient by its function's slopes, with no false alarm at kinks, ties or noise.

A gradient is wrong only if two step sizes agree with each other against it, no other step size
refutes them, and that happens at a point that has been moved at random, where no tie is left.
It is right only if some step measures the slope closely enough to have shown an error.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...workers.arrays import Array
from .linearization import Linearization
from .slopes import Reader, Reading

_FLOAT16, _COARSEST = 2.0**-10, 2.0**-7  # The epsilons of float16 and bfloat16.
# An input is checked element by element if both the input and the whole call are this small.
_FEW_ELEMENTS, _SMALL_CALL = 64, 4096


@dataclass(frozen=True)
class Mismatch:
    input: str
    output: str | None  # None if only a weighted sum of the outputs shows the error.
    expected: float
    actual: float
    is_at_sample: bool = True

    def describe(self, source: str, claimant: str) -> tuple[str, dict[str, Any]]:
        """The message and the fields of a finding."""
        # Adding 0 turns -0.0 into 0.0.
        expected, actual = (float(f"{value:.6g}") + 0 for value in (self.expected, self.actual))
        output = self.output or "a weighted sum of the outputs"
        place = "" if self.is_at_sample else ", at a point near the sample"
        message = (
            f"The derivative of {output} with respect to {self.input} is {expected} by {source}, "
            f"but {claimant} gives {actual}{place}."
        )
        return message, {"where": self.input, "expected": expected, "actual": actual}


@dataclass
class Verdict:
    mismatch: Mismatch | None = None
    agreed: int = 0  # The number of directions along which the gradient was confirmed.
    unsure: int = 0  # The number along which no step could tell.
    hidden: int = 0  # How many of those have a slope that rounding or noise hides.
    by_element: bool = False
    is_flat: bool = False  # The gradient is zero, but for its rounding.

    @property
    def is_judged(self) -> bool:
        return self.agreed > 0 and not self.hidden


def judge_gradient(
    at: Linearization, index: int, rng: np.random.Generator, is_brief: bool = False
) -> Verdict:
    """Judges the gradient of one input. With `is_brief`, one random direction is tried."""
    verdict = _judge(at, index, rng, is_brief, least_epsilon=0.0)
    # A function that uses a 16-bit type inside needs the larger steps of that type.
    for coarser in (_FLOAT16, _COARSEST):
        if not (verdict.mismatch or verdict.is_judged or is_brief) and at.epsilon < coarser:
            coarse = _judge(at, index, rng, is_brief, coarser)
            if coarse.is_judged and not (coarse.mismatch or coarse.is_flat):
                return coarse
    return verdict


def _judge(
    at: Linearization, index: int, rng: np.random.Generator, is_brief: bool, least_epsilon: float
) -> Verdict:
    here = _Judge(at, index, rng, least_epsilon)
    total = at.values.size + sum(array.size for array in at.point)
    is_small = here.x.size <= _FEW_ELEMENTS and total <= _SMALL_CALL and not is_brief
    by_element = is_small or here.x.size == 1
    verdict, _ = here.survey(by_element, is_brief, stops_early=True)
    if not verdict.unsure and (here.largest_confirmed or is_brief):
        return verdict

    nearby = here.jittered()
    there = _Judge(nearby, index, rng, least_epsilon) if nearby else here
    verdict, wrong = there.survey(by_element, is_brief)
    if wrong is None:
        return verdict
    single = there.narrow(wrong)
    if isinstance(single, Reading):
        element = int(np.flatnonzero(single.slope.direction)[0])
        at_sample = here.judge_closely(here.unit(element), there.uses_large_steps)
        if isinstance(at_sample, Reading):
            verdict.mismatch = here.entry(at_sample, element)
        else:
            verdict.mismatch = replace(there.entry(single, element), is_at_sample=False)
    elif not single and there.has_no_fine_kinks():
        name = f"{at.function.input_names[index]}, along a random direction,"
        verdict.mismatch = Mismatch(name, None, wrong.measured, wrong.claimed, there is here)
    else:
        verdict.unsure += 1
        verdict.hidden += there.uses_large_steps
    return verdict


class _Judge(Reader):
    uses_large_steps = False

    def survey(
        self, by_element: bool, is_brief: bool = False, stops_early: bool = False
    ) -> tuple[Verdict, Reading | None]:
        """Judges each direction, and also returns the first reading against the gradient.

        `stops_early` stops at the first unsure direction, which a point nearby settles more
        cheaply.
        """
        verdict = Verdict(by_element=by_element)
        doubtful = []
        for direction in self._directions(verdict.by_element, is_brief):
            outcome = self.judge(direction, stops_early)
            if isinstance(outcome, Reading):
                return verdict, outcome
            verdict.agreed += outcome
            doubtful += [] if outcome else [direction]
            if stops_early and not outcome:
                break
        verdict.unsure = len(doubtful)
        return verdict, None if stops_early or is_brief else self._resolve(verdict, doubtful)

    def _resolve(self, verdict: Verdict, doubtful: list[Array]) -> Reading | None:
        """Tries larger steps where the usual ones could not tell, and counts what stays hidden."""
        self.uses_large_steps = True
        errors = []
        for direction in doubtful:
            error = self._largest_error(direction)
            if (
                error is None
                or error <= self.precision.loosest_tolerance * self.largest_confirmed / 10
            ):
                continue
            outcome = self._judge_by_large_steps(direction)
            if isinstance(outcome, Reading):
                return outcome
            verdict.agreed += outcome
            verdict.unsure -= outcome
            errors += [] if outcome else [error]
        # Next to a confirmed steep slope, a tiny one such as a sigmoid's tail needs no proof.
        verdict.hidden = sum(
            e > self.precision.loosest_tolerance * self.largest_confirmed for e in errors
        )

        if not self.largest_confirmed and self.scale.any() and self._claims_no_slope():
            return self._judge_flatness(verdict)
        if verdict.hidden and verdict.by_element and self.x.size > 1:
            # All elements together move the outputs further than one does.
            together, wrong = self.survey(by_element=False)
            if wrong or not together.unsure:
                vars(verdict).update(vars(together))
            return wrong
        return None

    def _judge_flatness(self, verdict: Verdict) -> Reading | None:
        """A gradient of zero is right if no step finds a slope. The outputs may still jump."""
        direction = self.random_direction()
        if isinstance(outcome := self._judge_by_large_steps(direction), Reading):
            return outcome
        usual = filter(None, (self._read(direction, step) for step in self.precision.steps))
        readings = [r for r in usual if r.slope.smooth.mean() >= 0.5]
        if any(r.size > 2 * r.tolerance for r in (*readings, *self._large_readings(direction))):
            verdict.hidden += 1
        elif readings:
            verdict.agreed, verdict.unsure, verdict.hidden = verdict.agreed + verdict.unsure, 0, 0
        verdict.is_flat = True
        return None

    def _judge_by_large_steps(self, direction: Array) -> bool | Reading:
        against = None
        for reading in self._large_readings(direction):
            if reading.slope.moved.any() and self._confirms(reading):
                return True
            is_against = (
                reading.error > reading.tolerance and reading.size > reading.sharp_tolerance
            )
            if is_against and against and against.distance(reading) < reading.error / 4:
                # Steps this large are imprecise, and the function may round coarsely inside.
                is_close = reading.error <= abs(reading.claimed) / 10
                return is_close or self._is_explained_by_half_precision(reading) or reading
            against = reading if is_against else None
        return False

    def judge(self, direction: Array, stops_early: bool = False) -> bool | Reading:
        """Returns True if the gradient agrees, False if unsure, or the reading against it."""
        readings: list[Reading] = []
        for step in self.precision.steps[: 2 if stops_early else None]:
            if reading := self._read(direction, step):
                is_first = all(earlier.error <= earlier.tolerance for earlier in readings)
                is_whole = reading.slope.coverage >= (0.9 if stops_early else 0.5)
                if is_first and is_whole and self._confirms(reading):
                    return True
                readings.append(reading)

        if stops_early:
            return False

        # Outputs that only some steps move may be rounded coarsely inside the function.
        moving = [reading for reading in readings if reading.slope.moved.any()]
        is_stepped = 0 < len(moving) < len(readings)
        readings = [reading for reading in moving or readings if reading.slope.coverage >= 0.5]
        against = [reading for reading in readings if reading.error > reading.tolerance]
        if not against and any(map(self._confirms, readings)):
            return True
        if not against:
            return is_stepped and self.epsilon < _COARSEST and self._judge_coarsely(direction)
        best = min(against, key=lambda reading: reading.tolerance)
        for other in readings:
            if other.error <= other.tolerance < best.error / 2 < best.distance(other):
                return self._confirms(other)
        if not any(o is not best and best.distance(o) < best.error / 4 for o in against):
            return False
        return True if self._is_explained_by_half_precision(best) else best

    def _judge_coarsely(self, direction: Array) -> bool | Reading:
        coarse = self._coarsely()
        outcome = coarse.judge(direction)
        self.largest_confirmed = max(self.largest_confirmed, coarse.largest_confirmed)
        return outcome

    def _coarsely(self) -> _Judge:
        return _Judge(self.at, self.index, self.rng, least_epsilon=_COARSEST)

    def _is_explained_by_half_precision(self, wrong: Reading) -> bool:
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

    def narrow(self, wrong: Reading) -> bool | Reading:
        """Bisects the input down to the element with the largest error, and judges it alone."""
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
        return self.judge_closely(wrong.slope.direction, self.uses_large_steps)

    def judge_closely(self, direction: Array, uses_large_steps: bool) -> bool | Reading:
        outcome = self.judge(direction)
        if uses_large_steps and not isinstance(outcome, Reading):
            return self._judge_by_large_steps(direction) or outcome
        return outcome

    def has_no_fine_kinks(self) -> bool:
        """Kinks much closer than a step, as in a long sort, can average out to a smooth line."""
        elements = self.rng.choice(np.flatnonzero(self.scale), 4)
        return self.epsilon < 1e-5 and all(self.is_smooth_at(int(e)) for e in elements)

    def entry(self, wrong: Reading, element: int) -> Mismatch:
        """Bisects the outputs down to one wrong entry of the Jacobian."""

        def only(outputs: Array, weights: Array) -> Reading:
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
