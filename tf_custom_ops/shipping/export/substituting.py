"""Putting a traced fallback in the place of a custom node.

This works on the saved graph, so it also serves restored models and functions that were traced
before the fallback existed.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ...base.errors import ExportError
from ...runtime import fallbacks, interfaces, tf_private
from ...workers.arrays import describe_error
from .saved_graph import SavedGraph

_SHAPES = "_output_shapes"


def substitute(
    graph: SavedGraph, function: Any, node: Any, fallback: fallbacks.Fallback
) -> list[Any]:
    """Makes the node call the fallback. Returns the functions that the graph has gained."""
    definition, declared = tf_private.op_definition(node.op), interfaces.declared_name(node.op)
    attrs = interfaces.attribute_values(definition, node.attr)
    inputs = [name for name in node.input if not name.startswith("^")]
    dtypes = [d for a in definition.input_arg for d in interfaces.dtypes_of(a, attrs.__getitem__)]
    specs = [tf.TensorSpec(_shape_of(function, x), dtype) for x, dtype in zip(inputs, dtypes)]
    outputs = _output_names(node)
    shapes = [_shape_of(function, output) for output in outputs]
    try:
        finish = functools.partial(_with_shapes, shapes)
        traced = fallbacks.trace(node.op, fallback, specs, attrs, finish)
    except Exception as error:
        given = ", ".join(f"{spec.dtype.name}{spec.shape}" for spec in specs)
        raise ExportError(
            f"The fallback of {declared} cannot be traced for the inputs {given}, in which None is "
            f"a size that only tf.shape gives. It raised {describe_error(error)}"
        ) from error
    if any(captured.dtype == tf.resource for captured in traced.captured_inputs):
        raise ExportError(
            f"The fallback of {declared} uses a variable or a table. Compute its result from its "
            "arguments and from constants."
        )

    results = dict(zip(outputs, traced.structured_outputs))
    kept = [output for output in outputs if results[output] is not None]
    used = {*function.ret.values(), *(name for other in function.node_def for name in other.input)}
    if missing := used.intersection(outputs).difference(kept):
        raise ExportError(
            f"The fallback of {declared} returns None for {min(missing).split(':')[1]}, which the "
            "model uses. Compute that output too."
        )
    _rename(function, {old: f"{node.name}:output:{number}" for number, old in enumerate(kept)})

    for value in traced.captured_inputs:
        inputs.append(_add_constant(function, f"{node.name}/captured_{len(inputs)}", value))
    node.input[:] = [*inputs, *(name for name in node.input if name.startswith("^"))]
    _make_call(node, traced)
    called = traced.graph.as_graph_def(add_shapes=True).library.function
    return [graph.add(each) for each in (tf_private.definition_with_shapes(traced), *called)]


def _with_shapes(shapes: Sequence[tf.TensorShape], outputs: list[Any]) -> list[Any]:
    """The rest of the model was traced with the sizes that the op states, and may need them."""
    for number, (shape, output) in enumerate(zip(shapes, outputs)):
        if output is None or output.shape.is_subtype_of(shape):
            continue
        if not output.shape.is_compatible_with(shape):
            raise ValueError(f"it gives the shape {output.shape}, where the op gives {shape}")
        sizes = [tf.shape(output)[axis] if n is None else n for axis, n in enumerate(shape)]
        outputs[number] = tf.reshape(output, sizes)
    return outputs


def _output_names(node: Any) -> list[str]:
    """How the other nodes of a function refer to each output tensor."""
    definition = tf_private.op_definition(node.op)
    attrs = interfaces.attribute_values(definition, node.attr)
    return [
        f"{node.name}:{output.name}:{index}"
        for output in definition.output_arg
        for index in range(interfaces.tensor_count(output, attrs.__getitem__))
    ]


def _shape_of(function: Any, tensor: str) -> tf.TensorShape:
    arguments = [argument.name for argument in function.signature.input_arg]
    if tensor in arguments:
        attrs, position = function.arg_attr[arguments.index(tensor)].attr, 0
    else:
        node = next(node for node in function.node_def if node.name == tensor.partition(":")[0])
        attrs, position = node.attr, _output_names(node).index(tensor)
    shapes = attrs[_SHAPES].list.shape if _SHAPES in attrs else []
    return tf.TensorShape(shapes[position] if position < len(shapes) else None)


def _rename(function: Any, names: dict[str, str]) -> None:
    for node in function.node_def:
        node.input[:] = [names.get(name, name) for name in node.input]
    for output, name in list(function.ret.items()):
        function.ret[output] = names.get(name, name)


def _add_constant(function: Any, name: str, value: tf.Tensor) -> str:
    node = function.node_def.add(name=name, op="Const")
    node.attr["dtype"].type = value.dtype.as_datatype_enum
    node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value.numpy(), value.dtype))
    return f"{name}:output:0"


def _make_call(node: Any, traced: Any) -> None:
    signature = traced.function_def.signature
    node.op = "StatefulPartitionedCall" if signature.is_stateful else "PartitionedCall"
    node.ClearField("attr")
    node.attr["f"].func.name = signature.name
    for name, arguments in (("Tin", signature.input_arg), ("Tout", signature.output_arg)):
        node.attr[name].list.SetInParent()
        node.attr[name].list.type.extend(argument.type for argument in arguments)
    node.attr[_SHAPES].list.shape.extend(output.shape.as_proto() for output in traced.outputs)
