"""Registering gradients, and choosing the right one when a process has several versions of an op.

TensorFlow accepts one gradient for each op name. `register` gives it a dispatcher, so that the
function behind the dispatcher can be replaced. A gradient that a signature states is not registered
at all. It is supplied when TensorFlow's lookup finds nothing, so any other gradient overrides it.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from ..base.errors import Error
from . import (
    broadcasting,
    interfaces,
    registry,
    routing,
    signatures,
    stated_gradients,
    tf_private,
    traces,
)


class _Gradient(NamedTuple):
    function: Callable[..., Any]
    marker: str  # The name of a node that it leaves in each graph that it is traced into.
    variables: list[str]  # The function's variables that held the op's library at registration.
    registered_at: int


_lock = threading.Lock()
_gradients: dict[str, _Gradient] = {}
# By op, once its signature's gradient has been used.
_stated_markers: defaultdict[str, str] = defaultdict(traces.new_marker)
_awaiting_python: set[str] = set()  # Ops of restored models whose stated gradient was overridden.
# Ops that had no gradient yet when a second version was loaded. A later `tf.RegisterGradient` of
# such a name could be meant for either version.
_ambiguous: set[str] = set()


def resolve_op_name(op: object, decorator: str = "tfops.gradient") -> str:
    """The registered name behind an op's function or its declared name."""
    name = _only_version(op, decorator) if isinstance(op, str) else tf_private.op_called_by(op)
    if name is None:
        raise Error(f"{op!r} is not an op. Write @{decorator}(lib.my_op) or @{decorator}('MyOp').")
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
        old = _gradients.get(op_name)
        if not old:
            try:
                tf.RegisterGradient(op_name)(functools.partial(_dispatch, op_name))
            except KeyError:
                raise Error(
                    f"{op_name} already has a gradient from tf.RegisterGradient or "
                    "tf.no_gradient, which cannot be replaced"
                ) from None
        variables = routing.variables_holding(op_name, function)
        _gradients[op_name] = _Gradient(function, traces.new_marker(), variables, tf_private.now())
        if old:
            traces.note_new_gradient(op_name, old.marker)
        for name in [op_name, *registry.other_builds_of(op_name)] if _stated_markers else ():
            if marker := _stated_markers.pop(name, None):
                traces.note_new_gradient(name, marker)


def registered(op_name: str) -> _Gradient | None:
    return _gradients.get(op_name)


def holder_of(op_name: str) -> str | None:
    """The op, or else another build of it, under whose name a Python gradient is registered."""
    builds = [op_name, *registry.other_builds_of(op_name)]
    return next(filter(tf_private.has_gradient, builds), None)


def note_loaded(op_names: Iterable[str]) -> None:
    if any(map(stated_gradients.function_of, op_names)):
        _intercept_lookups()


def is_overridden(op_name: str) -> bool:
    """Whether Python code takes the place of a gradient that the op's signature states."""
    if not stated_gradients.function_of(op_name):
        return False
    return op_name in _awaiting_python or bool(holder_of(op_name))


def note_overridden(op_names: Iterable[str]) -> None:
    """A restored model must not train with a gradient that its author had replaced."""
    _awaiting_python.update(op_names)


def note_second_version(declared_names: Iterable[str]) -> None:
    _ambiguous.update(name for name in declared_names if not tf_private.has_gradient(name))
    _intercept_lookups()


def follow_edit(old_names: Mapping[str, str], new_names: Mapping[str, str]) -> None:
    """Lets each op that an edit renamed keep its gradient. Both mappings are by declared name."""
    _intercept_lookups()
    for declared, name in new_names.items():
        old = old_names.get(declared, name)
        if old != name and name not in _gradients:
            # The old name may have no gradient, or the new name one from `tf.RegisterGradient`.
            with contextlib.suppress(LookupError, Error):
                ours = _gradients.get(old)
                function = ours.function if ours else tf_private.registered_gradient(old)
                if getattr(function, "func", None) is not _call_stated:
                    register(name, function or stated_gradients.no_gradient)


def added_to_tensorflow() -> dict[str, Callable[..., Any] | None]:
    """Gradients by op name, in the form that TensorFlow calls. None means `tf.no_gradient`."""
    with _lock:
        known = tf_private.gradients_from_outside()
        for name, gradient in _gradients.items():
            known[name] = functools.partial(_call_users_function, name, gradient.function)
    return {**{other: known[n] for n in known for other in registry.other_builds_of(n)}, **known}


def _only_version(declared: str, decorator: str) -> str:
    *others, latest = registry.versions_of(declared) or [declared]
    if others and set(others) - set(registry.other_builds_of(latest)):
        raise Error(
            f"This process has {len(others) + 1} different ops named {declared}. Give the function "
            f"of the one that you mean, as in @{decorator}(lib.my_op)."
        )
    return latest


def _dispatch(op_name: str, op: Any, *output_gradients: Any) -> list[Any]:
    gradient = _gradients[op_name]
    traces.leave_marker(gradient.marker)
    with routing.differentiating(op_name, gradient.function, gradient.variables):
        return _call_users_function(op_name, gradient.function, op, *output_gradients)


def _call_stated(op_name: str, function: Any, op: Any, *output_gradients: Any) -> Any:
    traces.leave_marker(_stated_markers[op_name])
    complete = functools.partial(_call_users_function, op_name, function)
    return _call_checked(op_name, complete, op, *output_gradients)


@functools.cache
def _intercept_lookups() -> None:
    """A process that has no need for this keeps TensorFlow's own lookup."""
    tf_private.intercept_gradients(_look_up)


def _look_up(op_name: str, usual_lookup: Callable[[], Any]) -> Any:
    try:
        function = usual_lookup()
    except LookupError:
        if other := next(filter(tf_private.has_gradient, registry.other_builds_of(op_name)), None):
            return tf_private.registered_gradient(other)
        if op_name in _awaiting_python:
            raise LookupError(
                f"{interfaces.declared_name(op_name)} was saved with a Python gradient, in place "
                "of the one in its library. Register that gradient again, with "
                "@tfops.gradient(lib.my_op). The model's lib comes from tfops.restore_ops."
            ) from None
        if stated := stated_gradients.function_of(op_name):
            return functools.partial(_call_stated, op_name, stated)
        if not interfaces.prefix_of(op_name):
            raise
        raise LookupError(
            f"This version of {interfaces.declared_name(op_name)} has no gradient. Register one "
            "with @tfops.gradient(lib.my_op). A restored model's lib comes from tfops.restore_ops."
        ) from None
    if op_name in _ambiguous and op_name not in _gradients and tf_private.has_gradient(op_name):
        same_code = {op_name, *registry.other_builds_of(op_name)}
        if not same_code.issuperset(registry.versions_of(op_name)):
            return functools.partial(_refuse_as_ambiguous, op_name)
    if function and registry.owner_of(op_name):
        return functools.partial(_call_checked, op_name, function)
    return function


def _refuse_as_ambiguous(op_name: str, *_: Any) -> None:
    raise Error(
        f"tf.RegisterGradient({op_name!r}) was called while this process had several ops of that "
        "name, so it may be another one's gradient. Use @tfops.gradient(lib.my_op)."
    )


def _call_checked(op_name: str, function: Any, op: Any, *output_gradients: Any) -> Any:
    traces.check_recorded_op(op)
    with routing.differentiating(op.type):
        if tf.executing_eagerly():
            return function(op, *output_gradients)
        with tf_private.collecting_ops() as used:
            result = function(op, *output_gradients)
    _refuse_edited_ops(op_name, op.type, used)
    return result


def _refuse_edited_ops(gradient_name: str, op_name: str, used: set[str]) -> None:
    """A restored model's gradient may call ops that the model does not carry and cannot pin."""
    differentiated, owner = registry.owner_of(op_name), registry.owner_of(gradient_name)
    if not (differentiated and differentiated.is_pinned and owner):
        return
    gradient = _gradients.get(gradient_name)
    since = max(differentiated.pinned_at, gradient.registered_at if gradient else 0)
    if changed := (used & registry.edited_since(since)) - owner.code.served:
        advice = (
            "register the gradient again with @tfops.gradient" if gradient else "restart Python"
        )
        raise Error(
            f"A restored model or a wheel runs {interfaces.declared_name(op_name)}, whose gradient "
            f"calls {interfaces.declared_name(min(changed))}, and that op has been edited since. "
            f"To use the edited op, {advice}. To keep a model's gradient as it was saved, build "
            "both ops into one library."
        )


def _call_users_function(
    op_name: str, function: Callable[..., Any], op: Any, *output_gradients: Any
) -> list[Any]:
    """Returns a gradient for each input tensor. The function may return a list or a dict."""
    if not tf_private.op_definition(op_name):
        op_name = op.type  # A check's child process has loaded only another build of the op.
    # After tf.gather a gradient is a tf.IndexedSlices, on which arithmetic does not work.
    dense = [
        tf.convert_to_tensor(given) if isinstance(given, tf.IndexedSlices) else given
        for given in output_gradients
    ]
    result = function(op, *dense)
    gradients = (
        _in_input_order(op_name, op, result) if isinstance(result, Mapping) else _as_list(result)
    )
    if len(gradients) != len(op.inputs):
        raise Error(
            f"The gradient of {op_name} returned {len(gradients)} values for {len(op.inputs)} "
            "inputs. Return one for each of op.inputs (None for no gradient), which leaves out an "
            "absent optional input, or return a dict by input name."
        )
    return broadcasting.summed_to_inputs(op_name, op, gradients)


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
