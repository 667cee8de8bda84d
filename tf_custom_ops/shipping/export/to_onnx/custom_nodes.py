"""Turning custom nodes into standard operators, or into calls of our libraries."""

from __future__ import annotations

import importlib.metadata
from collections.abc import Iterator, Mapping
from typing import Any

import onnx
import tensorflow as tf

from ....base.errors import ExportError
from ....ops.common import onnx as common
from ....ops.deform_conv import onnx as deform_conv
from ....ops.roi_align import onnx as roi_align
from ....ops.roi_pool import onnx as roi_pool
from ....ops.sampling import onnx as sampling
from ....runtime import interfaces, tf_private
from ..nodes import HostedOp, attributes_text
from .adapting import NODE_ATTRIBUTE, OPAQUE_TYPE

_RULES = {
    **common.RULES,
    **deform_conv.RULES,
    **roi_align.RULES,
    **roi_pool.RULES,
    **sampling.RULES,
}
_COMPLEX_TYPES = (onnx.TensorProto.COMPLEX64, onnx.TensorProto.COMPLEX128)


class CustomNodes:
    """The custom nodes of one conversion.

    Attributes:
        declined: For each op that is neither hosted nor standard, the reason.
        op_types: The op of every node that tf2onnx was given, by the node's name.
    """

    def __init__(self, hosted: Mapping[str, HostedOp]) -> None:
        self._hosted = hosted
        self.declined: dict[str, str] = {}
        self.op_types: dict[str, str] = {}

    def rewrite(self, graph: Any, nodes: list[Any]) -> Any:
        """A rewriter for tf2onnx, which calls it for the main graph and for each function."""
        self.op_types.update((node.name, node.type) for node in nodes)
        graph.delete_unused_nodes(graph.outputs)
        for node in list(graph.get_nodes()):
            if node.type != OPAQUE_TYPE or node.need_skip():
                continue
            definition = _definition(node.get_attr(NODE_ATTRIBUTE))
            node.skip_conversion = True
            if definition.op in self._hosted:
                _refuse_complex(graph, node, definition)
                continue
            try:
                _apply_rule(graph, node, definition)
            except common.Declined as reason:
                self.declined[definition.op] = str(reason)
        return graph.get_nodes()

    def make_model(self, graph: Any, name: str) -> Any:
        """Gives the hosted nodes their operators, now that tf2onnx can no longer mistake them."""
        labels = set()
        for node in _opaque_nodes(graph):
            definition = _definition(node.attr.pop(NODE_ATTRIBUTE))
            label, declared = self._hosted[definition.op]
            labels.add(label)
            # The library spells its operators in the same way.
            node.type, node.domain = declared.replace(">", "_"), label
            node.set_attr_onnx(
                onnx.helper.make_attribute("attributes", attributes_text(definition))
            )
        model = graph.make_model("", graph_name=name)
        model.opset_import.extend(onnx.helper.make_opsetid(label, 1) for label in sorted(labels))
        _leave_out_unread(model, labels)
        return model


def _opaque_nodes(graph: Any) -> Iterator[Any]:
    for node in graph.get_nodes():
        if node.type == OPAQUE_TYPE:
            yield node
        for body in (node.get_body_graphs() or {}).values():
            yield from _opaque_nodes(body)


def _leave_out_unread(model: Any, labels: set[str]) -> None:
    """Takes the names from hosted outputs that nothing reads, so that a kernel may skip them."""
    graphs = list(graphs_in(model.graph))
    read = {name for graph in graphs for node in graph.node for name in node.input}
    read.update(output.name for graph in graphs for output in graph.output)
    for graph in graphs:
        for node in graph.node:
            if node.domain in labels:
                node.output[:] = [output if output in read else "" for output in node.output]
        described = [info for info in graph.value_info if info.name in read]
        del graph.value_info[:]
        graph.value_info.extend(described)


def graphs_in(graph: Any) -> Iterator[Any]:
    """An ONNX graph, and the bodies of its loops and conditions."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def runtime_has_deform_conv() -> bool:
    """Importing the runtime would start its telemetry. It has packages such as onnxruntime-gpu."""
    return any(
        tuple(map(int, package.version.split(".")[:2])) >= (1, 25)
        for package in importlib.metadata.distributions()
        if str(package.metadata["Name"]).startswith("onnxruntime")
    )


def _definition(attribute: Any) -> Any:
    return tf.compat.v1.NodeDef.FromString(attribute.s)


def _refuse_complex(graph: Any, node: Any, definition: Any) -> None:
    if any(graph.get_dtype(tensor) in _COMPLEX_TYPES for tensor in [*node.input, *node.output]):
        raise ExportError(
            f"{interfaces.declared_name(definition.op)} has a complex input or output, and ONNX "
            "Runtime has no complex tensors. Pass the real and imaginary parts as real tensors."
        )


def _apply_rule(graph: Any, node: Any, definition: Any) -> None:
    name = interfaces.declared_name(definition.op)
    if name not in _RULES:
        raise common.Declined("ONNX has no operator with the same values")
    if name in deform_conv.RULES and not runtime_has_deform_conv():
        raise common.Declined("DeformConv needs ONNX Runtime 1.25 or later")
    op = tf_private.op_definition(definition.op)
    for output, tensor in zip(op.output_arg[1:], node.output[1:]):
        if graph.find_output_consumers(tensor):
            raise common.Declined(f"the model uses its {output.name}, which ONNX does not give")

    values = interfaces.attribute_values(op, definition.attr).items()
    attrs = {key: value.name if isinstance(value, tf.DType) else value for key, value in values}
    inputs = interfaces.by_name(op.input_arg, attrs.__getitem__, node.input)
    result = _RULES[name](common.Node(graph, name, inputs, attrs))
    graph.copy_shape(node.output[0], result)
    graph.copy_dtype(node.output[0], result)
    graph.replace_all_inputs(node.output[0], result)
    graph.remove_node(node.name)
