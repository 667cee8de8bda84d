"""Converting a SavedModel's signature to an ONNX file, with tf2onnx."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import tensorflow as tf
from tf2onnx import tf_loader, tfonnx

from ....base.errors import ExportError
from ....runtime import interfaces
from ..nodes import HostedOp, NoStandardOperator
from . import repairs
from .adapting import Log, adapted_tf2onnx
from .bodies import separate_bodies
from .custom_nodes import CustomNodes, graphs_in

_OPSET = 18  # The newest that tf2onnx writes.
# It adds DeformConv, and otherwise only widens what the operators of opset 18 take.
_DEFORM_CONV_OPSET, _DEFORM_CONV_IR_VERSION = 19, 9
_MAX_BYTES = 2**31 - 1  # Protobuf's limit for one message.
_WRITING_OPS = ("Assign", "ResourceScatter", "ResourceApply", "ResourceStridedSliceAssign")


def convert(saved: Path, keys: Sequence[str], hosted: Mapping[str, HostedOp], path: Path) -> None:
    """Writes the one signature in `keys` to `path`, with its weights.

    Raises:
        NoStandardOperator: An op that is not in `hosted` needs its fallback or its library.
        ExportError: The model cannot be converted.
    """
    (key,) = keys
    custom = CustomNodes(hosted)
    with adapted_tf2onnx() as log, tf.device("/cpu:0"):
        try:
            model = _convert(saved, key, custom, log)
            _check(model)
        except ExportError:
            raise
        except Exception as error:
            if custom.declined:
                raise NoStandardOperator(custom.declined) from None
            raise _failure(error, custom, log) from error
    path.write_bytes(model.SerializeToString())


def _convert(saved: Path, key: str, custom: CustomNodes, log: Log) -> Any:
    loaded = tf.saved_model.load(str(saved))
    function = loaded.signatures[key]
    _refuse_large(sum(v.shape.num_elements() * v.dtype.size for v in function.variables))
    _refuse_writes(function)
    _check_signature(function.structured_input_signature[1], function.structured_outputs)
    inputs = _names(function.inputs, function.structured_input_signature[1])
    outputs = _names(function.outputs, function.structured_outputs)

    # tf2onnx's own loader would reset the caller's default graph.
    frozen, tables = tf_loader.from_trackable(loaded, function, [*inputs], [*outputs], False)
    separate_bodies(frozen)
    with tf.Graph().as_default() as imported:
        tf.import_graph_def(frozen, name="")
        graph = tfonnx.process_tf_graph(
            imported,
            opset=_OPSET,
            custom_rewriter=[repairs.repair, custom.rewrite],
            input_names=[*inputs],
            output_names=[*outputs],
            tensors_to_rename={**inputs, **outputs},
            initialized_tables=tables,
        )
        if custom.declined:
            raise NoStandardOperator(custom.declined)
        model = custom.make_model(repairs.optimized(graph), key)

    nodes = [node for body in graphs_in(model.graph) for node in body.node]
    imports = {opset.domain: opset for opset in model.opset_import}
    left = {
        custom.op_types.get(node.name, node.op_type): node.name
        for node in nodes
        if node.domain not in imports or (not node.domain and node.op_type in log.unknown_ops)
    }
    if left:
        # A node's name holds that of its Keras layer, which the user knows better than the op.
        places = ", ".join(f"{op} (in {name})" for op, name in sorted(left.items()))
        raise ExportError(
            f"tf2onnx cannot convert TensorFlow's {places}. Write that part of the model with "
            "other ops, or as a TFOPS_OP."
        )
    if any(node.op_type == "DeformConv" and not node.domain for node in nodes):
        imports[""].version, model.ir_version = _DEFORM_CONV_OPSET, _DEFORM_CONV_IR_VERSION
    return model


def _names(tensors: Sequence[Any], signature: Mapping[str, Any]) -> dict[str, str]:
    """A function's tensors are in the order of their sorted names, before those it captures."""
    return {tensor.name: name for tensor, name in zip(tensors, sorted(signature))}


def _check_signature(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
    for name, spec in inputs.items():
        if name in outputs:
            raise ExportError(
                f"An input and an output are both named {name!r}, which ONNX does not allow. "
                "Rename one of them."
            )
        if spec.shape.rank is None:  # The conversion would take it for a scalar.
            raise ExportError(
                f"The input {name!r} has an unknown rank, which ONNX does not allow. Give it a "
                "shape in input_signature, with None for each size that can change."
            )


def _refuse_large(size: int) -> None:
    if size > _MAX_BYTES:
        raise ExportError(
            f"The model takes {size / 2**30:.1f} GiB, and an ONNX file with its weights holds at "
            'most 2 GiB. Export it in parts, or with format="tensorflow".'
        )


def _refuse_writes(function: Any) -> None:
    """tf2onnx would drop the assignment, so that only the model's first call was right."""
    graph = function.graph.as_graph_def()
    for nodes in (graph.node, *(inner.node_def for inner in graph.library.function)):
        for node in nodes:
            if node.op.startswith(_WRITING_OPS) and not interfaces.is_custom(node.op):
                raise ExportError(
                    f"The model changes a variable with {node.op}, and an ONNX model has only "
                    "constant weights. Take the value as an input, and return the new one."
                )


def _check(model: Any) -> None:
    _refuse_large(model.ByteSize())
    # The checker wants every output to have a rank, but ONNX Runtime does not.
    tensors = [value.type.tensor_type for value in model.graph.output]
    unranked = [tensor for tensor in tensors if not tensor.HasField("shape")]
    for tensor in unranked:
        tensor.shape.SetInParent()
    onnx.checker.check_model(model)
    for tensor in unranked:
        tensor.ClearField("shape")


def _failure(error: Exception, custom: CustomNodes, log: Log) -> ExportError:
    # tf2onnx raises the exception of the first node that failed.
    op = custom.op_types.get(log.failed_nodes[0]) if log.failed_nodes else None
    subject = f"TensorFlow's {op}" if op else "the model"
    reason = " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
    return ExportError(
        f"tf2onnx cannot convert {subject}: {reason}. Write that part of the model with other "
        "ops, or as a TFOPS_OP."
    )
