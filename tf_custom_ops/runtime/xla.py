"""The Python side of the XLA bridge: which ops XLA has been given, and which it cannot run."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from ..base.errors import LoadError
from ..builder.built import Built
from . import signatures, tf_private

CPU = "XLA_CPU_JIT"
_RESOURCE = tf.resource.as_datatype_enum
_CALL_OUTSIDE = "Call it outside the compiled function, or pass jit_compile=False."
_NO_SHAPE_FUNCTION = (
    "it has no shape function, and XLA needs each output's shape before the kernel runs. Add "
    ".SetShapeFn to its REGISTER_OP."
)

_lock = threading.RLock()
_bridge: ctypes.CDLL | None = None
_bridge_built: Built | None = None
_bridged: set[str] = set()  # The ops whose XLA kernel is the bridge's.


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


def own_devices(op_name: str) -> set[str]:
    """The XLA devices that have a kernel for the op, such as its author's, without the bridge."""
    devices = {device for device in _devices_of(op_name) if device.startswith("XLA_")}
    return devices - {CPU} if op_name in _bridged else devices


def has_own_kernel(op_name: str) -> bool:
    return CPU in own_devices(op_name)


def needs_bridge(op_name: str) -> bool:
    return not (has_own_kernel(op_name) or why_unsupported(op_name))


def why_unsupported(op_name: str) -> str | None:
    """Why XLA cannot run the op, if so. Only a started bridge notices a missing shape function."""
    definition = tf_private.op_definition(op_name)
    arguments = [*definition.input_arg, *definition.output_arg]
    if definition.is_stateful or any(a.is_ref or a.type == _RESOURCE for a in arguments):
        return f"it has state, and XLA may drop, merge or reorder its calls. {_CALL_OUTSIDE}"
    for argument in arguments:
        if argument.type in (tf.string.as_datatype_enum, tf.variant.as_datatype_enum):
            kind = tf.as_dtype(argument.type).name
            return f"{argument.name} is a {kind} tensor, which XLA does not have. {_CALL_OUTSIDE}"
    if any(attr.type in ("func", "list(func)") for attr in definition.attr):
        return f"it calls a function, which needs TensorFlow's own runtime. {_CALL_OUTSIDE}"
    if not {"CPU", "DEFAULT"} & _devices_of(op_name):
        return f"it has no CPU kernel. {_CALL_OUTSIDE}"
    if _bridge and not _bridge.tfops_xla_has_shape_function(op_name.encode()):
        return _NO_SHAPE_FUNCTION
    return None


def data_dependence(op_name: str) -> str | None:
    """A reason that a reload can change, so the bridge checks it again at each compilation."""
    for output in signatures.chosen_outputs(op_name):
        reason = f"the shape of {output} depends on the data, and XLA needs every size."
        return f"{reason} {_CALL_OUTSIDE}"
    return None


def why_node_fails(node: Any, device: str) -> str | None:
    """Why this use of an op, as a NodeDef, cannot be compiled for an XLA device, if so."""
    if device in own_devices(node.op):
        return None
    if reason := why_unsupported(node.op) or data_dependence(node.op):
        return reason
    dtypes = {dtype for value in node.attr.values() for dtype in (value.type, *value.list.type)}
    for dtype in (tf.string, tf.variant, tf.resource):
        if dtype.as_datatype_enum in dtypes:
            return f"XLA cannot pass it a {dtype.name} tensor. {_CALL_OUTSIDE}"
    if device != CPU:
        return (
            "XLA runs custom ops only on a CPU. Run the function under tf.device('CPU'), or pass "
            "jit_compile=False."
        )
    return None


def enable(op_names: Iterable[str]) -> None:
    """Call `start` first. An op that XLA cannot run gets a kernel that fails with the reason."""
    assert _bridge
    with _lock:
        for name in sorted(op_names):
            if CPU not in _devices_of(name):
                _bridged.add(name)
                _bridge.tfops_xla_register(name.encode(), (why_unsupported(name) or "").encode())


def forget_kernels() -> None:
    """After a reload, lets programs that are compiled already run the new code."""
    if _bridge:
        _bridge.tfops_xla_forget_kernels()


def _devices_of(op_name: str) -> set[str]:
    return {kernel.device_type for kernel in tf_private.registered_kernels(op_name)}
