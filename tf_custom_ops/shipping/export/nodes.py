"""How an exported model describes a node that one of our libraries runs."""

from __future__ import annotations

import urllib.parse
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from ...runtime import tf_private

# By an attribute's type, the field that holds it in TensorFlow's message, and how it is written.
_ELEMENTS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "int": ("i", str),
    "float": ("f", "{:.9g}".format),  # Nine digits tell any two float32 numbers apart.
    "bool": ("b", lambda truth: str(truth).lower()),
    "string": ("s", lambda text: f"'{urllib.parse.quote(text)}'"),
    "type": ("type", lambda number: tf.as_dtype(number).name),
}


class HostedOp(NamedTuple):
    label: str  # Of the library that runs it.
    name: str  # As its source declares it.


def attributes_text(node: Any) -> str:
    """All of a NodeDef's attributes, as kernels/hosts/common/attributes.h reads them."""
    parts = []
    for attr in tf_private.op_definition(node.op).attr:
        value = node.attr.get(attr.name, attr.default_value)
        kind = attr.type.removeprefix("list(").removesuffix(")")
        field, write = _ELEMENTS[kind]
        elements = [getattr(value, field)] if kind == attr.type else getattr(value.list, field)
        parts.append(f"{attr.name}={','.join(map(write, elements))};")
    return " ".join(parts)
