"""A function at one point: its values nearby, and its gradient there."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from ...workers.arrays import (
    Array,
    cast,
    element_name,
    epsilon,
    is_float,
    random_weights,
    to_array,
    to_tensor,
)

# A function raises one of these for a point outside its domain.
REFUSALS = (tf.errors.OpError, ValueError, ArithmeticError, AssertionError)


@dataclass(frozen=True)
class Function:
    apply: Callable[[Sequence[tf.Tensor]], dict[str, tf.Tensor]]
    input_names: list[str]
    reset_timer: Callable[[], None]
    seed: int
    keeps_dtypes: bool = False  # Whether it must not be tried in a wider dtype.
    # If given, finite differences use these values in place of the outputs of `apply`.
    reference_values: Callable[[Sequence[Array]], list[Array]] | None = None

    def in_real_numbers(self, point: Sequence[Array]) -> tuple[Function, list[Array]]:
        """A complex tensor becomes a real one, with its two parts along a new last axis."""
        is_complex = [array.dtype.kind == "c" for array in point]

        def apply(tensors: Sequence[tf.Tensor]) -> dict[str, tf.Tensor]:
            joined = [
                tf.complex(t[..., 0], t[..., 1]) if c else t for t, c in zip(tensors, is_complex)
            ]
            return {
                name: tf.stack([tf.math.real(y), tf.math.imag(y)], -1) if y.dtype.is_complex else y
                for name, y in self.apply(joined).items()
            }

        def reference_values(arrays: Sequence[Array]) -> list[Array]:
            assert self.reference_values
            joined = [a[..., 0] + 1j * a[..., 1] if c else a for a, c in zip(arrays, is_complex)]
            return [_parts(array) for array in self.reference_values(joined)]

        real = replace(
            self, apply=apply, reference_values=reference_values if self.reference_values else None
        )
        return real, [_parts(array) for array in point]


class WrongForm(Exception):
    """A gradient has another shape or dtype than its input."""

    def __init__(self, name: str, quality: str, expected: Any, actual: Any) -> None:
        super().__init__(f"The gradient of {name} has the {quality} {actual}, not {expected}.")
        self.fields = {"where": name, "expected": expected, "actual": actual}


class Linearization:
    """A function at a point. Its floating-point outputs are joined into one float64 vector."""

    def __init__(self, function: Function, point: Sequence[Array]) -> None:
        self.function, self.point = function, list(point)
        self._tensors = [to_tensor(array) for array in point]
        self.sources = [i for i, array in enumerate(point) if is_float(array)]
        with tf.GradientTape(persistent=True) as self._tape:
            self._tape.watch([self._tensors[i] for i in self.sources])
            outputs = function.apply(self._tensors)
        self._kept = [y.dtype.is_floating for y in outputs.values()]
        self.outputs = {name: y for name, y in outputs.items() if y.dtype.is_floating}
        self._dtypes = [y.dtype.as_numpy_dtype for y in self.outputs.values()]
        self._sizes = [int(np.prod(y.shape)) for y in self.outputs.values()]
        self.epsilon = max(map(epsilon, self._dtypes), default=0.0)
        # Below this size, float16 rounds to fixed steps.
        self.least_normal = 2.0**-14 if np.float16 in self._dtypes else 0.0
        if function.reference_values:
            self.values = self._flatten(function.reference_values(self.point))
        else:
            self.values = self._flatten([to_array(y) for y in outputs.values()])
        # Every floating-point type holds bfloat16's values exactly.
        rng, coarsest = np.random.default_rng(function.seed), tf.bfloat16.as_numpy_dtype
        self.weights = random_weights(self.values.size, coarsest, rng).astype(np.float64)
        self._last_gradients: tuple[Array, list[Array]] | None = None

    def with_input(self, index: int, value: Array) -> list[Array]:
        return [cast(value, x.dtype) if i == index else x for i, x in enumerate(self.point)]

    def values_with(self, index: int, value: Array) -> Array | None:
        """The outputs with one input changed, or None if that is refused or changes shapes."""
        point = self.with_input(index, value)
        try:
            if self.function.reference_values:
                return self._flatten(self.function.reference_values(point))
            outputs = self.function.apply([to_tensor(array) for array in point])
            return self._flatten([to_array(y) for y in outputs.values()])
        except REFUSALS:
            return None

    def split(self, vector: Array) -> list[Array]:
        """Splits a joined vector back into the outputs' shapes and dtypes."""
        parts = np.split(vector, np.cumsum(self._sizes)[:-1])
        shapes = [y.shape for y in self.outputs.values()]
        return [cast(p.reshape(s), dtype) for p, s, dtype in zip(parts, shapes, self._dtypes)]

    def gradients(self, weights: Array) -> list[Array]:
        """The gradient of `weights @ values` for each input, or None where it has none."""
        if self._last_gradients is None or not np.array_equal(self._last_gradients[0], weights):
            self.function.reset_timer()
            found = self._tape.gradient(
                list(self.outputs.values()),
                {i: self._tensors[i] for i in self.sources},
                [to_tensor(part) for part in self.split(weights)],
            )
            self._last_gradients = (
                weights,
                [self._checked(i, found.get(i)) for i in range(len(self.point))],
            )
        return self._last_gradients[1]

    def widest(self, indices: Sequence[int]) -> Linearization:
        """The same point with these inputs in float64, or else float32, if the ops allow it."""
        for point in self._wider_points(indices):
            try:
                wide = Linearization(self.function, point)
                if all(wide.gradients(wide.weights)[index] is not None for index in indices):
                    return wide
            except (tf.errors.OpError, TypeError, ValueError):
                continue
        return self

    def input_element(self, index: int, element: int) -> str:
        return element_name(self.function.input_names[index], self.point[index].shape, element)

    def output_element(self, element: int) -> str:
        position = int(np.searchsorted(np.cumsum(self._sizes), element, side="right"))
        name, output = list(self.outputs.items())[position]
        return element_name(name, tuple(output.shape), element - sum(self._sizes[:position]))

    def _wider_points(self, indices: Sequence[int]) -> Iterator[list[Array]]:
        for dtype in () if self.function.keeps_dtypes else (np.float64, np.float32):
            if any(epsilon(self.point[index].dtype) > epsilon(dtype) for index in indices):
                for chosen in dict.fromkeys([tuple(self.sources), tuple(indices)]):
                    yield [
                        cast(x, dtype) if i in chosen and epsilon(x.dtype) > epsilon(dtype) else x
                        for i, x in enumerate(self.point)
                    ]

    def _flatten(self, outputs: Sequence[Array]) -> Array:
        kept = [np.asarray(y, np.float64) for y, keep in zip(outputs, self._kept) if keep]
        if [y.shape for y in kept] != [tuple(y.shape) for y in self.outputs.values()]:
            raise ValueError("the outputs have changed their shapes")
        return np.concatenate([np.zeros(0), *(y.ravel() for y in kept)])

    def _checked(self, index: int, gradient: Any) -> Array:
        if gradient is None:
            return None
        array, wanted = to_array(tf.convert_to_tensor(gradient)), self.point[index]
        name = self.function.input_names[index]
        if array.shape != wanted.shape:
            raise WrongForm(name, "shape", list(wanted.shape), list(array.shape))
        if array.dtype != wanted.dtype:
            raise WrongForm(name, "dtype", wanted.dtype.name, array.dtype.name)
        return array.astype(np.float64)


def _parts(array: Array) -> Array:
    return np.stack([array.real, array.imag], -1) if np.iscomplexobj(array) else array
