"""Comparing the slope that a gradient claims along a direction with the measured slope."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...workers.arrays import Array
from .slopes import Slope, SlopeMeter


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
