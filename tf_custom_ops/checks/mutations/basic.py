"""Calls that differ from a valid one in one value, shape, list length or attribute."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from ...workers.arrays import Array, cast, dtype_of, is_inexact, widen
from ..worker import Call
from .ragged import with_empty_rows

_MOST_COLUMNS = 8
_MOST_OF_A_LIST = 8
_LARGEST_GROWN = 1 << 24
_INTEGERS = (0, -1, 1 << 16, 2**31 - 1, 2**31, -(2**31), 2**32, 2**63 - 1, -(2**63))
_FLOATS = (0.0, -1.0, math.nan, math.inf, -math.inf, 1e9, 3e38, 2e-38)
_EXTREME = 1000


@dataclass(frozen=True)
class Growth:
    """Links a mutation that has an extreme number to the same mutation with milder numbers."""

    subject: str  # The input, attribute or dimension that has the number.
    series: str  # Equal for mutations that differ only in the number.
    factor: float  # How extreme the number is.
    at: Callable[[float], Mutation | None]  # Makes the mutation for another factor.


@dataclass(frozen=True)
class Mutation:
    target: str  # An input or an attribute.
    kind: str  # "value", "empty", "rank", "size", "length", "variable", "attribute" or "wide".
    words: str
    call: Call
    growth: Growth | None = None


def mutations(call: Call) -> Iterator[Mutation]:
    """Yields the mutations of one target and kind together.

    Bad values come first, since real data is most likely to have those.
    """
    arrays = call.arrays
    sizes = sorted({size for array in arrays.values() for size in array.shape})
    # An index that equals a size is the first one out of range.
    scalars = [*call.own_attrs().values(), *(x.item() for x in arrays.values() if x.size == 1)]
    bounds = sorted({*sizes, *(n for n in scalars if type(n) is int)})
    names, owners = call.input_names, [argument.name for argument in call.input_arguments()]
    chosen = [
        (i, names[i], x) for i, x in arrays.items() if i - owners.index(owners[i]) < _MOST_OF_A_LIST
    ]
    for index, name, array in chosen:
        for words, place, value in _values(name, array, bounds):
            yield _with_growth(functools.partial(_with_value, call, index, words, place), value)
    for index, name, array in chosen:
        for kind, shape in _shapes(array.shape):
            words = f"{name} of shape {list(shape)} in place of {list(array.shape)}"
            yield Mutation(name, kind, words, call.with_inputs({index: resized(array, shape)}))

    # An op that compares its inputs' sizes rejects a single empty input, so empty all that share a
    # size.
    for size in sizes:
        emptied = {
            i: resized(x, [0 if side == size else side for side in x.shape])
            for i, x in arrays.items()
            if size in x.shape
        }
        if len(emptied) > 1:
            words = " and ".join(
                f"{call.input_names[i]} of shape {list(x.shape)}" for i, x in emptied.items()
            )
            yield Mutation("the inputs", "empty", words, call.with_inputs(emptied))

    for words, changed in with_empty_rows(call):
        yield Mutation("the rows", "empty", words, changed)

    for count, name in {a.number_attr: a.name for a in call.definition.input_arg}.items():
        if length := call.attrs.get(count, 0):
            for other in dict.fromkeys([0, length - 1, length + 1]):
                words = f"a list of {other} for {name}, in place of {length}"
                yield Mutation(name, "length", words, call.with_length(count, other))

    yield from _variable_mutations(call, [i for i, _, _ in chosen if i in call.variables])

    for attr in call.definition.attr:
        if attr.name in call.attrs and attr.name not in call.list_length_attrs:
            yield from _attribute_mutations(call, attr)


def longer_calls(call: Call) -> Iterator[tuple[int, Call]]:
    """The call tripled along each axis. That is likely valid only if all shapes are equal."""
    shapes = {array.shape for array in call.arrays.values() if array.ndim}
    if len(shapes) == 1 and call.is_repeatable and call.input_bytes <= _LARGEST_GROWN:
        for axis in range(len(shapes.pop())):
            tripled = {i: np.concatenate([x] * 3, axis) for i, x in call.arrays.items() if x.ndim}
            yield axis, call.with_inputs(tripled)


def _variable_mutations(call: Call, indices: list[int]) -> Iterator[Mutation]:
    """A variable of another dtype, and one variable in the place of two."""
    names = call.input_names
    for index in indices:
        name, value = names[index], call.inputs[index]
        other = np.zeros(value.shape, np.int16 if value.dtype == np.int8 else np.int8)
        words = f"{name} of dtype {other.dtype} in place of {dtype_of(value).name}"
        yield Mutation(name, "variable", words, call.with_inputs({index: other}))
        if index != indices[0] and value.dtype == call.inputs[indices[0]].dtype:
            words = f"the same variable for {names[indices[0]]} and {name}"
            yield Mutation(name, "variable", words, replace(call, aliases={index: indices[0]}))


def _with_value(call: Call, index: int, words: str, place: Any, value: Any) -> Mutation:
    changed = call.inputs[index].copy()
    changed[place] = cast(value, changed.dtype)
    mutated = call.with_inputs({index: changed})
    return Mutation(call.input_names[index], "value", f"{words} = {_written(value)}", mutated)


def _written(value: Any) -> str:
    is_long = isinstance(value, bytes) and len(value) > _EXTREME
    return f"{value[:1]!r} * {len(value)}" if is_long else repr(value)


def _with_growth(make: Callable[[Any], Mutation], value: Any) -> Mutation:
    """A huge number may be a count, and a tiny one the step of a loop."""
    mutation = make(value)
    size = abs(value) if isinstance(value, (int, float)) else 1
    if not (0 < size < 1 / _EXTREME or _EXTREME < size < math.inf):
        return mutation
    power = 1 if size > 1 else -1

    def at(factor: float) -> Mutation:
        return make(type(value)(math.copysign(factor**power, value)))

    return replace(mutation, growth=Growth(mutation.target, at(2).words, size**power, at))


def _shapes(shape: tuple[int, ...]) -> Iterator[tuple[str, tuple[int, ...]]]:
    def along_each_axis(kind: str, *changes: Any) -> list[tuple[str, tuple[int, ...]]]:
        return [
            (kind, (*shape[:axis], change(size), *shape[axis + 1 :]))
            for axis, size in enumerate(shape)
            for change in changes
        ]

    ranks = [(), shape[1:], shape[:-1], (math.prod(shape),), (1, *shape), (*shape, 1), (*shape, 2)]
    cases = [
        *along_each_axis("empty", lambda _: 0),
        ("empty", (0,) * max(1, len(shape))),
        *(("rank", other) for other in ranks if len(other) != len(shape)),
        *along_each_axis(
            "size", lambda n: max(n - 1, 1), lambda n: n + 1, lambda _: 1, lambda n: 4 * n
        ),
    ]
    return (case for case in dict.fromkeys(cases) if case[1] != shape)


def resized(array: Array, shape: Any) -> Array:
    """Keeps as many values in their places as possible, so that only the shape is wrong."""
    if not array.size:
        return np.full(shape, b"" if array.dtype == object else 0, array.dtype)
    if len(shape) != array.ndim:
        return np.resize(array, shape)
    # The axes that shrink go first, so that no step is larger than the result.
    for axis in np.argsort(np.divide(shape, array.shape)):
        new, old = shape[axis], array.shape[axis]
        array = array if new == old else array.take(np.arange(new) % old, axis)
    return array


def _values(name: str, array: Array, bounds: list[int]) -> Iterator[tuple[str, Any, Any]]:
    """Yields a description, an index into the array, and a value to put there."""
    values: list[Any] = []
    has_indices = False
    if is_inexact(array):
        largest = float(tf.as_dtype(array.dtype).real_dtype.max)
        values = [math.nan, math.inf, -math.inf, -1.0, 0.0, 1e4, -1e4, 1e9, largest, -largest]
        is_whole = widen(array) == np.round(widen(array))
        if has_indices := bool(is_whole.all(axis=tuple(range(array.ndim - 1))).any()):
            values[:0] = map(float, bounds)  # A column of whole numbers may be indices.
        values = [value for value in values if not largest < abs(value) < math.inf]
    elif array.dtype.kind in "iu":
        limits = np.iinfo(array.dtype)
        past_largest = int(array.max(initial=0)) + 1
        values = [-1, 0, *bounds, past_largest, 10**6, *_INTEGERS, limits.min, limits.max]
        values = [int(n) for n in dict.fromkeys(values) if limits.min <= n <= limits.max]
    elif array.dtype == object:
        values = [b"", b"\xff\x00" * 50, b"a\xf0", b"a" * 5000]  # The third ends inside UTF-8.

    # Columns are also changed one by one. Otherwise the op's test of the first column, such as a
    # box's image number, would hide that it tests no other.
    places: list[tuple[str, Any]] = [(f"{name}[...]" if array.ndim else name, ...)]
    if array.ndim and 1 < array.shape[-1] <= _MOST_COLUMNS:
        rest = "..., " * (array.ndim > 1)
        places += [(f"{name}[{rest}{i}]", (..., i)) for i in range(array.shape[-1])]
        # With the whole array last, a finding names the faulty column.
        if has_indices and array.ndim > 1:
            places.append(places.pop(0))
    elif array.size > 1:
        places.append((f"the last element of {name}", (-1,) * array.ndim))
    for words, place in places if array.size else []:
        for value in values:
            yield words, place, value


def _attribute_mutations(call: Call, attr: Any) -> Iterator[Mutation]:
    current, extremes = call.attrs[attr.name], {"int": _INTEGERS, "float": _FLOATS}

    def with_value(value: Any) -> Mutation:
        changed = call.with_attrs({attr.name: value})
        return Mutation(attr.name, "attribute", f"{attr.name}={value!r}", changed)

    def with_elements(places: Collection[int], value: Any) -> Mutation:
        return with_value([value if i in places else item for i, item in enumerate(current)])

    found: list[Mutation] = []
    if attr.type in extremes:
        found = [_with_growth(with_value, value) for value in extremes[attr.type]]
    elif attr.type in ("list(int)", "list(float)"):
        items = list(current)
        found = [*map(with_value, [[], items[:-1], [*items, *(items[-1:] or [1])]])]
        everywhere = range(len(items))
        found += [
            _with_growth(functools.partial(with_elements, places), value)
            for value in extremes[attr.type[5:-1]]
            for places in (everywhere, *([i] for i in everywhere[:_MOST_COLUMNS]))
        ]
    elif attr.type == "bool":
        found = [with_value(not current)]
    elif attr.type == "string":
        found = [*map(with_value, list(attr.allowed_values.list.s) or [b"", b"no such value"])]
    distinct = {mutation.words: mutation for mutation in found}
    return (m for m in distinct.values() if m.call.attrs[attr.name] != current)
