"""TensorFlow's registry of gradients, gradient tapes and forward mode."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator
from typing import Any

from .importing import MissingModule, private_module

_forwardprop = private_module("python.eager.forwardprop")
_imperative_grad = private_module("python.eager.imperative_grad")
_op_callbacks = private_module("python.framework.op_callbacks")
_ops = private_module("python.framework.ops")
_record = private_module("python.eager.record")


def registered_gradient(op_name: str) -> Callable[..., Any] | None:
    """Returns None after `tf.no_gradient`, and raises LookupError if nothing is registered."""
    function: Callable[..., Any] | None = _ops._gradient_registry.lookup(op_name)
    return function


def has_gradient(op_name: str) -> bool:
    return op_name in _ops._gradient_registry.list()


def gradients_from_outside() -> dict[str, Callable[..., Any] | None]:
    """The gradients that TensorFlow's own modules did not register, and every `tf.no_gradient`."""
    registered = {name: registered_gradient(name) for name in list(_ops._gradient_registry.list())}
    return {
        name: function
        for name, function in registered.items()
        if not str(getattr(function, "__module__", "")).startswith("tensorflow.")
    }


def intercept_gradients(around: Callable[[str, Callable[[], Any]], Any]) -> None:
    """From now on, an op's gradient function is `around(op name, the usual lookup)`."""
    original = _ops._gradient_registry.lookup

    class Intercepted(type(_ops._gradient_registry)):  # type: ignore[misc]
        __slots__ = ()

        def lookup(self, name: str | bytes) -> Any:
            text = name.decode() if isinstance(name, bytes) else name
            return around(text, lambda: original(name))

    _ops._gradient_registry.__class__ = Intercepted


def intercept_tapes(
    forbidden_since: Callable[[int], Collection[str]], error_for: Callable[[str], Exception]
) -> None:
    """From now on, an eager tape's backward pass raises an error if it runs a forbidden op.

    `forbidden_since` gets the value of `now` at which the tape's last target was computed.
    """
    original = _imperative_grad.imperative_grad

    def differentiate(tape: Any, target: Any, *arguments: Any, **keywords: Any) -> Any:
        times = [y._id for y in target if isinstance(y, _ops.EagerTensor)]
        forbidden = forbidden_since(max(times)) if times else ()

        def check(op_name: str, *_: Any, **__: Any) -> None:
            if op_name in forbidden:
                raise error_for(op_name)

        with contextlib.ExitStack() as stack:
            if forbidden:
                _op_callbacks.add_op_callback(check)
                stack.callback(_op_callbacks.remove_op_callback, check)
            return original(tape, target, *arguments, **keywords)

    _imperative_grad.imperative_grad = differentiate


@contextlib.contextmanager
def collecting_eager_ops() -> Iterator[set[str]]:
    """The set gets the name of each op that this thread runs eagerly within the block."""
    names: set[str] = set()

    def note(op_name: str | bytes, *_: Any, **__: Any) -> None:
        names.add(op_name.decode() if isinstance(op_name, bytes) else op_name)

    _op_callbacks.add_op_callback(note)
    try:
        yield names
    finally:
        _op_callbacks.remove_op_callback(note)


def ran_eagerly_before(op: Any, time: int) -> bool:
    """In a gradient function: whether a tape recorded `op` before `now` returned that time."""
    return any(isinstance(y, _ops.EagerTensor) and y._id < time for y in op.outputs or ())


def needs_gradient(op: Any, input_index: int) -> bool:
    """In a gradient function: false if a tape does not watch that input. Graphs prune instead."""
    return input_index not in (getattr(op, "skip_input_indices", None) or ())


def is_constant_input(op: Any, input_index: int) -> bool:
    """In a gradient function: whether a graph would pass that input's gradient to nothing."""
    if not isinstance(op, _ops.Operation):
        return False  # A tape may watch a constant.
    tensor = op.inputs[input_index]
    # A function captures a small eager tensor as a Const, which is still one of its inputs.
    is_captured = any(tensor is other for other in getattr(op.graph, "inputs", ()))
    return tensor.op.type in ("Const", "StopGradient") and not is_captured


def is_differentiating() -> bool:
    """Whether a gradient tape or a forward accumulator is active on this thread."""
    return bool(_record.could_possibly_record())


def call_with_gradient(
    name: str, function: Callable[[], tuple[Any, Callable[[Any], Any]]], source: Any
) -> Any:
    """An eager `tf.custom_gradient` for one input and one output, at a fraction of its cost."""
    with _record.stop_recording():
        result, backward = function()
    _record.record_operation(name, [result], [source], lambda grad: [backward(grad)])
    return result


def forget_forward_mode_traces() -> None:
    """Forward mode traces each op's gradient once, and would go on using a replaced gradient."""
    if not isinstance(_forwardprop, MissingModule):
        _forwardprop._jvp_function_cache.clear()
