"""Converts a SavedModel for LiteRT, with a custom node for each op that our libraries run.

TensorFlow's converter drops some attributes of a custom node, such as a list of bools. It keeps the
whole NodeDef of a Flex node, so our ops are converted as those and then rewritten. No Flex node
stays in the file.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from flatbuffers import flexbuffers

from ....base.errors import ExportError
from ..nodes import HostedOp, attributes_text
from . import failures, repairs
from .flatbuffer import MAX_BYTES, CustomNode, ModelFile


def convert(saved: Path, keys: Sequence[str], hosted: Mapping[str, HostedOp], path: Path) -> None:
    repairs.repair(saved, keys)
    model = ModelFile(_run_converter(saved, keys, hosted))
    nodes = {node: _definition_of(node) for node in model.custom_nodes()}
    if missing := [definition for definition in nodes.values() if definition.op not in hosted]:
        raise ExportError(failures.describe_missing(missing))
    if nodes and len(model.content) >= MAX_BYTES:
        raise ExportError(
            "A LiteRT model with custom nodes must be smaller than 2 GiB. Export it in parts."
        )
    ops = {node.code_field: hosted[definition.op] for node, definition in nodes.items()}
    for field, op in ops.items():
        model.replace(field, f"{op.label}.{op.name}".encode())
    for node, definition in nodes.items():
        model.replace(node.options_field, attributes_text(definition).encode())
    path.write_bytes(model.content)


def _run_converter(saved: Path, keys: Sequence[str], custom_ops: Collection[str]) -> bytes:
    try:
        converter = tf.lite.TFLiteConverter.from_saved_model(os.fspath(saved), list(keys))
        converter.allow_custom_ops = True
        converter.exclude_conversion_metadata = True  # It would say that the model needs Flex.
        # By default, an infinite constant would become the largest finite number.
        converter.canonicalizing_inf_as_min_max_float = False
        converter.target_spec = tf.lite.TargetSpec(
            supported_ops=[tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS],
            experimental_select_user_tf_ops=list(custom_ops),
        )
        return bytes(converter.convert())
    except Exception as error:  # The converter's own class derives directly from Exception.
        raise ExportError(failures.describe_error(error)) from None


def _definition_of(node: CustomNode) -> Any:
    """A Flex node's options are its op's name and its NodeDef. Any other node has only a name."""
    if not node.code.startswith("Flex"):
        return tf.compat.v1.NodeDef(op=node.code)
    serialized = flexbuffers.GetRoot(node.options).AsVector[1].AsStringBytes
    return tf.compat.v1.NodeDef.FromString(bytes(serialized))
