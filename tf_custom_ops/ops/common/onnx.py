"""What the rules that write built-in ops as standard ONNX operators share.

A rule takes a `Node` and returns the tensor that replaces the node's first output. It must give the
op's values for every valid input, and fail on input that the op refuses.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

# ONNX's number for each dtype that a rule casts to.
_ONNX_TYPES = {"float32": 1, "int32": 6, "int64": 7, "float16": 10, "float64": 11, "bfloat16": 16}


class Declined(Exception):
    """Standard operators would not give this node's values. The message says why."""


class Node:
    """A built-in op's node in tf2onnx's graph. Tensors are the names that they have there.

    Attributes:
        inputs: The input tensors by the op's name for them. A list or an optional input is a list.
        attrs: The attributes by name, with a dtype as its name.
    """

    def __init__(
        self, graph: Any, op_name: str, inputs: dict[str, Any], attrs: dict[str, Any]
    ) -> None:
        self._graph, self._op_name = graph, op_name
        self.inputs, self.attrs = inputs, attrs

    @property
    def real(self) -> str:
        """The dtype that the op computes in."""
        return "float64" if self.attrs["T"] == "float64" else "float32"

    def known_shape(self, tensor: str, rank: int) -> list[int | None]:
        shape = self._graph.get_shape(tensor) or [-1] * rank
        return [None if size < 0 else size for size in shape]

    def known_value(self, tensor: str) -> Any:
        """The tensor's array if it is a constant, or else None."""
        source = self._graph.get_node_by_output(tensor)
        while source.type == "Identity":
            source = source.inputs[0]
        return source.get_tensor_value(as_list=False) if source.is_const() else None

    def constant(self, value: Any, dtype: str = "int64") -> str:
        (made,) = self._graph.make_consts([value], np.dtype(dtype))
        return str(made.output[0])

    def op(self, operator: str, *inputs: str, label: str | None = None, **attrs: Any) -> str:
        """Adds a standard operator with one output."""
        made = self._graph.make_node(operator, inputs, attrs, op_name_scope=label)
        return str(made.output[0])

    def cast(self, tensor: str, dtype: str) -> str:
        if self._graph.get_dtype(tensor) == _ONNX_TYPES[dtype]:
            return tensor
        cast = self.op("Cast", tensor, to=_ONNX_TYPES[dtype])
        self._graph.set_dtype(cast, _ONNX_TYPES[dtype])
        return cast

    def unless(self, holds: str, usual: str, other: Rule) -> str:
        """`usual`, or else what `other` adds to a branch that runs only if `holds` is false."""
        dtype, branches = _ONNX_TYPES[self.real], {}
        for name, rule in {"then_branch": lambda _: usual, "else_branch": other}.items():
            branch = branches[name] = self._graph.create_new_graph_with_same_config()
            branch.parent_graph = self._graph
            inner = Node(branch, self._op_name, self.inputs, self.attrs)
            branch.add_graph_output(inner.op("Identity", rule(inner)), dtype, [-1] * 4)
        made = self._graph.make_node(
            "If", [holds], branches=branches, dtypes=[dtype], shapes=[[-1] * 4]
        )
        return str(made.output[0])

    def take(self, tensor: str, indices: int | Sequence[int], axis: int = 0) -> str:
        return self.op("Gather", tensor, self.constant(indices), axis=axis)

    def channels_first(self, tensor: str) -> str:
        return self.op("Transpose", self.cast(tensor, self.real), perm=[0, 3, 1, 2])

    def channels_last(self, tensor: str) -> str:
        return self.cast(self.op("Transpose", tensor, perm=[0, 2, 3, 1]), self.attrs["T"])

    def zeros_if(self, holds: str, message: str, dtype: str) -> str:
        """Zeros in the shape of `holds`. The model fails if any element of `holds` is false.

        ONNX has no assertion, but an index out of range is an error that quotes the node's name.
        """
        index = self.cast(self.op("Not", holds), "int64")
        label = f"{self._op_name}: {message} "
        return self.op("Gather", self.constant([0], dtype), index, label=label)

    def checked(self, tensor: str, holds: str, message: str, dtype: str) -> str:
        return self.op("Add", tensor, self.zeros_if(holds, message, dtype))


Rule = Callable[[Node], str]


def refuse_derivative(node: Node) -> None:
    if any(node.attrs["derivative"]):
        raise Declined("ONNX has no operator for its derivatives")


def with_a_pixel(node: Node, maps: str) -> str:
    """ONNX Runtime reads the first pixel even of an empty NCHW map, so that gets one of zeros."""
    is_empty = node.op("Equal", node.op("Shape", maps, start=2), node.constant(0))
    pads = node.op("Concat", node.constant([0] * 6), node.cast(is_empty, "int64"), axis=0)
    return node.op("Pad", maps, pads)


def without_spreading(node: Node, maps: str, sampled: Callable[[Node, str], str]) -> str:
    """`sampled(node, maps)`, which must weigh the pixels by numbers that are not negative.

    ONNX Runtime multiplies pixels that a sample does not cover by zero, which spreads a NaN. So if
    the result is not finite, the finite values are sampled alone, and each infinity is added to the
    samples that it reaches. A NaN counts as both infinities.
    """

    def by_parts(node: Node) -> str:
        zero, up, down = (node.constant(value, node.real) for value in (0, np.inf, -np.inf))
        is_finite = node.op("Less", node.op("Abs", maps), up)
        result = sampled(node, node.op("Where", is_finite, maps, zero))
        for infinity, comparison in ((up, "Less"), (down, "Greater")):
            has_it = node.op("Not", node.op(comparison, maps, infinity))
            reached = node.op("Greater", sampled(node, node.cast(has_it, node.real)), zero)
            result = node.op("Add", result, node.op("Where", reached, infinity, zero))
        return result

    usual = sampled(node, maps)
    total = node.op("Abs", node.op("ReduceSum", usual, keepdims=0))
    return node.unless(node.op("Less", total, node.constant(np.inf, node.real)), usual, by_parts)


def checked_boxes(node: Node, features: str, scale: str, limit: int = 2**30) -> tuple[str, str]:
    """Returns each box's image as int64, and its corners in the pixels of the map `features`.

    The scale is applied here because the operators take it as a float32 attribute.
    """
    real, rois = node.real, node.inputs["rois"]
    zero, tiny = node.constant(0, real), node.constant(np.finfo(real).tiny, real)
    largest = node.constant(np.finfo(real).max, real)
    is_normal = node.op(
        "And", node.op("GreaterOrEqual", scale, tiny), node.op("LessOrEqual", scale, largest)
    )
    scale = node.checked(scale, is_normal, "spatial_scale must be positive and finite", real)

    index = node.take(rois, 0, axis=1)
    whole = node.op("Round", index)
    images = node.cast(node.take(node.op("Shape", features), 0), real)
    holds = node.op(
        "And",
        node.op("And", node.op("GreaterOrEqual", whole, zero), node.op("Less", whole, images)),
        node.op("Less", node.op("Abs", node.op("Sub", index, whole)), tiny),
    )
    message = "an image index in rois is not a whole number below the number of images"
    image = node.cast(node.checked(whole, holds, message, real), "int64")

    # Reshape fails unless the rows have five columns.
    five = node.op("Concat", node.op("Shape", index), node.constant([5]), axis=0)
    rois = node.op("Reshape", rois, five, allowzero=1)
    corners = node.op("Mul", node.take(rois, [1, 2, 3, 4], axis=1), scale)
    holds = node.op("LessOrEqual", node.op("Abs", corners), node.constant(limit, real))
    message = "a corner in rois is not finite, or is beyond the limit of 2^30 once scaled"
    return image, node.checked(corners, holds, message, real)


def require(node: Node) -> str:
    message = node.attrs["message"].decode(errors="replace").replace("{}", "?")
    return node.zeros_if(node.inputs["holds"], message, "int32")


RULES: dict[str, Rule] = {"TfOps>Require": require}
