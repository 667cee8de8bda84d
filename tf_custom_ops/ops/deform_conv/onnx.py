"""Deformable convolution as ONNX's DeformConv."""

from __future__ import annotations

from ..common.onnx import Declined, Node, Rule, refuse_derivative

_OFF_THE_MAP = 2**30


def deform_conv2d(node: Node) -> str:
    refuse_derivative(node)
    inputs, real = node.inputs, node.real
    rows, columns, group_channels, _ = node.known_shape(inputs["filters"], 4)
    channels, offsets = (node.known_shape(inputs[name], 4)[3] for name in ("input", "offset"))
    if not (rows and columns and group_channels and channels and offsets):
        raise Declined("DeformConv needs its channels and the filters' size to be known")

    # A sample whose offset is NaN is 0, like one far off the map. ONNX leaves that undefined.
    offset, far = node.channels_first(inputs["offset"]), node.constant(_OFF_THE_MAP, real)
    offset = node.op("Where", node.op("Less", node.op("Abs", offset), far), offset, far)

    input, pads = node.channels_first(inputs["input"]), node.attrs["padding"] * 2
    if not all(node.known_shape(inputs["input"], 4)[1:3]):
        # ONNX Runtime refuses an empty map even with padding, so the map is padded beforehand.
        input, pads = _pad(node, input, *[node.constant(node.attrs["padding"])] * 2), [0] * 4
    if node.attrs["same_padding"]:
        input = _pad_same(node, input, [rows, columns], pads[:2])
    optional = [node.cast(bias, real) for bias in inputs["bias"]]
    if inputs["mask"]:
        optional = [*(optional or [""]), node.channels_first(*inputs["mask"])]
    output = node.op(
        "DeformConv",
        input,
        node.op("Transpose", node.cast(inputs["filters"], real), perm=[3, 2, 0, 1]),
        offset,
        *optional,
        strides=node.attrs["strides"],
        dilations=node.attrs["dilations"],
        pads=pads,
        group=channels // group_channels,
        offset_group=offsets // (2 * rows * columns),
    )
    return node.channels_last(output)


def _pad_same(node: Node, input: str, kernel: list[int], padding: list[int]) -> str:
    """Adds TensorFlow's SAME padding, which depends on the input's size."""
    attrs = node.attrs
    reach = [(size - 1) * dilation for size, dilation in zip(kernel, attrs["dilations"])]
    to_last = node.constant([2 * zeros - 1 for zeros in padding])
    last = node.op("Add", node.op("Shape", input, start=2), to_last)
    spare = node.op("Mod", last, node.constant(attrs["strides"]))
    total = node.op("Max", node.op("Sub", node.constant(reach), spare), node.constant(0))
    before = node.op("Div", total, node.constant(2))
    return _pad(node, input, before, node.op("Sub", total, before))


def _pad(node: Node, input: str, before: str, after: str) -> str:
    none = node.constant([0, 0])
    return node.op("Pad", input, node.op("Concat", none, before, none, after, axis=0))


RULES: dict[str, Rule] = {"TfOps>DeformConv2D": deform_conv2d}
