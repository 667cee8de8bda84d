"""The gradient of an op whose signature has `.Gradient("OtherOp")`. Names connect the two ops."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from ..base.errors import LoadError
from ..inspection import Registrations
from . import interfaces, signatures, tf_private
from .interfaces import by_name, is_list
from .raw_calls import arguments_of, call_op
from .signatures import SPLITS_SUFFIX

_INT64 = tf.int64.as_datatype_enum


class _Wiring(NamedTuple):
    takes: dict[str, str]  # For inputs of the gradient op: the output whose gradient each one is.
    gives: dict[str, str]  # For its outputs: the input whose gradient each one is.


def check(library: Registrations, name: str, gradient_name: str) -> None:
    """Raises LoadError unless the op that `.Gradient` names fits the op."""
    serialized = dict(zip(library.ops, library.definitions))
    try:
        if gradient_name not in serialized:
            raise ValueError("this library has no such op. Build both ops together")
        _connect(
            *(tf_private.parse_op(bytes.fromhex(serialized[n])) for n in (name, gradient_name))
        )
    except ValueError as error:
        raise LoadError(f'{name} has .Gradient("{gradient_name}"), but {error}.') from None


def gradient(op: Any, *output_gradients: Any) -> dict[str, Any]:
    signature, definition = signatures.signature_of(op.type), tf_private.op_definition(op.type)
    assert signature
    name = interfaces.prefix_of(op.type) + signature.gradient
    wiring = _wiring_of(op.type, name)
    gradients = by_name(definition.output_arg, op.get_attr, output_gradients)
    given = arguments_of(op, definition)
    given |= by_name(definition.output_arg, op.get_attr, op.outputs)
    for taker, output in wiring.takes.items():
        given[taker] = gradients[output]
        given.setdefault(taker + SPLITS_SUFFIX, given.get(output + SPLITS_SUFFIX))
    results = call_op(name, given)
    return {partner: results[output] for output, partner in wiring.gives.items()}


@functools.cache
def _wiring_of(op_name: str, gradient_name: str) -> _Wiring:
    return _connect(*map(tf_private.op_definition, (op_name, gradient_name)))


def _connect(op: Any, backward: Any) -> _Wiring:
    tensors = {part.name: part for part in (*op.input_arg, *op.output_arg)}
    inputs, outputs = map(_without_row_splits, (backward.input_arg, backward.output_arg))
    others = [part for part in inputs if part.name not in tensors]
    wiring = _Wiring(
        _pair(others, floating(op, op.output_arg), "input", "output"),
        _pair(outputs, floating(op, op.input_arg), "output", "input"),
    )
    if not wiring.takes:
        raise ValueError("that op takes no output's gradient. Give it an input such as dy, for y")
    partners = wiring.takes | wiring.gives
    for part in (*inputs, *outputs):
        if is_list(part) != is_list(partner := tensors[partners.get(part.name, part.name)]):
            length = partner.number_attr or part.number_attr
            raise ValueError(
                f"only one of its {part.name} and {op.name}'s {partner.name} is a list or optional"
                f'. Give both a length, as in "{part.name}: {length} * T[n]"'
            )
    known = {attr.name for attr in op.attr}
    for part in backward.input_arg:
        known |= {part.type_attr, part.number_attr, part.type_list_attr}
    for attr in backward.attr:
        if attr.name not in known:  # A default would hide a misspelt name.
            raise ValueError(f"{op.name} has no attribute {attr.name} to pass to it")
    return wiring


def _without_row_splits(parts: Sequence[Any]) -> list[Any]:
    """The gradient of a ragged tensor has that tensor's row splits."""
    splits = {part.name + SPLITS_SUFFIX for part in parts}
    return [part for part in parts if not (part.name in splits and part.type == _INT64)]


def floating(op: Any, parts: Sequence[Any]) -> list[str]:
    allowed = {attr.name: attr.allowed_values.list.type for attr in op.attr}
    return [
        part.name
        for part in parts
        if any(
            dtype.is_floating or dtype.is_complex
            for dtype in map(tf.as_dtype, allowed.get(part.type_attr, [part.type]))
        )
    ]


def _pair(parts: Sequence[Any], names: list[str], side: str, other_side: str) -> dict[str, str]:
    """For each part, the tensor among `names` whose gradient it is."""
    if len(parts) == len(names) == 1:
        return {parts[0].name: names[0]}
    forms = ("d{}", "d_{}", "{}_grad", "grad_{}")
    spellings = {form.format(name): name for form in forms for name in names}
    for part in parts:
        if part.name not in spellings:
            raise ValueError(
                f"its {side} {part.name} matches nothing. Name the gradient of an {other_side} "
                f"after it: {', '.join(f'd{name}' for name in names) or 'none is floating-point'}"
            )
    return {part.name: spellings[part.name] for part in parts}
