"""Every use of a private TensorFlow API, so that a new release breaks one file at most."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tensorflow.core.framework import kernel_def_pb2, op_def_pb2
from tensorflow.python.eager import context, forwardprop, record
from tensorflow.python.framework import _pywrap_python_op_gen, kernels, op_def_registry, ops

from ..files import digest_bytes


def op_definition(name: str) -> Any:
    """The registered OpDef, or None."""
    return op_def_registry.get(name)


def registered_kernels(op_name: str) -> list[Any]:
    return list(kernels.get_registered_kernels_for_op(op_name).kernel)


def parse_kernel(serialized: bytes) -> Any:
    return kernel_def_pb2.KernelDef.FromString(serialized)


def parse_op(serialized: bytes) -> Any:
    return op_def_pb2.OpDef.FromString(serialized)


def generate_wrappers(definitions: list[Any]) -> ModuleType:
    """The module that `tf.load_op_library` would return for these OpDefs."""
    listed = op_def_pb2.OpList(op=definitions).SerializeToString()
    source = _pywrap_python_op_gen.GetPythonWrappers(listed)
    name = f"tfops_wrappers_{digest_bytes(source)}"
    if name not in sys.modules:
        module = ModuleType(name)
        exec(source, vars(module))
        vars(module)["_IS_TENSORFLOW_PLUGIN"] = True  # AutoGraph leaves such modules alone.
        sys.modules[name] = module
    return sys.modules[name]


def forget_kernels() -> None:
    """Makes eager calls and traced functions look their kernels up again."""
    if existing := context.context_safe():
        existing.clear_kernel_cache()


def registered_gradient(op_name: str) -> Callable[..., Any] | None:
    """Raises LookupError if there is none. None means `tf.no_gradient`."""
    function: Callable[..., Any] | None = ops._gradient_registry.lookup(op_name)
    return function


def op_name_of(wrapper: object) -> str | None:
    """The op behind one of TensorFlow's generated functions, which has its name as a constant."""
    if not inspect.isfunction(wrapper):
        return None
    code = inspect.unwrap(wrapper).__code__
    texts = [constant for constant in code.co_consts if isinstance(constant, str)]
    alike = [text for text in texts if _letters(text) == _letters(code.co_name)]
    return next(filter(op_definition, alike), None)


def _letters(name: str) -> str:
    return re.sub(r"[_>]", "", name).lower()


def is_differentiating() -> bool:
    """Whether a gradient tape or a forward accumulator is active on this thread."""
    return bool(record.could_possibly_record())


def call_with_gradient(
    name: str, function: Callable[[], tuple[Any, Callable[[Any], Any]]], source: Any
) -> Any:
    """An eager `tf.custom_gradient` for one input and one output, at a fraction of its cost."""
    with record.stop_recording():
        result, backward = function()
    record.record_operation(name, [result], [source], lambda grad: [backward(grad)])
    return result


def forget_forward_mode_traces() -> None:
    """Forward mode traces each op's gradient once, and would go on using a replaced one."""
    forwardprop._jvp_function_cache.clear()
