"""Which pixels a coordinate reads, in stock TensorFlow ops that round as the kernel does."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ...common.stock.tensors import clip, new_axes

TAPS = {"nearest": 1, "bilinear": 2, "bicubic": 4}
FAR = 2.0**30  # Beyond any map, both as a flow and as a grid's coordinate.
# Each tap's weight as a polynomial in the position's fraction, with the highest power first.
_POLYNOMIALS: dict[int, list[list[float]]] = {
    1: [[1]],
    2: [[-1, 1], [1, 0]],
    4: [[-0.75, 1.5, -0.75, 0], [1.25, -2.25, 0, 1], [-1.25, 1.5, 0.75, 0], [0.75, -0.75, 0, 0]],
}


class Axis(NamedTuple):
    """The x, y or z of a call."""

    size: Any
    taps: int
    padding: str
    is_flow: bool
    align_corners: bool
    derivative: int

    def find_taps(self, given: tf.Tensor, origin: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns indices and weights, each `[taps, points]`. A flow starts from `origin`."""
        real, reflects = given.dtype, self.padding == "reflection"
        last = tf.cast(self.size, real) - 1
        span = last + int(not self.align_corners)
        scale = tf.ones([], real) if self.is_flow else span * 0.5
        round_trip = tf.maximum(2 * span, 1)

        is_number = tf.abs(given) < np.inf if reflects else tf.abs(given) >= 0
        given = tf.where(is_number, given, tf.zeros_like(given))
        if reflects:
            given = _remainder(given, round_trip) if self.is_flow else _modulo_four(given)
        given = clip(given, -FAR, FAR)
        if self.is_flow:
            x = given + tf.cast(origin, real)
        else:
            x = _rounded(_rounded(given + 1) * scale) + self._edge

        direction = tf.ones_like(x)
        if self.taps < 4 and self.padding != "zeros":
            if reflects:
                x, direction = self._reflect(x, round_trip)
            direction *= tf.cast(tf.minimum(x, last - x) > 0, real)
            x = clip(x, 0, last)
        elif not reflects:
            direction = tf.cast((x >= -3) & (x <= last + 3), real)
            x = clip(x, -3, last + 3)
        low = _round_half_to_even(x) if self.taps == 1 else tf.floor(x)

        index = low + tf.constant(np.arange(self.taps)[:, None] - (self.taps == 4), real)
        if self.taps == 4 and reflects:
            index, _ = self._reflect(index, round_trip)
        inside = clip(index, 0, last)
        weights = self._weights(x - low) * tf.cast(is_number, real)
        if self.derivative:
            weights *= direction * scale ** min(self.derivative, self.taps)
        if self.padding == "zeros":
            weights *= tf.cast(tf.abs(inside - index) < 0.5, real)
        return tf.cast(inside, tf.int32), weights

    @property
    def _edge(self) -> float:
        return 0.0 if self.align_corners else -0.5

    def _reflect(self, x: tf.Tensor, round_trip: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Also returns -1 where the result moves against x, and elsewhere 1."""
        distance = tf.abs(_rounded(x) - self._edge)
        # A divisor that depends on the values cannot be turned into a factor.
        trips = tf.floor(distance / tf.maximum(-distance, round_trip))
        out = tf.abs(distance - trips * round_trip)
        back = round_trip - out
        side, turn = (1 - 2 * tf.cast(flips, x.dtype) for flips in (x < self._edge, out > back))
        return tf.minimum(out, back) + self._edge, side * turn

    def _weights(self, fraction: tf.Tensor) -> tf.Tensor:
        terms = np.array([np.polyder(row, self.derivative) for row in _POLYNOMIALS[self.taps]])
        weights = tf.zeros_like(new_axes(fraction, 0)) + np.zeros([self.taps, 1])
        for column in terms.T:
            weights = weights * fraction + tf.constant(column[:, None], fraction.dtype)
        return weights


def _rounded(values: tf.Tensor) -> tf.Tensor:
    """Changes nothing, but keeps the converters from merging the constants before and after."""
    return tf.maximum(values, -(2.0**100))


def _round_half_to_even(x: tf.Tensor) -> tf.Tensor:
    low = tf.floor(x)
    is_odd = low > 2 * tf.floor(low * 0.5)
    return low + tf.cast((x - low > 0.5) | ((x - low >= 0.5) & is_odd), x.dtype)


def _modulo_four(values: tf.Tensor) -> tf.Tensor:
    sizes = tf.abs(values)
    return _with_sign_of(values, sizes - 4 * tf.floor(sizes * 0.25))


def _remainder(values: tf.Tensor, period: tf.Tensor) -> tf.Tensor:
    """C's `fmod`, by long division. tf2onnx turns TensorFlow's own into a formula that rounds."""
    sizes = tf.abs(values)
    largest = tf.reduce_max(sizes)
    (step,) = tf.while_loop(lambda step: 2 * step <= largest, lambda step: (2 * step,), (period,))
    _, sizes = tf.while_loop(
        lambda step, _: step >= period,
        lambda step, rest: (step * 0.5, rest - step * tf.cast(rest >= step, rest.dtype)),
        (step, sizes),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None])),
    )
    return _with_sign_of(values, sizes)


def _with_sign_of(values: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
    return sizes * (1 - 2 * tf.cast(values < 0, values.dtype))
