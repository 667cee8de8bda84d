"""The inputs on which an export is compared with its model: the caller's, or generated ones.

Nothing says which values a model accepts, so several kinds are offered, and the model picks.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ...base.errors import ExportError
from ...workers.arrays import Array, cast, describe_error, to_array

Specs = Mapping[str, tf.TensorSpec]
Sample = dict[str, Array]
Shape = tuple[int, ...]
# Given random numbers, a shape and the batch size, it returns float64 numbers.
_Filler = Callable[[np.random.Generator, Shape, int], Array]
_Kinds = tuple[tuple[_Filler, _Filler], ...]  # Each pair fills the real and the integer inputs.

# The size of an unknown first axis, and of any other. The later ones suit unusual models.
_SIZES = ((2, 48), (3, 60), (60, 60), (1, 256), (4, 4))
_MOST_ELEMENTS = 1 << 26
_WORDS = np.array([b"the", b"quick brown fox", "caf\u00e9".encode(), b"42", b""], object)


def generated(specs: Specs) -> Iterator[Iterator[Sample]]:
    """Groups of samples, the most telling first. In a group, only the kind of values differs."""
    if any(spec.shape.rank is None for spec in specs.values()):
        return
    rng = np.random.default_rng(0)
    ragged = _likely_row_splits(specs)
    attempts = [(_VARIED, ragged)] * bool(ragged) + [(_VARIED, {}), (_PLAIN, {})]
    for (kinds, splits), (batch, other) in itertools.product(attempts, _SIZES):
        shapes = {name: _shape(s, batch + (name in splits), other) for name, s in specs.items()}
        if (batch, other) == _SIZES[0] or sum(map(math.prod, shapes.values())) <= _MOST_ELEMENTS:
            fixed = {
                name: np.linspace(0, shapes[x][0], shapes[name][0]).astype(specs[name].dtype.name)
                for name, x in splits.items()
            }
            yield _of_each_kind(kinds, specs, shapes, fixed, batch, rng)


def given(samples: object, signatures: Mapping[str, Specs]) -> dict[str, list[Sample]]:
    """The caller's samples, each under all the signatures that it fits."""
    if not (isinstance(samples, list) and samples):
        raise ExportError(
            "samples must be a list of calls, each a tuple of arguments or a dict by input name, "
            "as in samples=[(images, boxes)]"
        )
    found: dict[str, list[Sample]] = {}
    for number, sample in enumerate(samples):
        problems = []
        for key, specs in signatures.items():
            try:
                fitted = _fitted(sample, specs)
            except (TypeError, ValueError) as error:
                listed = ", ".join(f"{n}: {s.dtype.name}{s.shape}" for n, s in specs.items())
                problems.append(f"{key} takes {listed} ({describe_error(error)})")
            else:
                found.setdefault(key, []).append(fitted)
        if len(problems) == len(signatures):
            raise ExportError(f"samples[{number}] does not fit the model: {'; '.join(problems)}")
    return found


def _fitted(sample: Any, specs: Specs) -> Sample:
    if not (isinstance(sample, Mapping) and set(sample) == set(specs)):
        values = _tensors_in(sample if isinstance(sample, tuple) else (sample,))
        if len(values) != len(specs):
            raise ValueError(f"the sample has {len(values)} tensors")
        sample = dict(zip(specs, values))
    fitted = {}
    for name, spec in specs.items():
        fitted[name] = to_array(tf.convert_to_tensor(sample[name], spec.dtype))
        if not spec.shape.is_compatible_with(fitted[name].shape):
            raise ValueError(f"the sample's {name} has the shape {fitted[name].shape}")
    return fitted


def _tensors_in(value: Any) -> list[Any]:
    """As `tf.nest.flatten`, but a list of plain numbers or strings is one tensor."""
    leaves = tf.nest.flatten(value, expand_composites=True)
    if isinstance(value, Mapping):
        return [tensor for key in sorted(value) for tensor in _tensors_in(value[key])]
    if isinstance(value, list) and all(map(np.isscalar, leaves)):
        return [value]
    if isinstance(value, (list, tuple)):
        return [tensor for item in value for tensor in _tensors_in(item)]
    return list(leaves)


def _likely_row_splits(specs: Specs) -> dict[str, str]:
    """A signature calls the parts of a ragged input x and x_1. This maps x_1 to x."""
    return {
        f"{name}_1": name
        for name, spec in specs.items()
        if spec.shape.rank
        and (after := specs.get(f"{name}_1"))
        and after.dtype.is_integer
        and after.shape.rank == 1
    }


def _shape(spec: tf.TensorSpec, first: int, other: int) -> Shape:
    return tuple(
        (other if axis else first) if n is None else n for axis, n in enumerate(spec.shape)
    )


def _of_each_kind(
    kinds: _Kinds,
    specs: Specs,
    shapes: Mapping[str, Shape],
    fixed: Sample,
    batch: int,
    rng: np.random.Generator,
) -> Iterator[Sample]:
    def filled(dtype: tf.DType, shape: Shape, reals: _Filler, integers: _Filler) -> Array:
        if dtype == tf.string:
            return np.asarray(rng.choice(_WORDS, shape), object)
        if dtype.is_bool:
            return np.asarray(rng.random(shape) < 0.5)
        values = (integers if dtype.is_integer else reals)(rng, shape, batch)
        imaginary = 1j * reals(rng, shape, batch) if dtype.is_complex else 0
        return cast(values + imaginary, dtype.as_numpy_dtype)

    for kind in kinds:
        yield {name: filled(s.dtype, shapes[name], *kind) for name, s in specs.items()} | fixed


def _normal(rng: np.random.Generator, shape: Shape, batch: int) -> Array:
    return rng.normal(size=shape)


def _boxes(rng: np.random.Generator, shape: Shape, batch: int) -> Array:
    """Corners in order, after an image's number if there are five columns."""
    if len(shape) < 2 or shape[-1] not in (4, 5):
        return _normal(rng, shape, batch)
    near, extent = rng.uniform(1, 16, (2, *shape[:-1], 2))
    numbers = _indices(rng, (*shape[:-1], shape[-1] - 4), 1)
    return np.concatenate([numbers, near, near + extent], -1)


def _fractions(rng: np.random.Generator, shape: Shape, batch: int) -> Array:
    return rng.uniform(0.1, 0.9, shape)


def _indices(rng: np.random.Generator, shape: Shape, batch: int) -> Array:
    return rng.integers(0, batch, shape)


def _counts(rng: np.random.Generator, shape: Shape, batch: int) -> Array:
    return rng.integers(1, 4, shape)


def _signed(rng: np.random.Generator, shape: Shape, batch: int) -> Array:
    return rng.integers(-100, 100, shape)


def _pixels(rng: np.random.Generator, shape: Shape, batch: int) -> Array:
    return rng.uniform(0, 255, shape)


def _ones(rng: np.random.Generator, shape: Shape, batch: int) -> Array:
    return np.ones(shape)


_VARIED: _Kinds = (
    (_boxes, _indices),
    (_normal, _signed),
    (_fractions, _counts),
    (_pixels, _pixels),
)
# These lead to ties, which runtimes may break differently, so they are a last resort.
_PLAIN: _Kinds = ((_indices, _indices), (_ones, _ones))
