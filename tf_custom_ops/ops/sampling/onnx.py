"""Bilinear sampling of images as ONNX's GridSample."""

from __future__ import annotations

import numpy as np

from ..common.onnx import Declined, Node, Rule, refuse_derivative, with_a_pixel, without_spreading

# From here on, a coordinate gives the padding's value even on an axis of two pixels.
_FAR = 4


def grid_sample(node: Node) -> str:
    _refuse_other_forms(node)
    padding, grid = node.attrs["padding_mode"].decode(), node.inputs["grid"]
    zero, far = node.constant(0, "float32"), node.constant(_FAR, "float32")

    # ONNX Runtime turns coordinates into integers, so they must be made small first.
    comparison = "Less" if padding == "reflection" else "LessOrEqual"
    is_number = node.op(comparison, node.op("Abs", grid), node.constant(np.inf, "float32"))
    grid = node.op("Where", is_number, grid, zero)
    if padding == "reflection":
        grid = node.op("Mod", grid, far, fmod=1)
        if node.attrs["align_corners"]:
            grid, padding = _reflected(node, grid), "border"
    grid = node.op("Clip", grid, node.op("Neg", far), far)

    images = node.channels_first(node.inputs["input"])
    if not all(node.known_shape(node.inputs["input"], 4)[1:3]):
        if padding != "zeros":
            grid = node.op("Add", grid, _zero_if_paddable(node, images, grid))
        images = with_a_pixel(node, images)

    def sampled(node: Node, values: str) -> str:
        aligned = int(node.attrs["align_corners"])
        return node.op("GridSample", values, grid, padding_mode=padding, align_corners=aligned)

    is_point = node.op("And", node.take(is_number, 0, 3), node.take(is_number, 1, 3))
    is_point = node.op("Unsqueeze", is_point, node.constant([1]))
    samples = without_spreading(node, images, sampled)
    return node.channels_last(node.op("Where", is_point, samples, zero))


def _reflected(node: Node, grid: str) -> str:
    """Folds a grid into [-1, 1]. ONNX Runtime 1.23 reflects wrongly along an axis of one pixel."""
    two, period = (node.constant(value, "float32") for value in (2, 4))
    size = node.op("Mod", node.op("Abs", grid), period, fmod=1)
    falling, rising = node.op("Sub", two, size), node.op("Sub", size, period)
    folded = node.op("Max", node.op("Min", size, falling), rising)
    return node.op("Mul", node.op("Sign", grid), folded)


def _refuse_other_forms(node: Node) -> None:
    refuse_derivative(node)
    if node.attrs["mode"] != b"bilinear" or node.attrs["is_flow"]:
        raise Declined("only a bilinear grid has the same values in ONNX's GridSample")
    if node.attrs["Tgrid"] != "float32":
        raise Declined("ONNX Runtime's GridSample has no float64")
    if node.known_shape(node.inputs["grid"], 4)[3:] != [2]:
        raise Declined("ONNX's GridSample is only for images")


def _zero_if_paddable(node: Node, images: str, grid: str) -> str:
    def least(*sizes: str) -> str:
        return node.op("ReduceMin", node.op("Concat", *sizes, axis=0), keepdims=0)

    pixels = least(node.op("Shape", images, start=2))
    results = least(node.op("Shape", images, end=2), node.op("Shape", grid))
    holds = node.op("GreaterOrEqual", pixels, node.op("Min", results, node.constant(1)))
    return node.zeros_if(holds, "the input has no pixels to pad with", "float32")


RULES: dict[str, Rule] = {"TfOps>GridSample": grid_sample}
