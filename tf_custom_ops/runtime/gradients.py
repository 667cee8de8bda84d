"""Registering gradients, by input name and as often as needed."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from ..errors import Error
from . import interfaces, tf_private

_lock = threading.Lock()
# TensorFlow accepts one registration an op, so it gets a dispatcher that looks in here.
_gradients: dict[str, Callable[..., Any]] = {}
_watchers: dict[str, Callable[[set[str]], None]] = {}


def resolve_op_name(op: object) -> str:
    name = interfaces.current_name(op) if isinstance(op, str) else tf_private.op_name_of(op)
    if name is None:
        raise Error(
            f"{op!r} is not an op. Write @tfops.gradient(lib.my_op) or @tfops.gradient('MyOp')."
        )
    if not tf_private.op_definition(name):
        raise Error(
            f"No op named {name!r} is registered. Load its library first, and spell the name as "
            "its source does."
        )
    return name


def register(op_name: str, function: Callable[..., Any]) -> None:
    if not callable(function):
        raise Error(f"The gradient of {op_name} must be a function, not {function!r}")
    with _lock:
        if op_name in _gradients:
            tf_private.forget_forward_mode_traces()
        else:
            try:
                tf.RegisterGradient(op_name)(functools.partial(_dispatch, op_name))
            except KeyError:
                raise Error(
                    f"{op_name} already has a gradient from tf.RegisterGradient or "
                    "tf.no_gradient, which cannot be replaced"
                ) from None
        _gradients[op_name] = function


def watch(op_name: str, watcher: Callable[[set[str]], None]) -> None:
    """Each time that the op's gradient is traced, `watcher` gets the names of the ops in it."""
    with _lock:
        if not _watchers:
            tf_private.intercept_gradients(_watched)
        _watchers[op_name] = watcher


def _watched(op_name: str, look_up: Callable[[], Any]) -> Any:
    function = look_up()
    if function is None or op_name not in _watchers or tf.executing_eagerly():
        return function

    def watched(*arguments: Any) -> Any:
        graph = tf.compat.v1.get_default_graph()
        before = graph.version
        result = function(*arguments)
        _watchers[op_name]({op.type for op in graph.get_operations()[before:]})
        return result

    return watched


def inherit(op_name: str, earlier_name: str) -> None:
    """Gives an op that a reload renamed the gradient that it had, if it has none of its own."""
    with contextlib.suppress(LookupError, Error):  # It had none, or it has one from TensorFlow.
        function = _gradients.get(earlier_name) or tf_private.registered_gradient(earlier_name)
        if op_name not in _gradients:
            register(op_name, function or (lambda op, *_: [None] * len(op.inputs)))


def added_to_tensorflow() -> dict[str, Callable[..., Any] | None]:
    """By op name, in the form that TensorFlow calls. None stands for `tf.no_gradient`."""
    with _lock:
        ours = {name: functools.partial(_apply, name, f) for name, f in _gradients.items()}
        outside = tf_private.gradients_from_outside()
    return {**outside, **ours}


def _dispatch(op_name: str, op: Any, *output_gradients: Any) -> list[Any]:
    return _apply(op_name, _gradients[op_name], op, *output_gradients)


def _apply(
    op_name: str, function: Callable[..., Any], op: Any, *output_gradients: Any
) -> list[Any]:
    if not tf_private.op_definition(op_name):  # A reload's name, in the child process of a check.
        op_name = op.type
    result = function(op, *output_gradients)
    if isinstance(result, Mapping):
        return _in_input_order(op_name, op, result)
    gradients = _as_list(result)
    if len(gradients) != len(op.inputs):
        raise Error(
            f"The gradient of {op_name} returned {len(gradients)} values for {len(op.inputs)} "
            "inputs. Return one for each (None where there is none), or a dict by input name."
        )
    return gradients


def _in_input_order(op_name: str, op: Any, by_name: Mapping[str, Any]) -> list[Any]:
    arguments = tf_private.op_definition(op_name).input_arg
    names = [argument.name for argument in arguments]
    for name in by_name:
        if name not in names:
            raise Error(
                f"The gradient of {op_name} returned a value for {name!r}, but the op's inputs "
                f"are {', '.join(names)}"
            )
    ordered: list[Any] = []
    for argument in arguments:
        count = interfaces.tensor_count(argument, op.get_attr)
        given = by_name.get(argument.name)
        gradients = [None] * count if given is None else _as_list(given)
        if len(gradients) != count:
            raise Error(
                f"The gradient of {op_name} returned {len(gradients)} values for "
                f"{argument.name!r}, which is {count} tensors"
            )
        ordered += gradients
    return ordered


def _as_list(value: Any) -> list[Any]:
    is_sequence = isinstance(value, (list, tuple)) and not isinstance(value, tf.IndexedSlices)
    return list(value) if is_sequence else [value]
