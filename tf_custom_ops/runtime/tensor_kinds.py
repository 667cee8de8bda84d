"""Converts ragged tensors, seeds, variables and states to and from an op's plain tensors."""

from __future__ import annotations

import collections
import numbers
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from . import handles, interfaces, seeds
from .results import make_picklable
from .signatures import SPLITS_SUFFIX, Signature


class _Input(NamedTuple):
    keyword: str
    where: str  # How an error names it.
    name: str
    is_list: bool
    dtype: int  # Zero if it has a type variable.
    type_attr: str


def needs_conversion(signature: Signature) -> bool:
    return bool(set(signature.kinds.values()) - {"broadcast"})


def implied_arguments(signature: Signature) -> set[str]:
    """The arguments of the raw op that follow from others, and so are no parameters."""
    ragged = [name for name in signature.inputs if signature.kinds.get(name) == "ragged"]
    return {*(name + SPLITS_SUFFIX for name in ragged), *signature.variable_types.values()}


def without_implied(doc: str, signature: Signature) -> str:
    """Removes from the raw op's docstring what the function neither takes nor returns."""
    splits = [name + SPLITS_SUFFIX for name, kind in signature.kinds.items() if kind == "ragged"]
    for name in (*splits, *signature.variable_types.values()):
        doc = re.sub(rf"\n( +){name}: .*(\n\1 .*)*|, {name}(?=[,)])", "", doc)
    return doc


def converting(
    inner: Callable[..., Any], keywords: Sequence[str], op: Any, signature: Signature
) -> Callable[..., Any]:
    """Wraps a function that has these keywords. The result takes every argument by keyword."""
    label = interfaces.declared_name(op.name)
    inputs = [
        _Input(key, f"{label}: {key}", part.name, bool(part.number_attr), part.type, part.type_attr)
        for key, part in zip(keywords, op.input_arg)
    ]
    variables, states, seeded, ragged = (
        [each for each in inputs if signature.kinds.get(each.name) == kind]
        for kind in ("variable", "state", "random", "ragged")
    )
    followers = [each for each in inputs if each.type_attr in signature.variable_types.values()]
    type_keywords = {*signature.variable_types.values()}.intersection(keywords)
    join = _joining_ragged(label, [part.name for part in op.output_arg], signature.kinds)
    has_outputs = bool(op.output_arg)

    # An optimizer calls this for every weight at every step, so it visits only what it must.
    def call(**arguments: Any) -> Any:
        is_traced = tf.inside_function()
        dtypes: dict[str | None, tf.DType] = {}  # For each type variable that a tf.Variable has.
        for key, where, name, is_list, _, _ in variables:
            found = []
            for given in _listed(arguments[key]) if is_list else (arguments[key],):
                variable = handles.variable_in(given, where)
                dtypes.setdefault(signature.variable_types.get(name), variable.dtype)
                found.append(handles.handle_of(variable, is_traced))
            arguments[key] = found if is_list else found[0]
        for key, where, *_ in states:
            variable = handles.variable_of_state(arguments[key], where)
            arguments[key] = handles.handle_of(variable, is_traced)
        for key, where, *_ in seeded:
            arguments[key] = _seed_tensor(arguments[key], where)
        for key, where, name, _, fixed, type_attr in ragged:
            rows = _as_ragged(
                arguments[key], tf.as_dtype(fixed) if fixed else dtypes.get(type_attr), where
            )
            arguments[key] = rows.values
            arguments[name + SPLITS_SUFFIX] = tf.cast(rows.row_splits, tf.int64)
        for key, where, _, is_list, _, type_attr in followers:
            given, dtype = arguments[key], dtypes.get(type_attr)
            if dtype is not None and is_list:
                arguments[key] = [_as_dtype(value, dtype, where) for value in _listed(given)]
            elif dtype is not None and getattr(given, "dtype", None) is not dtype:
                arguments[key] = _as_dtype(given, dtype, where)
        for key in type_keywords:
            arguments[key] = dtypes.get(key)
        results = inner(**arguments)
        # A tf.function runs such an op in any case, and could not return its tf.Operation.
        return None if is_traced and not has_outputs else join(results)

    return call


def _listed(given: Any) -> Sequence[Any]:
    return given if isinstance(given, (list, tuple)) else [given]


def _as_dtype(value: Any, dtype: tf.DType, where: str) -> Any:
    """TensorFlow would make a Python number a float32, whatever the variables' dtype."""
    if not tf.is_tensor(value):
        return tf.convert_to_tensor(value, dtype)
    if tf.as_dtype(value.dtype) != dtype:
        raise TypeError(
            f"{where} is {tf.as_dtype(value.dtype).name}, but must be {dtype.name} as the "
            "variable is"
        )
    return value


def _seed_tensor(seed: Any, where: str) -> tf.Tensor:
    """The op itself is stateless. One of TensorFlow's own random ops draws its seed."""
    if seed is None or isinstance(seed, numbers.Integral):
        return seeds.draw(None if seed is None else int(seed))
    if callable(getattr(seed, "next", None)):  # It is a keras.random.SeedGenerator.
        seed = seed.next()
    elif isinstance(seed, tf.random.Generator):
        seed = seed.uniform_full_int([2], tf.int64)
    tensor = tf.convert_to_tensor(seed, dtype_hint=tf.int64)
    if not (tensor.dtype.is_integer and tensor.shape.is_compatible_with([2])):
        raise TypeError(
            f"{where} must be None, an int or a pair of integers, but it is "
            f"{tensor.dtype.name} of the shape {tensor.shape}"
        )
    return tf.cast(tensor, tf.int64)


def _as_ragged(value: Any, dtype: tf.DType | None, where: str) -> tf.RaggedTensor:
    try:
        if isinstance(value, (list, tuple)) and any(map(tf.is_tensor, value)):
            lengths = [tf.shape(row, tf.int64)[0] for row in value]
            value = tf.RaggedTensor.from_row_lengths(tf.concat(value, 0), lengths)
        elif isinstance(value, (list, tuple)):
            value = tf.ragged.constant(value, dtype, ragged_rank=1)
        elif not isinstance(value, tf.RaggedTensor):
            value = tf.RaggedTensor.from_tensor(tf.convert_to_tensor(value, dtype_hint=dtype))
    except ValueError as error:
        raise ValueError(f"{where} must be a tf.RaggedTensor or a list of rows: {error}") from None
    if value.ragged_rank != 1:
        raise ValueError(
            f"{where} has {value.ragged_rank} ragged dimensions, but must have one. Make it "
            "with ragged_rank=1, or apply the op to its .values and use .with_values."
        )
    return value


def _joining_ragged(label: str, names: list[str], kinds: Collection[str]) -> Callable[[Any], Any]:
    """Returns a function that makes one tf.RaggedTensor of each output's values and splits."""
    ragged = [name for name in names if name in kinds]
    if not ragged:
        return lambda results: results
    splits_names = {name + SPLITS_SUFFIX for name in ragged}
    kept = [name for name in names if name not in splits_names]
    outputs = collections.namedtuple(label.replace(">", "_"), kept)  # type: ignore[misc]
    make_picklable([outputs])

    def join(results: Sequence[tf.Tensor]) -> Any:
        by_name = dict(zip(names, results))
        for name in ragged:
            splits = by_name.pop(name + SPLITS_SUFFIX)
            by_name[name] = tf.RaggedTensor.from_row_splits(by_name[name], splits, validate=False)
        return outputs(**by_name) if len(kept) > 1 else by_name[kept[0]]

    return join
