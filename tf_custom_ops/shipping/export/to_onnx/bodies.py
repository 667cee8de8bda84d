"""Giving each loop and condition a body of its own, whose names occur nowhere else.

In TensorFlow a function has its own names, and may serve several nodes. In ONNX a body sees the
names around it, and belongs to one node. tf2onnx does nothing about the difference.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable
from typing import Any


def separate_bodies(graph: Any) -> None:
    """Changes a GraphDef in place."""
    originals = {function.signature.name: function for function in graph.library.function}
    copies: list[Any] = []
    numbers = itertools.count()

    def visit(nodes: Iterable[Any]) -> None:
        values = [value for node in nodes for value in node.attr.values()]
        for reference in [each for value in values for each in (value.func, *value.list.func)]:
            if reference.name in originals:
                copy = _with_prefix(originals[reference.name], f"body{next(numbers)}_")
                reference.name = copy.signature.name
                visit(copy.node_def)
                copies.append(copy)

    visit(graph.node)
    graph.ClearField("library")
    graph.library.function.extend(copies)


def _with_prefix(original: Any, prefix: str) -> Any:
    def renamed(reference: str) -> str:
        return re.sub(r"^\^?", rf"\g<0>{prefix}", reference)  # A control input starts with ^.

    function = type(original)()
    function.CopyFrom(original)
    for named in (function.signature, *function.signature.input_arg, *function.node_def):
        named.name = prefix + named.name
    for node in function.node_def:
        node.input[:] = [*map(renamed, node.input)]
    for results in (function.ret, function.control_ret):
        results.update({name: renamed(reference) for name, reference in results.items()})
    return function
