"""Registering gradients, by input name and as often as needed."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import tensorflow as tf

from ..base.errors import Error
from . import interfaces, registry, routing, signatures, tf_private, traces

_lock = threading.Lock()
# TensorFlow accepts one registration an op, so it gets a dispatcher that looks in here.
_gradients: dict[str, Callable[..., Any]] = {}
_marks: dict[str, str] = {}  # What each of those leaves in a graph that it is traced into.
_variables: dict[str, list[str]] = {}  # Those by which each reaches its op's library.
_watchers: dict[str, Callable[[set[str]], None]] = {}
# Whether an op had a gradient already when a second version of it was loaded.
_had_gradient: dict[str, bool] = {}


def resolve_op_name(op: object) -> str:
    """The registered name behind an op's function or its declared name."""
    name = _only_version(op) if isinstance(op, str) else tf_private.op_called_by(op)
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


def _only_version(declared: str) -> str:
    *others, latest = registry.versions_of(declared) or [declared]
    if others and set(others) - set(registry.twins_of(latest)):
        raise Error(
            f"This process has {len(others) + 1} different ops named {declared}. Give the function "
            "of the one that you mean, as in @tfops.gradient(lib.my_op)."
        )
    return latest


def register(op_name: str, function: Callable[..., Any]) -> None:
    if not callable(function):
        raise Error(f"The gradient of {op_name} must be a function, not {function!r}")
    with _lock:
        old_mark = _marks.get(op_name)
        if not old_mark:
            try:
                tf.RegisterGradient(op_name)(functools.partial(_dispatch, op_name))
            except KeyError:
                raise Error(
                    f"{op_name} already has a gradient from tf.RegisterGradient or "
                    "tf.no_gradient, which cannot be replaced"
                ) from None
        _marks[op_name] = traces.new_marker()
        _variables[op_name] = routing.variables_holding(op_name, function)
        _gradients[op_name] = function
        if old_mark:
            traces.note_new_gradient(op_name, old_mark)


def note_second_version(declared_names: Iterable[str]) -> None:
    """From now on these names alone do not say which op is meant."""
    for name in declared_names:
        if name not in _had_gradient:
            _had_gradient[name] = tf_private.has_gradient(name)
    _intercept_lookups()


@functools.cache
def _intercept_lookups() -> None:
    tf_private.intercept_gradients(_look_up)


def _look_up(op_name: str, usual_way: Callable[[], Any]) -> Any:
    try:
        function = usual_way()
    except LookupError:
        twin = next(filter(tf_private.has_gradient, registry.twins_of(op_name)), None)
        if twin is None and interfaces.prefix_of(op_name):
            raise LookupError(
                f"This version of {interfaces.declared_name(op_name)} has no gradient. Register "
                "one with @tfops.gradient(lib.my_op). A restored model's lib comes from "
                "tfops.restore_ops."
            ) from None
        if twin is None:
            raise
        return tf_private.registered_gradient(twin)
    is_by_name = op_name not in _gradients and tf_private.has_gradient(op_name)
    if is_by_name and _had_gradient.get(op_name) is False:
        others = set(registry.versions_of(op_name)) - {op_name, *registry.twins_of(op_name)}
        if others:
            return functools.partial(_refuse_as_ambiguous, op_name)
    if is_by_name and function and registry.owner_of(op_name):
        function = functools.partial(_with_own_version, function)
    return _watched(op_name, function)


def _with_own_version(function: Callable[..., Any], op: Any, *output_gradients: Any) -> Any:
    with routing.differentiating(op.type):
        return function(op, *output_gradients)


def _refuse_as_ambiguous(op_name: str, *_: Any) -> None:
    raise Error(
        f"tf.RegisterGradient({op_name!r}) was called while this process had several ops of that "
        "name, so it may be another one's gradient. Use @tfops.gradient(lib.my_op)."
    )


def watch(op_name: str, watcher: Callable[[set[str]], None]) -> None:
    """Each time that the op's gradient is traced, `watcher` gets the names of the ops in it."""
    with _lock:
        _intercept_lookups()
        _watchers[op_name] = watcher


def _watched(op_name: str, function: Any) -> Any:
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
    """Gives an op that an edit renamed the gradient that it had, if it has none of its own."""
    with contextlib.suppress(LookupError, Error):  # It had none, or it has one from TensorFlow.
        function = _gradients.get(earlier_name) or tf_private.registered_gradient(earlier_name)
        if op_name not in _gradients:
            register(op_name, function or (lambda op, *_: [None] * len(op.inputs)))


def added_to_tensorflow() -> dict[str, Callable[..., Any] | None]:
    """By op name, in the form that TensorFlow calls. None stands for `tf.no_gradient`."""
    with _lock:
        ours = {name: functools.partial(_apply, name, f) for name, f in _gradients.items()}
        outside = tf_private.gradients_from_outside()
    known = {**outside, **ours}
    return {**{twin: known[n] for n in known for twin in registry.twins_of(n)}, **known}


def _dispatch(op_name: str, op: Any, *output_gradients: Any) -> list[Any]:
    traces.leave_marker(_marks[op_name])
    function = _gradients[op_name]
    with routing.differentiating(op_name, function, _variables[op_name]):
        return _apply(op_name, function, op, *output_gradients)


def _apply(
    op_name: str, function: Callable[..., Any], op: Any, *output_gradients: Any
) -> list[Any]:
    if not tf_private.op_definition(op_name):  # A twin's name, in the child process of a check.
        op_name = op.type
    # After tf.gather a gradient is a tf.IndexedSlices, on which arithmetic does not work.
    dense = [
        tf.convert_to_tensor(given) if isinstance(given, tf.IndexedSlices) else given
        for given in output_gradients
    ]
    result = function(op, *dense)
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
        is_absent = count == 0 and argument.name in signatures.optional_inputs(op_name)
        given = None if is_absent else by_name.get(argument.name)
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
