"""`tf.vectorized_map` and Jacobians in one call, for a `TFOPS_OP` that has `.Batched()`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from . import interfaces, signatures, tf_private


def add_rules(op_names: Iterable[str]) -> None:
    for name in op_names:
        if _is_batched(_signature_behind(name)):
            tf_private.set_batching_rule(name, batched_inputs)


def is_withdrawn(op_name: str, edited: signatures.Signature | None) -> bool:
    """Whether an edit drops `.Batched()`, which graphs of this op may have relied on."""
    return _is_batched(signatures.signature_of(op_name)) and not _is_batched(edited)


def _signature_behind(op_name: str) -> signatures.Signature | None:
    return signatures.signature_of(op_name.removesuffix(signatures.DERIVATIVE_SUFFIX))


def _is_batched(signature: signatures.Signature | None) -> bool:
    return bool(signature and signature.is_batched)


def batched_inputs(op_name: str, get_attr: Callable[[str], Any]) -> list[bool] | None:
    """Whether each input tensor starts with `...`. Returns None for an op that needs a loop."""
    signature = _signature_behind(op_name)
    if not (signature and signature.is_batched):
        return None
    inputs = [
        signature.inputs[argument.name][:1] == ["..."]
        for argument in tf_private.op_definition(op_name).input_arg
        if argument.name in signature.inputs
        for _ in range(interfaces.tensor_count(argument, get_attr))
    ]
    if not signatures.is_derivative(op_name):
        return inputs
    roles, tensors = get_attr("tfops_seed_roles"), get_attr("tfops_seed_tensors")
    # The gradient of an input without `...` would be summed over the batch.
    if 0 in roles and not all(inputs[number] for number in get_attr("tfops_wanted")):
        return None
    return [*inputs, *(role == 0 or inputs[number] for role, number in zip(roles, tensors))]
