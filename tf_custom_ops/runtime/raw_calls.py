"""Calling an op by its registered name, with the arguments of another op's call."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from . import arguments, interfaces, tf_private


def call_op(op_name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the outputs by name. An argument that the op infers or lacks is passed over."""
    function, keywords, outputs = _function_of(op_name)
    results = function(**{key: given[name] for name, key in keywords.items() if name in given})
    return dict(zip(outputs, results if len(outputs) > 1 else [results]))


def attributes_of(op: Any, definition: Any) -> dict[str, Any]:
    return {attr.name: op.get_attr(attr.name) for attr in definition.attr}


def inputs_by_name(op: Any, definition: Any) -> dict[str, Any]:
    return by_name(op, definition.input_arg, op.inputs)


def by_name(op: Any, parts: Iterable[Any], tensors: Sequence[Any]) -> dict[str, Any]:
    """Groups one tensor for each of the op's inputs or outputs. A list's tensors become a list."""
    grouped, start = {}, 0
    for part in parts:
        end = start + interfaces.tensor_count(part, op.get_attr)
        grouped[part.name] = list(tensors[start:end]) if is_list(part) else tensors[start]
        start = end
    return grouped


def is_list(part: Any) -> bool:
    return bool(part.number_attr or part.type_list_attr)


@functools.cache
def _function_of(op_name: str) -> tuple[Callable[..., Any], dict[str, str], list[str]]:
    """A function that no edit redirects, its keyword for each argument, and its outputs' names."""
    definition = tf_private.op_definition(op_name)
    module = tf_private.generate_wrappers([definition], "direct")
    function = arguments.with_conversions(getattr(module, op_name.replace(">", "_")))
    names = {part.name for part in (*definition.input_arg, *definition.attr)}
    # TensorFlow adds an underscore to a name that Python reserves.
    keywords = {k if k in names else k[:-1]: k for k in inspect.signature(function).parameters}
    return function, keywords, [output.name for output in definition.output_arg]
