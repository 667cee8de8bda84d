"""Calls that differ from a sound one in the ways that kernels forget to check."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from .arrays import Array, cast, is_inexact, widen
from .calls import Call

_MOST_COLUMNS = 8
_MOST_INPUTS = 8
_LARGEST_GROWN = 1 << 24
_INTEGERS = (0, -1, 1 << 16, 2**31 - 1, 2**31, -(2**31), 2**32, 2**63 - 1, -(2**63))
_FLOATS = (0.0, -1.0, math.nan, math.inf, -math.inf, 1e9, 3e38, 1e-40)

CAUSES = {
    "empty": "a division by a size, or a read of the first element, with no test for zero.",
    "rank": "no test of the rank before dim_size() or tensor<T, N>(). Eager calls do not run the "
    "shape function, so the kernel needs its own OP_REQUIRES.",
    "size": "no OP_REQUIRES that the inputs' sizes fit one another and the attributes.",
    "length": "a list of tensors is indexed with no test of its length. An optional input is an "
    "empty list when it is left out.",
    "value": "a value becomes an index, a size or a loop's bound with no test of its range. "
    "Write the test so that NaN fails it.",
    "attribute": "the attribute has no lower or upper bound, so a size or an index overflows, a "
    "divisor is zero, or a loop runs for ever. Give a count a limit too.",
}


@dataclass(frozen=True)
class Mutation:
    target: str  # An input or an attribute.
    kind: str  # One of CAUSES.
    words: str
    call: Call


def mutations(call: Call) -> Iterator[Mutation]:
    """Those of one target and kind come together. Values come first: real data has bad ones."""
    arrays = {i: x for i, x in enumerate(call.inputs) if isinstance(x, np.ndarray)}
    sizes = sorted({size for array in arrays.values() for size in array.shape})
    # An index that equals a size is the first one out of range.
    scalars = [*call.own_attrs().values(), *(x.item() for x in arrays.values() if x.size == 1)]
    bounds = sorted({*sizes, *(n for n in scalars if type(n) is int)})
    chosen = [(i, call.input_names[i], x) for i, x in list(arrays.items())[:_MOST_INPUTS]]
    for index, name, array in chosen:
        for words, changed in _values(name, array, bounds):
            yield Mutation(name, "value", words, call.with_inputs({index: changed}))
    for index, name, array in chosen:
        for kind, shape in _shapes(array.shape):
            words = f"{name} of shape {list(shape)} in place of {list(array.shape)}"
            yield Mutation(name, kind, words, call.with_inputs({index: _resized(array, shape)}))

    # Tests that the sizes match would stop an empty input that came alone.
    for size in sizes:
        emptied = {
            i: _resized(x, [0 if side == size else side for side in x.shape])
            for i, x in arrays.items()
            if size in x.shape
        }
        if len(emptied) > 1:
            words = " and ".join(
                f"{call.input_names[i]} of shape {list(x.shape)}" for i, x in emptied.items()
            )
            yield Mutation("the inputs", "empty", words, call.with_inputs(emptied))

    for count, name in {a.number_attr: a.name for a in call.definition.input_arg}.items():
        if length := call.attrs.get(count, 0):
            for other in dict.fromkeys([0, length - 1, length + 1]):
                words = f"a list of {other} for {name}, in place of {length}"
                yield Mutation(name, "length", words, call.with_length(count, other))

    counts = {arg.number_attr for arg in (*call.definition.input_arg, *call.definition.output_arg)}
    for attr in call.definition.attr:
        if attr.name in call.attrs and attr.name not in counts:
            for value in _attribute_values(attr, call.attrs[attr.name]):
                changed = call.with_attrs({attr.name: value})
                yield Mutation(attr.name, "attribute", f"{attr.name}={value!r}", changed)


def longer_calls(call: Call) -> Iterator[tuple[int, Call]]:
    """Tripled in each axis, if the inputs have one shape, so that these are likely to be sound."""
    shapes = {array.shape for array in call.inputs if len(array.shape)}
    if len(shapes) == 1 and call.has_only_arrays and call.input_bytes <= _LARGEST_GROWN:
        for axis in range(len(shapes.pop())):
            tripled = {
                i: np.concatenate([x] * 3, axis) for i, x in enumerate(call.inputs) if x.ndim
            }
            yield axis, call.with_inputs(tripled)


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


def _resized(array: Array, shape: Any) -> Array:
    """It keeps as many values in their places as it can, so that little else is wrong."""
    if not array.size:
        return np.full(shape, b"" if array.dtype == object else 0, array.dtype)
    if len(shape) != array.ndim:
        return np.resize(array, shape)
    return array[np.ix_(*(np.arange(new) % old for new, old in zip(shape, array.shape)))]


def _values(name: str, array: Array, bounds: list[int]) -> Iterator[tuple[str, Array]]:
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
        values = [
            -1,
            0,
            *bounds,
            int(array.max(initial=0)) + 1,
            10**6,
            *_INTEGERS,
            limits.min,
            limits.max,
        ]
        values = [
            int(value) for value in dict.fromkeys(values) if limits.min <= value <= limits.max
        ]
    elif array.dtype == object:
        values = [b"", b"\xff\x00" * 50]

    # Columns go one by one, since a test of the first, such as a box's image, would hide the rest.
    places: list[tuple[str, Any]] = [(f"{name}[...]" if array.ndim else name, ...)]
    if array.ndim and 1 < array.shape[-1] <= _MOST_COLUMNS:
        rest = "..., " * (array.ndim > 1)
        places += [(f"{name}[{rest}{i}]", (..., i)) for i in range(array.shape[-1])]
        if has_indices and array.ndim > 1:  # Then a finding names the column that is to blame.
            places.append(places.pop(0))
    elif array.size > 1:
        places.append((f"the last element of {name}", (-1,) * array.ndim))
    for words, place in places if array.size else []:
        for value in values:
            changed = array.copy()
            changed[place] = cast(value, array.dtype)
            yield f"{words} = {value!r}", changed


def _attribute_values(attr: Any, current: Any) -> list[Any]:
    extremes = {"int": _INTEGERS, "float": _FLOATS}
    values: list[Any] = []
    if attr.type in extremes:
        values = list(extremes[attr.type])
    elif attr.type in ("list(int)", "list(float)"):
        items = list(current)
        values = [[], items[:-1], [*items, *(items[-1:] or [1])]]
        for value in extremes[attr.type[5:-1]]:
            values.append([value] * len(items))
            values += [
                [*items[:i], value, *items[i + 1 :]] for i in range(len(items))[:_MOST_COLUMNS]
            ]
    elif attr.type == "bool":
        values = [not current]
    elif attr.type == "string":
        values = list(attr.allowed_values.list.s) or [b"", b"no such value"]
    distinct = {repr(value): value for value in values if value != current}
    return list(distinct.values())
