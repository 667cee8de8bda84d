"""`tf.vectorized_map` and Jacobians in one call, for ops whose signature starts with `...`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from . import interfaces, signatures, tf_private

# By registered name: whether each input starts with `...`. A reload can change that, while
# TensorFlow keeps the first version's definition.
_leading: dict[str, list[bool]] = {}


def add_rules(definitions: Iterable[Any]) -> None:
    for definition in definitions:
        signatures.record(definition)
        _leading.pop(definition.name, None)
        inputs = [*map(_starts_with_dots, definition.input_arg)]
        chosen = signatures.chosen_outputs(definition.name)
        outputs = [_starts_with_dots(x) and x.name not in chosen for x in definition.output_arg]
        # `...` anywhere else would grow too, in the middle of that tensor.
        elsewhere = any(
            "..." in (signatures.dimensions_of(argument) or "")[1:]
            for argument in definition.input_arg
        )
        if any(inputs) and all(outputs) and not elsewhere and not definition.is_stateful:
            _leading[definition.name] = inputs
            tf_private.set_batching_rule(definition.name, batched_inputs)


def batched_inputs(op_name: str, get_attr: Callable[[str], Any]) -> list[bool] | None:
    """Whether each input tensor starts with `...`. None for an op that is not batched."""
    if op_name not in _leading:
        return None
    return [
        leads
        for argument, leads in zip(tf_private.op_definition(op_name).input_arg, _leading[op_name])
        for _ in range(interfaces.tensor_count(argument, get_attr))
    ]


def _starts_with_dots(argument: Any) -> bool:
    return (signatures.dimensions_of(argument) or "").startswith("...")
