"""The Python side of the XLA bridge: which ops XLA has been given, and which it cannot run."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Iterable

import tensorflow as tf

from ..base.errors import LoadError
from ..builder.built import Built
from . import gradients, interfaces, signatures, tf_private

_XLA_DEVICE = "XLA_CPU_JIT"
_RESOURCE = tf.resource.as_datatype_enum
_NO_SHAPE_FUNCTION = (
    "it has no shape function, and XLA needs each output's shape before the kernel runs. Add "
    ".SetShapeFn to its REGISTER_OP."
)

_lock = threading.RLock()
_bridge: ctypes.CDLL | None = None
_bridge_built: Built | None = None
_enabled: dict[str, bool] = {}  # For each enabled op, whether it already had an XLA kernel.


def start(bridge: Built) -> None:
    global _bridge, _bridge_built
    with _lock:
        if _bridge:
            return
        try:
            _bridge, _bridge_built = ctypes.CDLL(str(bridge.path)), bridge
        except OSError as error:
            raise LoadError(f"Cannot load the bridge to XLA: {error}") from None
        _bridge.tfops_xla_has_shape_function.restype = ctypes.c_bool


def started_bridge() -> Built | None:
    return _bridge_built


def are_enabled(op_names: Iterable[str]) -> bool:
    return all(name in _enabled for name in op_names)


def has_own_kernel(op_name: str) -> bool:
    """Whether the op has an XLA kernel that is not from the bridge, such as its author's."""
    if op_name in _enabled:
        return _enabled[op_name]
    return _XLA_DEVICE in _devices_of(op_name)


def needs_bridge(op_name: str) -> bool:
    return not (has_own_kernel(op_name) or why_unsupported(op_name))


def why_unsupported(op_name: str) -> str | None:
    """Why XLA cannot run the op, if so. Only a started bridge notices a missing shape function."""
    definition = tf_private.op_definition(op_name)
    arguments = [*definition.input_arg, *definition.output_arg]
    if definition.is_stateful or any(a.is_ref or a.type == _RESOURCE for a in arguments):
        return "it has state, and XLA may drop, merge or reorder its calls."
    for argument in arguments:
        if argument.type in (tf.string.as_datatype_enum, tf.variant.as_datatype_enum):
            kind = tf.as_dtype(argument.type).name
            return f"{argument.name} is a {kind} tensor, which XLA does not have."
    if any(attr.type in ("func", "list(func)") for attr in definition.attr):
        return "it calls a function, which needs TensorFlow's own runtime."
    if not {"CPU", "DEFAULT"} & _devices_of(op_name):
        return "it has no CPU kernel."
    if _bridge and not _bridge.tfops_xla_has_shape_function(op_name.encode()):
        return _NO_SHAPE_FUNCTION
    return None


def data_dependence(op_name: str) -> str | None:
    """A reason that a reload can change, so the bridge checks it again at each compilation."""
    for output in signatures.chosen_outputs(op_name):
        return f"the shape of {output} depends on the data, and XLA needs every size."
    return None


def enable(op_names: Iterable[str]) -> None:
    """Call `start` first. An op that XLA cannot run gets a kernel that fails with the reason."""
    assert _bridge
    with _lock:
        for name in sorted(set(op_names) - _enabled.keys()):
            if not (has_kernel := has_own_kernel(name)):
                _bridge.tfops_xla_register(name.encode(), (why_unsupported(name) or "").encode())
            _enabled[name] = has_kernel
            gradients.watch(name, _enable_custom_ops)


def follow_edit(earlier_names: Iterable[str], new_names: Iterable[str]) -> None:
    with _lock:
        if _bridge:
            _bridge.tfops_xla_forget_kernels()
        if _enabled.keys() & earlier_names:
            enable(new_names)


def _enable_custom_ops(op_names: set[str]) -> None:
    enable(filter(interfaces.is_custom, op_names))


def _devices_of(op_name: str) -> set[str]:
    return {kernel.device_type for kernel in tf_private.registered_kernels(op_name)}
