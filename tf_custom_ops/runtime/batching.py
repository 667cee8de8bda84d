"""`tf.vectorized_map` and Jacobians in one call, for a `TFOPS_OP` that has `.Batched()`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ..base.errors import Error
from . import derived_gradients, interfaces, signatures, tf_private


def add_rules(op_names: Iterable[str]) -> None:
    for name in op_names:
        signature = signatures.signature_behind(name)
        if _is_batched(signature) or _has_resources(signature):
            tf_private.set_batching_rule(name, batched_inputs)


def is_withdrawn(op_name: str, edited: signatures.Signature | None) -> bool:
    """Whether an edit drops `.Batched()`, which graphs of this op may have relied on."""
    return _is_batched(signatures.signature_of(op_name)) and not _is_batched(edited)


def _is_batched(signature: signatures.Signature | None) -> bool:
    return bool(signature and signature.is_batched)


def _has_resources(signature: signatures.Signature | None) -> bool:
    return bool(signature and {"variable", "state"} & {*signature.kinds.values()})


def batched_inputs(op_name: str, get_attr: Callable[[str], Any]) -> list[bool] | None:
    """Whether each input tensor starts with `...`. Returns None for an op that needs a loop."""
    signature = signatures.signature_behind(op_name)
    if _has_resources(signature):
        raise Error(
            f"{interfaces.declared_name(op_name)} has a variable or a state, so tf.vectorized_map "
            "would run it too often or too seldom. Use tf.map_fn, or for a Jacobian pass "
            "experimental_use_pfor=False."
        )
    if not (signature and signature.is_batched):
        return None
    parts = interfaces.for_each_tensor(tf_private.op_definition(op_name).input_arg, get_attr)
    # Every output starts with `...`.
    lacking = {name for name, dims in signature.inputs.items() if dims[:1] != ["..."]}
    if signatures.is_derivative(op_name):
        seeds, results = derived_gradients.partners(op_name, get_attr)
        parts[-len(seeds) :] = seeds
        if any(part.name in lacking for part in results):
            return None  # That gradient would be summed over the batch.
    return [part.name not in lacking for part in parts]
