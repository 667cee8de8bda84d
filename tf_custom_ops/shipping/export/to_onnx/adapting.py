"""Adjusting tf2onnx for one conversion, and putting its global state back afterwards."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import onnx
import tensorflow as tf
from tf2onnx import tf_loader, tf_utils, tfonnx, utils
from tf2onnx.onnx_opset.tensor import Unique

from ....runtime import interfaces

# tf2onnx sees every custom node as one of this type, whose only attribute holds the NodeDef.
OPAQUE_TYPE, NODE_ATTRIBUTE = "TfOpsNode", "node"

_lock = threading.Lock()
_read_graph = tf_utils.tflist_to_onnx


class Log:
    """What tf2onnx only logs.

    Attributes:
        unknown_ops: The ops that it has no rule for. It leaves their nodes in the graph.
        failed_nodes: The names of the nodes whose rule raised an exception.
    """

    def __init__(self) -> None:
        self.unknown_ops: set[str] = set()
        self.failed_nodes: list[str] = []

    def error(self, message: str, *arguments: Any, **_: Any) -> None:
        if message.startswith("Tensorflow op ["):
            self.unknown_ops.add(arguments[1])
        elif message.startswith("Failed to convert node"):
            self.failed_nodes.append(arguments[0])


@contextlib.contextmanager
def adapted_tf2onnx() -> Iterator[Log]:
    log = Log()
    bfloat16 = onnx.TensorProto.BFLOAT16
    patches: list[Any] = [
        mock.patch.object(tfonnx.logger, "error", log.error),
        mock.patch.object(tf_utils, "tflist_to_onnx", _read_with_opaque_nodes),
        mock.patch.object(tf_loader, "tflist_to_onnx", _read_with_opaque_nodes),
        # tf2onnx would turn bfloat16 into float16, which overflows at 65504.
        mock.patch.dict(tf_utils.TF_TO_ONNX_DTYPE, {tf.bfloat16.as_datatype_enum: bfloat16}),
        mock.patch.dict(utils.ONNX_TO_NUMPY_DTYPE, {bfloat16: tf.bfloat16.as_numpy_dtype}),
        # It would also round float64 to float32 before it looks for equal values.
        mock.patch.dict(Unique.dtype_map, {onnx.TensorProto.DOUBLE: onnx.TensorProto.DOUBLE}),
    ]
    with _lock, contextlib.ExitStack() as stack:
        stack.callback(tf_loader.clear_functions)
        for patch in patches:
            stack.enter_context(patch)
        yield log


def _read_with_opaque_nodes(graph: Any, *arguments: Any) -> Any:
    """tf2onnx would mistake an op called Clip, or an attribute called body, for one it knows."""
    operations = [
        _opaque(op) if interfaces.is_custom(op.type) else op for op in graph.get_operations()
    ]
    return _read_graph(SimpleNamespace(get_operations=lambda: operations), *arguments)


def _opaque(op: Any) -> Any:
    node = type(op.node_def)(op=op.type, attr=op.node_def.attr)
    attrs = {NODE_ATTRIBUTE: node.SerializeToString(deterministic=True)}
    return SimpleNamespace(
        type=OPAQUE_TYPE,
        name=op.name,
        inputs=op.inputs,
        outputs=op.outputs,
        node_def=SimpleNamespace(attr=attrs),
        get_attr=attrs.get,
    )
