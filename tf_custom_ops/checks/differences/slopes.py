"""Measuring a function's slope by finite differences, and how far to trust it.

Five points along a direction give each output's slope, and show whether that output is smooth
there. Those that are not are left out, and the roughness of the others says how sure they are.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...workers.arrays import Array, epsilon, random_weights
from .linearization import REFUSALS, Linearization


@dataclass(frozen=True)
class Precision:
    steps: tuple[float, ...]  # Relative to the input's size. The most useful comes first.
    jitter: float  # How far `jittered` moves the point, relative to the input's size.
    rtol: float
    # A match with a larger share of the slope as its tolerance proves nothing.
    loosest_tolerance: float
    projections: int  # How many random directions are tried for a large input.


def _precision(eps: float) -> Precision:
    if eps < 1e-10:
        # The large steps are for float64 kernels that use float inside. No two steps round alike.
        return Precision((1e-6, 7.31e-6, 1.13e-3, 7.9e-3, 7e-9), 2**-12, 1e-5, 0.05, 2)
    if eps < 1e-5:
        return Precision((2**-8, 2**-10, 2**-12, 2**-5, 2**-14), 2**-4, 1e-3, 0.1, 3)
    return Precision((2**-4, 2**-3, 2**-5, 2**-6), 2**-2, 3 * eps, 0.5, 4)


@dataclass(frozen=True)
class Slope:
    """One measurement. The last four arrays have an element for each output element."""

    direction: Array
    step: float
    values: Array
    uncertainty: Array
    smooth: Array
    moved: Array

    @property
    def coverage(self) -> float:
        """The share of the outputs that moved and were smooth."""
        return float(self.smooth[self.moved].mean()) if self.moved.any() else 1.0


class SlopeMeter:
    """Measures how the outputs change when one input, the one at `index`, is moved."""

    def __init__(
        self, at: Linearization, index: int, rng: np.random.Generator, least_epsilon: float = 0.0
    ) -> None:
        self.at, self.index, self.rng = at, index, rng
        self.x = at.point[index].astype(np.float64)
        self.epsilon = max(at.epsilon, epsilon(at.point[index].dtype), least_epsilon)
        self.precision = _precision(self.epsilon)

        gradient = at.gradients(at.weights)[index]
        gradient = np.zeros_like(self.x) if gradient is None else gradient
        sizes = np.nan_to_num(abs(self.x), posinf=0)
        scale = np.maximum(sizes, np.median(sizes[sizes > 0]) if sizes.any() else 1)
        may_be_index = (self.x == np.round(self.x)) & (gradient == 0)
        scale = np.where(may_be_index, np.minimum(scale, np.maximum(1, sizes / 64)), scale)
        self.scale = scale * (np.isfinite(self.x) & np.isfinite(gradient))

    def unit(self, element: int) -> Array:
        direction = np.zeros(self.x.shape)
        direction.flat[element] = self.scale.flat[element] or 1
        return direction

    def random_direction(self) -> Array:
        return self.scale * random_weights(self.x.shape, np.float64, self.rng)

    def largest_step(self, direction: Array) -> float:
        """Inputs near zero say nothing of the function's scale, so they may move by a quarter."""
        return max(0.5, 0.25 / float(abs(direction).max()))

    def slope(self, direction: Array, step: float | None = None) -> Slope | None:
        """Returns None if the function refuses one of the points."""
        step, changes = step or self.precision.steps[0], []
        for multiple in (-2, -1, 1, 2):
            values = self.at.values_with(self.index, self.x + multiple * step * direction)
            if values is None:
                return None
            changes.append(values - self.at.values)
        far_back, back, ahead, far_ahead = changes
        near, far = ahead - back, far_ahead - far_back
        values = (8 * near - far) / (12 * step)
        # The third and fourth differences. A kink anywhere in reach shows in one of them.
        roughness = (abs(far / 2 - near) + abs(far_ahead + far_back - 4 * (ahead + back))) / step
        # If nothing has moved, a float64 op may have rounded the step away in a float inside it.
        coarseness = self.epsilon if np.any(changes) else max(self.epsilon, epsilon(np.float32))
        rounding = coarseness * np.maximum(abs(self.at.values), self.at.least_normal) / step

        is_finite = np.isfinite(roughness)
        moved = (roughness + abs(values) != 0) & np.isfinite(self.at.values)
        usual = np.median(abs(values[moved & is_finite])) if (moved & is_finite).any() else 0
        smooth = is_finite & (roughness <= 0.05 * np.maximum(abs(values), usual) + 8 * rounding)
        uncertainty = np.where(smooth, (roughness + rounding) / 2, 0)
        return Slope(direction, step, np.where(smooth, values, 0), uncertainty, smooth, moved)

    def is_smooth_at(self, element: int) -> bool:
        slope = self.slope(self.unit(element))
        return bool(slope and slope.smooth.all())

    def matters(self) -> bool:
        """Whether the outputs clearly depend on this input.

        Whole numbers may be indices, and so are not moved.
        """
        direction = self.random_direction() * (self.x != np.round(self.x))
        slope = self.slope(direction) if direction.any() else None
        return bool(slope and (abs(slope.values) > 10 * slope.uncertainty).any())

    def jittered(self) -> Linearization | None:
        """A random point nearby, without ties. Values only grow, so indices truncate the same."""
        shift = self.scale * self.precision.jitter * self.rng.uniform(0.2, 1, self.x.shape)
        try:
            moved = Linearization(self.at.function, self.at.with_input(self.index, self.x + shift))
        except REFUSALS:
            return None
        return moved if np.isfinite(moved.values).any() else None


@dataclass(frozen=True)
class Reading:
    """The measured and the claimed slope of a weighted sum of the smooth outputs."""

    slope: Slope
    weights: Array
    measured: float
    claimed: float
    tolerance: float
    sharp_tolerance: float  # The tolerance without the rounding of outputs that did not move.

    @property
    def size(self) -> float:
        return float(np.linalg.norm(self.weights * self.slope.values))

    @property
    def error(self) -> float:
        return abs(self.claimed - self.measured)

    def distance(self, other: Reading) -> float:
        return float(
            abs(self.weights * other.slope.smooth @ (self.slope.values - other.slope.values))
        )


class Reader(SlopeMeter):
    largest_confirmed = 0.0  # The steepest slope that the gradient has matched so far.

    def _read(self, direction: Array, step: float) -> Reading | None:
        slope = self.slope(direction, step)
        return self._weigh(slope, self.at.weights * slope.smooth) if slope else None

    def _weigh(self, slope: Slope, weights: Array) -> Reading:
        gradient = self.at.gradients(weights)[self.index]
        gradient = np.zeros(self.x.shape) if gradient is None else gradient
        claimed = np.sum(gradient * slope.direction, where=slope.direction != 0)
        usual = np.sqrt(np.mean(np.nan_to_num(gradient, posinf=0, neginf=0) ** 2))
        slack = (
            self.precision.rtol * np.linalg.norm(weights * slope.values)
            + 4 * self.epsilon * usual * np.linalg.norm(slope.direction)  # The gradient's rounding.
        )
        tolerance, sharp = (
            float(2 * np.linalg.norm(weights * uncertainty) + slack)
            for uncertainty in (slope.uncertainty, slope.uncertainty * slope.moved)
        )
        measured = float(weights @ slope.values)
        return Reading(slope, weights, measured, float(claimed), tolerance, sharp)

    def _confirms(self, reading: Reading) -> bool:
        if not reading.slope.moved.any():
            return reading.claimed == 0
        if not any(
            reading.error <= tolerance <= self.precision.loosest_tolerance * reading.size
            for tolerance in (reading.tolerance, reading.sharp_tolerance)
        ):
            return False
        self.largest_confirmed = max(self.largest_confirmed, reading.size)
        return True

    def _usual_readings(self, direction: Array) -> list[Reading]:
        readings = (self._read(direction, step) for step in self.precision.steps)
        return [reading for reading in readings if reading and reading.slope.coverage >= 0.5]

    def _large_readings(self, direction: Array) -> Iterator[Reading]:
        """Readings at doubling steps, since a large output rounds away a small step's effect."""
        last = max(self._usual_readings(direction), key=lambda r: r.slope.step, default=None)
        while last:
            yield last
            step = 2 * last.slope.step
            reading = self._read(direction, step) if step <= self.largest_step(direction) else None
            if not reading or reading.slope.coverage < 0.5:
                return
            # If the smaller step rules this slope out, a jump or a kink lies in between.
            if last.distance(reading) > 2 * (last.tolerance + reading.sharp_tolerance):
                return
            last = reading

    def _largest_error(self, direction: Array) -> float | None:
        """An upper bound on the gradient's error, or None if no slope can be measured."""
        return min((r.error + r.tolerance for r in self._usual_readings(direction)), default=None)

    def _claims_no_slope(self) -> bool:
        """Whether the gradient is zero but for rounding, which does not scale with dy."""
        gradient = self.at.gradients(self.at.weights)[self.index]
        if gradient is None or not gradient.any():
            return True
        noise = max(
            np.linalg.norm(
                self.at.gradients(self.at.weights * factor)[self.index] / factor - gradient
            )
            for factor in (0.61, 0.77, 0.93, 1.19, 1.37, 1.71)
        )
        return bool(np.linalg.norm(gradient) <= 4 * noise)
