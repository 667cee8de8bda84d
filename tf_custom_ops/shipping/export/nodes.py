"""How an exported model describes a node that one of our libraries runs."""

from __future__ import annotations

import urllib.parse
from typing import Any, NamedTuple

import tensorflow as tf

from ...base.errors import ExportError
from ...runtime import interfaces, tf_private


class HostedOp(NamedTuple):
    label: str  # Of the library that runs it.
    name: str  # As its source declares it.


class NoStandardOperator(ExportError):
    """Some custom ops are not hosted, and standard operators would not give their values.

    Attributes:
        ops: The reason for each, by its name in TensorFlow.
    """

    def __init__(self, ops: dict[str, str]) -> None:
        reasons = (f"{interfaces.declared_name(name)}: {why}" for name, why in ops.items())
        super().__init__(f"Standard ONNX operators cannot replace {'; '.join(reasons)}.")
        self.ops = ops

    def __reduce__(self) -> tuple[Any, ...]:
        return NoStandardOperator, (self.ops,)


def attributes_text(node: Any) -> str:
    """All of a NodeDef's attributes, as kernels/hosts/common/attributes.h reads them."""
    values = interfaces.attribute_values(tf_private.op_definition(node.op), node.attr)
    return " ".join(f"{name}={_written(value)};" for name, value in values.items())


def _written(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_written, value))
    if isinstance(value, bytes):
        return f"'{urllib.parse.quote(value)}'"
    if isinstance(value, float):
        return f"{value:.9g}"  # Nine digits tell any two float32 numbers apart.
    return str(value.name) if isinstance(value, tf.DType) else str(value).lower()
