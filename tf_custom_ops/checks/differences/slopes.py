"""Measuring a function's slope by finite differences, and how far to trust it.

Five points along a direction give each output's slope, and show whether that output is smooth
there. Those that are not are left out, and the roughness of the others says how sure they are.
"""

from __future__ import annotations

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
