"""The functions that TensorFlow compiles with XLA, and the errors that they raise."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from .importing import MissingModule, private_module

_atomic = private_module("python.eager.polymorphic_function.atomic_function")
_context = private_module("python.eager.context")

_MUST_COMPILE = "_XlaMustCompile"


def must_compile(function_def: Any) -> bool:
    return _MUST_COMPILE in function_def.attr and function_def.attr[_MUST_COMPILE].b


def forget_must_compile(function_or_node_def: Any) -> None:
    """A function for XLA is also marked as never to be inlined, which converters depend on."""
    for name in (_MUST_COMPILE, "_noinline"):
        if name in function_or_node_def.attr:
            del function_or_node_def.attr[name]


def uses_xla(concrete: Any) -> bool:
    called = [function.cached_definition for function in concrete.graph._functions.values()]
    return any(map(must_compile, [concrete.function_def, *called]))


def intercept_compiled_graphs(prepare: Callable[[Any], bool]) -> None:
    """From now on, `prepare` sees each graph that is about to become a function for XLA.

    These are traces, their gradients, and the functions of loaded models. If `prepare` returns
    False, the function runs without XLA.
    """
    if isinstance(_atomic, MissingModule):  # Loading must work all the same.
        return
    create = _atomic.from_func_graph

    @functools.wraps(create)
    def from_func_graph(name: Any, graph: Any, attrs: Any, *rest: Any, **keywords: Any) -> Any:
        # The value is a bool in a trace, and an AttrValue elsewhere.
        value = (attrs or {}).get(_MUST_COMPILE)
        if getattr(value, "b", value) and not prepare(graph):
            attrs = {key: attrs[key] for key in attrs if key != _MUST_COMPILE}
        return create(name, graph, attrs, *rest, **keywords)

    _atomic.from_func_graph = from_func_graph


def intercept_errors(explain: Callable[[str, Callable[[], list[Any]]], str | None]) -> None:
    """From now on, what `explain` returns leads the message of an error from a `tf.function`.

    It gets the message, and a function that lists the NodeDefs which the call had to compile.
    """
    leave = _atomic.InterpolateRuntimeError.__exit__

    def __exit__(self: Any, kind: Any, error: Any, traceback: Any) -> Any:
        result = leave(self, kind, error, traceback)
        if isinstance(error, tf.errors.OpError) and (
            reason := explain(error.message, functools.partial(_compiled_nodes, self._func))
        ):
            error._message = f"{reason}\n\n{error.message}"
        return result

    _atomic.InterpolateRuntimeError.__exit__ = __exit__


def register_xla_kernels() -> None:
    """TensorFlow adds the kernels of REGISTER_XLA_OP to its registry when it runs its first op."""
    with _context.eager_mode():
        tf.constant(0.0)


def _compiled_nodes(function: Any) -> list[Any]:
    compiled = [f for f in _with_callees([function]) if must_compile(f.cached_definition)]
    return [node for f in _with_callees(compiled) for node in f.cached_definition.node_def]


def _with_callees(functions: Iterable[Any]) -> list[Any]:
    """A function's children include those that it calls through others."""
    return list({f.name: f for caller in functions for f in (caller, *caller.children)}.values())
