"""`tf.vectorized_map` and Jacobians in one call, for a `TFOPS_OP` that has `.Batched()`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from . import interfaces, signatures, tf_private


def add_rules(definitions: Iterable[Any]) -> None:
    for definition in definitions:
        signatures.record(definition)
        signature = signatures.signature_of(definition.name)
        if signature and signature.is_batched:
            tf_private.set_batching_rule(definition.name, batched_inputs)


def is_withdrawn(op_name: str, edited: Any) -> bool:
    """Whether an edit's OpDef drops the clause, which graphs of this op may have relied on."""
    before, after = signatures.signature_of(op_name), signatures.read(edited)
    return bool(before and before.is_batched and not (after and after.is_batched))


def batched_inputs(op_name: str, get_attr: Callable[[str], Any]) -> list[bool] | None:
    """Whether each input tensor starts with `...`. None for an op that takes the loop."""
    signature = signatures.signature_of(op_name)
    if not (signature and signature.is_batched):
        return None
    return [
        signature.inputs[argument.name][:1] == ["..."]
        for argument in tf_private.op_definition(op_name).input_arg
        for _ in range(interfaces.tensor_count(argument, get_attr))
    ]
