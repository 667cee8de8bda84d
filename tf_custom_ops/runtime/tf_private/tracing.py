"""Graphs, `tf.function` and the caches of traced functions."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .importing import private_module

_concrete = private_module("python.eager.polymorphic_function.concrete_function")
_function_cache = private_module("core.function.polymorphism.function_cache")
_op_def_library = private_module("python.framework.op_def_library")
_ops = private_module("python.framework.ops")
_polymorphic = private_module("python.eager.polymorphic_function.polymorphic_function")


def now() -> int:
    """The time, on the counter that TensorFlow uses to number its tensors and traced functions."""
    return int(_ops.uid() or _ops.uid())  # The counter starts at 0, which stands for never.


def trace_time(concrete: Any) -> int:
    """When the function was traced. TensorFlow ends its name with that value of `now`."""
    number = concrete.name.rpartition(b"_")[2]
    return int(number) if number.isdigit() else 0


def nodes_of(graph: Any) -> list[tuple[str, str]]:
    """The op and the name of each node in a graph and in the functions that it calls."""
    called = [node for f in graph._functions.values() for node in f.cached_definition.node_def]
    own = [(op.type, op.name) for op in graph.get_operations()]
    return own + [(node.op, node.name) for node in called]


@contextlib.contextmanager
def collecting_ops() -> Iterator[set[str]]:
    """After the block, the set has the ops that it added to the graph, directly or in functions."""
    graph, added = _ops.get_default_graph(), set[str]()
    op_count, function_count = graph.version, len(graph._functions)
    yield added
    added.update(op.type for op in graph.get_operations()[op_count:])
    for function in list(graph._functions.values())[function_count:]:
        added.update(node.op for node in function.cached_definition.node_def)


def add_op_to_graph(name: str, arguments: Mapping[str, Any]) -> list[Any]:
    _, _, _, outputs = _op_def_library._apply_op_helper(name, **arguments)
    return list(outputs)


def is_backward_function(concrete: Any) -> bool:
    """Whether TensorFlow traced the function as the gradient of another function."""
    return bool(concrete.graph.name.startswith("__backward_"))


def settings_of_tf_function(value: Any) -> dict[str, Any] | None:
    """The arguments that `tf.function` was given, or None if it did not make this value."""
    if type(value) is not _polymorphic.Function:
        return None
    names = ("autograph", "jit_compile", "reduce_retracing")
    return {"input_signature": value.input_signature, **{n: getattr(value, f"_{n}") for n in names}}


def intercept_traces(
    is_current: Callable[[Any], bool],
    before_call: Callable[[Any], None],
    last_change: Callable[[], int],
) -> None:
    """From now on, a `tf.function` drops each cached trace that `is_current` rejects.

    Cached backward functions are dropped whenever `last_change` returns a new value.
    """
    cache, concrete = _function_cache.FunctionCache, _concrete.ConcreteFunction
    delayed = _concrete._DelayedRewriteGradientFunctions
    look_up, call, differentiate = cache.lookup, concrete._call_flat, delayed.forward_backward

    def clear_after_change(owner: Any, *caches: dict[Any, Any]) -> None:
        if vars(owner).get("_tfops_cleared") != (change := last_change()):
            for functions in caches:
                functions.clear()
            owner._tfops_cleared = change

    def lookup(self: Any, function_type: Any, context: Any = None) -> Any:
        found = look_up(self, function_type, context)
        while isinstance(found, concrete) and not is_current(found):
            with contextlib.suppress(KeyError):  # Another thread may have deleted it already.
                self.delete(found.function_type, context)
            found = look_up(self, function_type, context)
        return found

    def call_flat(self: Any, *arguments: Any, **keywords: Any) -> Any:
        before_call(self)
        clear_after_change(
            self, self._first_order_tape_functions, self._higher_order_tape_functions
        )
        return call(self, *arguments, **keywords)

    def forward_backward(self: Any, *arguments: Any, **keywords: Any) -> Any:
        clear_after_change(self, self._cached_function_pairs)
        return differentiate(self, *arguments, **keywords)

    cache.lookup = lookup
    concrete._call_flat = call_flat
    delayed.forward_backward = forward_backward
