"""Judging a gradient by finite differences, without a false alarm at kinks, ties or noise.

Five points along a direction give each output's slope, and show whether that output is smooth
there. Those that are not get no weight, and the roughness of the others sets the tolerance. A
gradient is wrong only if two step sizes agree with each other against it, at a point that has been
moved at random, where no tie is left.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from .arrays import Array, epsilon, random_weights
from .linearization import Linearization

_FEW_ELEMENTS = 64  # An input with no more is checked element by element,
_SMALL_CALL = 4096  # unless the call has more than this many in all.


@dataclass(frozen=True)
class _Precision:
    steps: tuple[float, ...]  # Relative to the input, the likeliest first.
    jitter: float
    rtol: float
    telling: float  # A tolerance above this share of the slope proves nothing.
    projections: int


def _precision(eps: float) -> _Precision:
    if eps < 1e-10:  # The large steps are for kernels that use float inside.
        return _Precision((2**-20, 2**-17, 2**-10, 2**-7, 2**-27), 2**-12, 1e-5, 0.05, 2)
    if eps < 1e-5:
        return _Precision((2**-8, 2**-10, 2**-5, 2**-13), 2**-4, 1e-3, 0.1, 3)
    return _Precision((2**-4, 2**-3, 2**-5), 2**-2, 3 * eps, 0.5, 4)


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
class _Slope:
    values: Array
    doubt: Array
    smooth: Array
    moved: Array


@dataclass(frozen=True)
class _Wrong:
    direction: Array
    step: float
    weights: Array
    slope: _Slope


def judge_gradient(
    at: Linearization, index: int, rng: np.random.Generator, is_brief: bool = False
) -> Verdict:
    """Of one input. To be brief is to try a single random direction."""
    here = _Examination(at, index, rng, is_brief)
    first, wrong = here.run(is_hasty=True)
    if not (wrong or first.unsure):
        return first
    nearby = jittered(at, index, rng)
    there = _Examination(nearby, index, rng, is_brief) if nearby else here
    second, confirmed = there.run(is_hasty=False)
    if confirmed:
        second.mismatch = here.narrow(wrong) if wrong else there.narrow(confirmed, there is here)
    return second


def is_smooth_at(at: Linearization, index: int, element: int, rng: np.random.Generator) -> bool:
    examination = _Examination(at, index, rng, True)
    slope = examination.slope(examination.unit(element), examination.precision.steps[0])
    return bool(slope and slope.smooth.all())


def depends_on(at: Linearization, index: int, rng: np.random.Generator) -> bool:
    """Whether the outputs clearly have a slope. Whole numbers stay, since they may be indices."""
    examination = _Examination(at, index, rng, True)
    direction = examination.random_direction() * (examination.x != np.round(examination.x))
    slope = (
        examination.slope(direction, examination.precision.steps[0]) if direction.any() else None
    )
    return bool(slope and (slope.smooth & (abs(slope.values) > 10 * slope.doubt)).any())


def jittered(at: Linearization, index: int, rng: np.random.Generator) -> Linearization | None:
    """Upwards only, so that an index kept in a float rounds as before."""
    examination = _Examination(at, index, rng, True)
    shift = (
        examination.scale * examination.precision.jitter * rng.uniform(0.2, 1, examination.x.shape)
    )
    try:
        moved = Linearization(at.function, at.with_input(index, examination.x + shift))
    except (tf.errors.OpError, ValueError, ArithmeticError, AssertionError):
        return None
    return moved if np.isfinite(moved.values).any() else None


class _Examination:
    def __init__(
        self, at: Linearization, index: int, rng: np.random.Generator, is_brief: bool
    ) -> None:
        self.at, self.index, self.rng, self.is_brief = at, index, rng, is_brief
        self.x = at.point[index].astype(np.float64)
        self.epsilon = max(at.epsilon, epsilon(at.point[index].dtype))
        self.precision = _precision(self.epsilon)
        self.weights = at.weights

        gradient = at.pull(self.weights)[index]
        gradient = np.zeros_like(self.x) if gradient is None else gradient
        sizes = np.nan_to_num(abs(self.x), posinf=0)
        scale = np.maximum(sizes, np.median(sizes[sizes > 0]) if sizes.any() else 1)
        may_be_index = (self.x == np.round(self.x)) & (gradient == 0)
        scale = np.where(may_be_index, np.minimum(scale, np.maximum(1, sizes / 64)), scale)
        self.scale = scale * (np.isfinite(self.x) & np.isfinite(gradient))

    def run(self, is_hasty: bool) -> tuple[Verdict, _Wrong | None]:
        """In haste, it stops at the first doubt, which a point nearby resolves more cheaply."""
        total = self.at.values.size + sum(array.size for array in self.at.point)
        is_small = self.x.size <= _FEW_ELEMENTS and total <= _SMALL_CALL and not self.is_brief
        verdict = Verdict(by_element=is_small or self.x.size == 1)
        steps = self.precision.steps[: 2 if is_hasty else None]
        for direction in self._directions(verdict.by_element):
            outcome = self._judge(direction, steps, 0.9 if is_hasty else 0.5)
            if isinstance(outcome, _Wrong):
                return verdict, outcome
            verdict.agreed += outcome
            verdict.unsure += not outcome
            if is_hasty and not outcome:
                break
        return verdict, None

    def unit(self, element: int) -> Array:
        direction = np.zeros(self.x.shape)
        direction.flat[element] = self.scale.flat[element] or 1
        return direction

    def random_direction(self) -> Array:
        return self.scale * random_weights(self.x.shape, np.float64, self.rng)

    def slope(self, direction: Array, step: float) -> _Slope | None:
        changes = []
        for multiple in (-2, -1, 1, 2):
            values = self.at.values_with(self.index, self.x + multiple * step * direction)
            if values is None:
                return None
            changes.append(values - self.at.values)
        far_back, back, ahead, far_ahead = changes
        near, far = ahead - back, far_ahead - far_back
        values = (8 * near - far) / (12 * step)
        # The third and fourth differences. A kink anywhere in reach shows in one of them.
        bend = abs(far / 2 - near) + abs(far_ahead + far_back - 4 * (ahead + back))
        roughness, rounding = bend / step, self.epsilon * abs(self.at.values) / step

        is_finite = np.isfinite(roughness)
        moved = (roughness + abs(values) != 0) & np.isfinite(self.at.values)
        usual = np.median(abs(values[moved & is_finite])) if (moved & is_finite).any() else 0
        smooth = is_finite & (roughness <= 0.05 * np.maximum(abs(values), usual) + 8 * rounding)
        doubt = np.where(smooth, (roughness + rounding) / 2, 0)
        return _Slope(np.where(smooth, values, 0), doubt, smooth, moved)

    def _directions(self, by_element: bool) -> Iterator[Array]:
        if by_element:
            return (self.unit(int(element)) for element in np.flatnonzero(self.scale))
        count = 1 if self.is_brief else self.precision.projections
        return (self.random_direction() for _ in range(count * self.scale.any()))

    def _claimed(self, weights: Array, direction: Array) -> float:
        gradient = self.at.pull(weights)[self.index]
        return (
            0.0 if gradient is None else float(np.sum(gradient * direction, where=direction != 0))
        )

    def _judge(self, direction: Array, steps: Sequence[float], coverage: float) -> bool | _Wrong:
        """True if the gradient agrees, and False if no step can tell."""
        suspect: _Wrong | None = None
        for step in steps:
            slope = self.slope(direction, step)
            if slope is None:
                continue
            weights = self.weights * (slope.smooth & (suspect.slope.smooth if suspect else True))
            measured, claimed = weights @ slope.values, self._claimed(weights, direction)
            size = np.linalg.norm(weights * slope.values)
            tolerance = 2 * np.linalg.norm(weights * slope.doubt) + self.precision.rtol * size
            tolerance += self._rounding_of_gradient(weights, direction)
            error = abs(claimed - measured)

            if error > tolerance:
                if suspect and abs(weights @ suspect.slope.values - measured) < error / 4:
                    return suspect
                suspect = _Wrong(direction, step, weights, slope)
            elif not slope.moved.any():
                if claimed == 0:
                    return True
            elif tolerance <= self.precision.telling * size:
                is_covered = slope.smooth[slope.moved].mean() >= coverage
                if is_covered:
                    return True
        return False

    def _rounding_of_gradient(self, weights: Array, direction: Array) -> float:
        gradient = self.at.pull(weights)[self.index]
        if gradient is None:
            return 0.0
        usual = np.sqrt(np.mean(np.nan_to_num(gradient, posinf=0, neginf=0) ** 2))
        return float(4 * self.epsilon * usual * np.linalg.norm(direction))

    def narrow(self, wrong: _Wrong, is_at_sample: bool = True) -> Mismatch:
        """Halves the inputs, then the outputs, down to one entry of the Jacobian."""
        name, whole = self.at.function.input_names[self.index], wrong
        elements = np.flatnonzero(wrong.direction)
        while len(elements) > 1:
            first, second = np.array_split(elements, 2)
            part = self._restricted(wrong, first)
            if part and abs(self._error(part)) >= abs(self._error(wrong)) / 2:
                elements, wrong = first, part
            elif part := self._restricted(wrong, second):
                elements, wrong = second, part
            else:
                break
        if len(elements) == 1:
            single = self._judge(wrong.direction, self.precision.steps, 0)
            if isinstance(single, _Wrong):
                return self._entry(single, int(elements[0]), is_at_sample)
        measured = whole.weights @ whole.slope.values
        claimed = self._claimed(whole.weights, whole.direction)
        return Mismatch(f"{name}, along a random direction", None, measured, claimed, is_at_sample)

    def _restricted(self, wrong: _Wrong, elements: Array) -> _Wrong | None:
        direction = np.zeros(self.x.shape)
        direction.flat[elements] = wrong.direction.flat[elements]
        slope = self.slope(direction, wrong.step)
        return _Wrong(direction, wrong.step, wrong.weights * slope.smooth, slope) if slope else None

    def _error(self, wrong: _Wrong, weights: Array | None = None) -> float:
        weights = wrong.weights if weights is None else weights
        return float(self._claimed(weights, wrong.direction) - weights @ wrong.slope.values)

    def _entry(self, wrong: _Wrong, element: int, is_at_sample: bool) -> Mismatch:
        def only(outputs: Array, weights: Array) -> Array:
            kept = np.zeros_like(weights)
            kept[outputs] = weights[outputs]
            return kept

        outputs = np.flatnonzero(wrong.weights)
        while len(outputs) > 1:
            halves = np.array_split(outputs, 2)
            outputs = max(halves, key=lambda h: abs(self._error(wrong, only(h, wrong.weights))))
        weights, output = only(outputs, np.ones_like(wrong.weights)), None
        # A gradient that is not linear in dy may be right for each output alone.
        if len(outputs) and abs(self._error(wrong, weights)) > 4 * wrong.slope.doubt[outputs[0]] + (
            self.precision.rtol * abs(wrong.slope.values[outputs[0]])
        ):
            output = self.at.output_element(int(outputs[0]))
        else:
            weights = wrong.weights
        length = wrong.direction.flat[element]
        measured, claimed = weights @ wrong.slope.values, self._claimed(weights, wrong.direction)
        where = self.at.input_element(self.index, element)
        return Mismatch(where, output, measured / length, claimed / length, is_at_sample)
