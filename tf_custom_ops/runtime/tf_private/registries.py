"""TensorFlow's registries of ops, of kernels and of `tf.vectorized_map` rules."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .importing import MissingModule, private_module

_c_api = private_module("python.client.pywrap_tf_session")
_kernel_def = private_module("core.framework.kernel_def_pb2")
_kernels = private_module("python.framework.kernels")
_op_def = private_module("core.framework.op_def_pb2")
_op_registry = private_module("python.framework.op_def_registry")
_pfor = private_module("python.ops.parallel_for.pfor")


def op_definition(name: str) -> Any:
    """The registered OpDef, without its descriptions, or None."""
    return _op_registry.get(name)


def definitions_in(loaded_library: bytes) -> list[Any]:
    """Whole OpDefs. TensorFlow remembers them by the path that `tf.load_op_library` was given."""
    handle = _c_api.TF_LoadLibrary(loaded_library)
    try:
        return list(_op_def.OpList.FromString(_c_api.TF_GetOpList(handle)).op)
    finally:
        _c_api.TF_DeleteLibraryHandle(handle)


def op_names() -> set[str]:
    buffer = _c_api.TF_GetAllOpList()
    try:
        return {op.name for op in _op_def.OpList.FromString(_c_api.TF_GetBuffer(buffer)).op}
    finally:
        _c_api.TF_DeleteBuffer(buffer)


def registered_kernels(op_name: str) -> list[Any]:
    return list(_kernels.get_registered_kernels_for_op(op_name).kernel)


def parse_kernel(serialized: bytes) -> Any:
    return _kernel_def.KernelDef.FromString(serialized)


def parse_op(serialized: bytes) -> Any:
    return _op_def.OpDef.FromString(serialized)


def set_batching_rule(op_name: str, takes_batch: Callable[..., list[bool] | None]) -> None:
    """Lets `tf.vectorized_map` call the op once for a whole batch.

    `takes_batch` says which inputs may get one more leading dimension, which every output then
    gets too. If any other input varies across the batch, the op runs in a loop.
    """

    def convert(call: Any) -> Any:
        allowed = takes_batch(op_name, call.op.get_attr)
        if allowed is None or any(x.is_stacked and not may for x, may in zip(call.inputs, allowed)):
            return _pfor._fallback_converter(call, "its signature has no ... there.", warn=False)
        call.stack_inputs([index for index, may in enumerate(allowed) if may])
        dtypes = [output.dtype for output in call.outputs]
        inputs, attrs = [x.t for x in call.inputs], call.op.node_def.attr
        batched = _pfor._create_op(op_name, inputs, dtypes, attrs=attrs)
        return [_pfor.wrap(output, True) for output in batched.outputs]

    if not isinstance(_pfor, MissingModule):  # Without a rule, the op runs in a loop.
        _pfor._pfor_converter_registry.setdefault(op_name, convert)
