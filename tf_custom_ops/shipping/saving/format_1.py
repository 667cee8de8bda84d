"""Migrates the graph of a model whose manifest has format 1."""

from __future__ import annotations

from typing import Any

# These ops gave their boxes no gradient then. Each has the boxes' position among its inputs.
_BOXES_AT = {
    "TfOps>MultilevelRoiAlign": -2,
    "TfOps>MultilevelRoiAlignGrad": -3,
    "TfOps>PsRoiAlign": -2,
    "TfOps>PsRoiAlignGrad": -3,
}


def stop_box_gradients(meta_graph: Any) -> None:
    """Makes the model train as it did, whether its own library or a later one runs it."""
    # An op that has a `derivative` is from a later tf.saved_model.save into the same folder.
    old = {
        op.name
        for op in meta_graph.meta_info_def.stripped_op_list.op
        if op.name in _BOXES_AT and all(attr.name != "derivative" for attr in op.attr)
    }
    for function in meta_graph.graph_def.library.function:
        for node in [node for node in function.node_def if node.op in old]:
            index = sum(not name.startswith("^") for name in node.input) + _BOXES_AT[node.op]
            stop = function.node_def.add(name=f"{node.name}/fixed_boxes", op="StopGradient")
            stop.input.append(node.input[index])
            stop.attr["T"].CopyFrom(node.attr["Tbox"])
            node.input[index] = f"{stop.name}:output:0"
