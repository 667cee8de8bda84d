"""Stock ops that tf2onnx lacks, or converts to something that differs on some inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto
from tf2onnx import optimizer, utils

# tf2onnx would round these types to float32 before these ops, although ONNX Runtime has them.
_ROUNDING_OPS = ("Greater", "Less", "Log", "TopKV2")
_WIDE_TYPES = (TensorProto.DOUBLE, TensorProto.INT32, TensorProto.INT64)


def repair(graph: Any, nodes: list[Any]) -> Any:
    """A rewriter for tf2onnx, which calls it for the main graph and for each function."""
    for node in [node for node in nodes if not node.need_skip()]:
        if node.type == "Reshape":  # ONNX would read a size of 0 as "the same as the input's".
            node.set_attr("allowzero", 1)
        elif node.type in ("Select", "SelectV2") and _dtype_of(graph, node).kind == "f":
            node.set_attr("handles_nan", True)  # tf2onnx would multiply the unchosen value by 0.
        elif node.type in ("FloorDiv", "FloorMod") and _dtype_of(graph, node).kind == "i":
            _replace(graph, node, _floored(graph, node))
        elif node.type in _ROUNDING_OPS and graph.get_dtype(node.input[0]) in _WIDE_TYPES:
            _replace(graph, node, *_without_rounding(graph, node))
        elif node.type == "Erfc":  # TensorFlow's GELU uses it.
            one = graph.make_const(utils.make_name("one"), np.ones((), _dtype_of(graph, node)))
            _replace(graph, node, _op(graph, "Sub", one.output[0], _op(graph, "Erf", *node.input)))
    return graph.get_nodes()


def optimized(graph: Any) -> Any:
    """The optimizer of reshapes is left out, since its shapes fail on an empty tensor."""
    optimizers = dict(optimizer._get_optimizers())
    del optimizers["reshape_optimizer"]
    return optimizer.optimize_graph(graph, optimizers=optimizers)


def _floored(graph: Any, node: Any) -> str:
    """tf2onnx rounds an integer quotient towards zero. ONNX's Mod is like TensorFlow's."""
    dividend, divisor = node.input
    rest = _op(graph, "Mod", dividend, divisor)
    if node.type == "FloorMod":
        return rest
    return _op(graph, "Div", _op(graph, "Sub", dividend, rest), divisor)


def _without_rounding(graph: Any, node: Any) -> Sequence[str]:
    if node.type != "TopKV2":
        return [graph.make_node(node.type, [*node.input], dtypes=node.output_dtypes).output[0]]
    values, k = node.input
    one = graph.make_const(utils.make_name("one"), np.ones([1], np.int64))
    k = _op(graph, "Reshape", _cast(graph, k, TensorProto.INT64), one.output[0])
    dtypes = [graph.get_dtype(values), TensorProto.INT64]
    best, indices = graph.make_node("TopK", [values, k], output_count=2, dtypes=dtypes).output
    return best, _cast(graph, indices, graph.get_dtype(node.output[1]))


def _cast(graph: Any, tensor: str, dtype: int) -> str:
    return str(graph.make_node("Cast", [tensor], {"to": dtype}, dtypes=[dtype]).output[0])


def _dtype_of(graph: Any, node: Any) -> Any:
    return np.dtype(utils.map_onnx_to_numpy_type(graph.get_dtype(node.output[0])))


def _op(graph: Any, op_type: str, *inputs: str) -> str:
    return str(graph.make_node(op_type, [*inputs], dtypes=[graph.get_dtype(inputs[0])]).output[0])


def _replace(graph: Any, node: Any, *results: str) -> None:
    for output, result in zip(node.output, results):
        graph.copy_shape(output, result)
        graph.replace_all_inputs(output, result)
    graph.remove_node(node.name)
