"""Calling an op by its registered name, with the arguments of another op's call."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from . import arguments, interfaces, tf_private


def call_op(op_name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the outputs by name. An argument that the op infers or lacks is passed over."""
    function, keywords, outputs = _function_of(op_name)
    results = function(**{key: given[name] for name, key in keywords.items() if name in given})
    return dict(zip(outputs, results if len(outputs) > 1 else [results]))


def arguments_of(op: Any, definition: Any) -> dict[str, Any]:
    """The attributes and the inputs of `op` that `definition` has, by name."""
    attributes = {attr.name: op.get_attr(attr.name) for attr in definition.attr}
    return attributes | interfaces.by_name(definition.input_arg, op.get_attr, op.inputs)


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
