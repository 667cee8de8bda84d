"""One traced function in a v1 session, which is the only way to the RunHandlerPool."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ..base.errors import Error
from ..runtime import tf_private
from .devices import device_ops

_CALLING_OPS = {
    *("PartitionedCall", "StatefulPartitionedCall", "SymbolicGradient", "For"),
    *(prefix + op for prefix in ("", "Stateless") for op in ("If", "While", "Case")),
}


class Program:
    def __init__(self, function: Any, shared: dict[int, tf.Tensor], config: Any) -> None:
        """`shared` has the inputs that are the same in every run, by position."""
        fed = {i: tensor for i, tensor in enumerate(function.inputs) if i not in shared}
        if any(t.dtype in (tf.variant, tf.resource) for t in [*fed.values(), *function.outputs]):
            raise Error(
                "A PriorityRunner cannot pass in a variant, such as a dataset, or return a variant "
                "or a resource"
            )
        # Kept alive, since the runner's keys hold their ids.
        self._function, self._shared = function, shared
        self._is_verified = False
        values = [_reachable(tensor) for tensor in shared.values()]

        with tf.Graph().as_default() as graph:
            stores, reads = _keep_in_session(values)
            kept = dict(zip(shared, reads))
            feeds = {i: tf.compat.v1.placeholder(t.dtype, t.shape) for i, t in fed.items()}
            inputs = [tensor for _, tensor in sorted({**kept, **feeds}.items())]
            call = tf_private.add_call_to_graph(function, inputs)
        self.is_seeded = _has_seeded_ops(graph.as_graph_def())
        session = tf.compat.v1.Session(graph=graph, config=config)
        try:
            session.run(stores)
        finally:
            values.clear()  # The graph refers to this list until the next garbage collection.
        self._fed, self._dtypes = list(fed), [output.dtype for output in call.outputs]
        self._run = tf_private.prepare_run(session, list(feeds.values()), call)

    def run(self, inputs: Sequence[tf.Tensor], priority: int, seconds: float | None) -> list[Any]:
        options = tf.compat.v1.RunOptions(output_partition_graphs=not self._is_verified)
        options.experimental.use_run_handler_pool = True
        options.experimental.run_handler_pool_options.priority = priority
        if seconds is not None:
            options.timeout_in_ms = max(1, math.ceil(seconds * 1000))
        metadata = tf.compat.v1.RunMetadata() if options.output_partition_graphs else None
        arrays = self._run([inputs[position] for position in self._fed], options, metadata)
        if metadata is not None:
            _require_inlined(metadata.partition_graphs)
            self._is_verified = True
        return list(map(tf.constant, arrays, self._dtypes))


def _has_seeded_ops(graph: Any) -> bool:
    nodes = (node for function in graph.library.function for node in function.node_def)
    return any(
        name in node.attr and node.attr[name].i for node in nodes for name in ("seed", "seed2")
    )


def _reachable(tensor: tf.Tensor) -> tf.Tensor:
    """The tensor in a form that means the same on a session's device."""
    if tensor.dtype != tf.resource:
        return tensor
    if not tensor.device.endswith("CPU:0"):
        raise Error(
            f"The function uses a variable or a table on {tensor.device}, and a PriorityRunner "
            'runs on the CPU. Create or load the model under tf.device("/CPU:0").'
        )
    return device_ops().tf_ops_owning_handle(tensor)


def _keep_in_session(values: list[tf.Tensor]) -> tuple[list[Any], list[tf.Tensor]]:
    """Ops that store the values once, and tensors that read them.

    A feed would turn a variable's handle into a mere name. From a py_function it arrives whole,
    and so the session works on the caller's own variable.
    """
    if not values:
        return [], []
    stores, reads = [], []
    arrived = tf.py_function(lambda: list(values), [], [value.dtype for value in values])
    for number, (value, tensor) in enumerate(zip(values, arrived)):
        slot = tf.raw_ops.VarHandleOp(
            dtype=value.dtype, shape=value.shape, container="tfops", shared_name=f"kept{number}"
        )
        stores.append(tf.raw_ops.AssignVariableOp(resource=slot, value=tensor))
        if value.dtype == tf.resource:
            stores.append(device_ops().tf_ops_adopt_variable(tensor))
        reads.append(tf.raw_ops.ReadVariableOp(resource=slot, dtype=value.dtype))
    return stores, reads


def _require_inlined(graphs: Sequence[Any]) -> None:
    for node in (node for graph in graphs for node in graph.node):
        calls = node.op in _CALLING_OPS or tf_private.op_definition(node.op) is None
        if calls and not node.attr["_XlaMustCompile"].b:
            raise Error(
                f"TensorFlow did not inline {node.name} ({node.op}), so the ops in it ran their "
                "blocks on the ordinary pool, with no priority. Usual causes: the _noinline "
                "attribute, or a config that turns graph optimisation off."
            )
