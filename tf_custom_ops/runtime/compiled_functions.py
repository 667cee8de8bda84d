"""Making `jit_compile=True` work for every custom op, or saying why it cannot.

The work is done when a graph becomes a function for XLA. So it does not matter how an op got into
that graph, and a program that compiles no custom op never needs the bridge.
"""

from __future__ import annotations

import functools
import logging
import re
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..base import forks
from ..base.errors import BuildError, LoadError
from . import bridge_supply, interfaces, registry, tf_private, xla

logger = logging.getLogger(__name__)

_MISSING_KERNEL = re.compile(r"Detected unsupported operations .*? on (XLA_[A-Z]+_JIT)")

_bridge_failure: str | None = None  # Why the latest attempt to start the bridge failed.


@functools.cache
def watch() -> None:
    """Call it before the first custom op can be traced."""
    tf_private.intercept_compiled_graphs(_prepare)
    tf_private.record_keras_choices()


@forks.postponed()
def _prepare(graph: Any) -> bool:
    """Gives XLA the graph's custom ops. Returns False if the graph should run without XLA."""
    op_names = set(filter(_is_custom, {op for op, _ in tf_private.nodes_of(graph)}))
    if not op_names:
        return True
    tf_private.register_xla_kernels()  # An op's own kernel must not get a rival.
    if _overrule_keras(graph, op_names):
        return False
    _explain_errors()
    if not xla.started_bridge() and any(map(_could_use_bridge, op_names)):
        _start_bridge()
    if xla.started_bridge():
        xla.enable(op_names)
    return True


def _is_custom(op_name: str) -> bool:
    """The registry answers first, since `is_custom` may need a child process."""
    return bool(registry.owner_of(op_name)) or interfaces.is_custom(op_name)


def _could_use_bridge(op_name: str) -> bool:
    return xla.needs_bridge(op_name) and not xla.data_dependence(op_name)


def _start_bridge() -> None:
    """A failure waits for the call, since a model may be saved or loaded and never compiled."""
    global _bridge_failure
    try:
        xla.start(bridge_supply.find())
    except (BuildError, LoadError) as error:
        _bridge_failure = str(error)


def _overrule_keras(graph: Any, op_names: set[str]) -> bool:
    """Turns XLA off for a Keras step if "auto" chose it, as it does only beside an accelerator.

    That includes a step on the CPU, because only compiling shows whether every shape is known.
    """
    model = tf_private.keras_model_of_step(graph)
    if model is None or tf_private.has_asked_for_xla(model):
        return False
    if all(device.device_type == "CPU" for device in tf.config.list_physical_devices()):
        return False
    if unfit := [name for name in op_names if xla.own_devices(name) <= {xla.CPU}]:
        name = interfaces.declared_name(min(unfit))
        logger.info("tfops: %s runs without XLA, which has %s only on a CPU", model.name, name)
        tf_private.turn_xla_off(model)
    return bool(unfit)


@functools.cache
def _explain_errors() -> None:
    """A process that compiles no custom op keeps TensorFlow's own path for calls."""
    tf_private.intercept_errors(_explain)


def _explain(message: str, compiled_nodes: Callable[[], list[Any]]) -> str | None:
    """Our reasons for a missing XLA kernel.

    They cannot wait for the bridge's kernel, because XLA gives up earlier on a string or a handle.
    Nor can they be raised while tracing, because XLA may prune an unused op.
    """
    if not (missing := _MISSING_KERNEL.search(message)):
        return None
    nodes = [node for node in compiled_nodes() if _is_custom(node.op)]
    reasons = {
        f"{interfaces.declared_name(node.op)} cannot run under XLA: {reason}"
        for node in nodes
        if (reason := xla.why_node_fails(node, missing[1]))
    }
    if not reasons and not xla.started_bridge() and any(_could_use_bridge(n.op) for n in nodes):
        return _bridge_failure
    return "\n".join(sorted(reasons))
