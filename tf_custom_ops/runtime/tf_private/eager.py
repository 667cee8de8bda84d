"""Eager execution: running and intercepting single ops, and the state of the eager context."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from .importing import private_module

_config = private_module("python.framework.config")
_context = private_module("python.eager.context")
_core = private_module("python.eager.core")
_execute = private_module("python.eager.execute")
_pywrap_tfe = private_module("python.pywrap_tfe")

_EagerTensor = private_module("python.framework.ops").EagerTensor

_reloads = itertools.count(1)
_interception_lock = threading.RLock()


def run_op(name: str, inputs: Sequence[Any], attrs: Mapping[str, Any], outputs: int) -> list[Any]:
    """Runs an op, and shows it to gradient tapes. `attrs` includes those that the inputs imply."""
    flat = tuple(item for pair in attrs.items() for item in pair)
    results = _execute.execute(name.encode(), outputs, list(inputs), flat, _context.context())
    if _execute.must_record_gradient():
        _execute.record_gradient(name, list(inputs), flat, results)
    return list(results)


def scalar(value: float, dtype: tf.DType) -> tf.Tensor:
    """Like `tf.constant`, whose layers of Python take half as long as a small eager op."""
    context = _context.context()
    if not context.executing_eagerly():
        return tf.constant(value, dtype)
    context.ensure_initialized()
    return _EagerTensor(value, context.device_name, dtype.as_datatype_enum)


def eager_dtype(value: Any) -> int:
    """The enum of an eager tensor's dtype, at a fraction of the usual cost. Otherwise 0."""
    return value._datatype_enum() if type(value) is _EagerTensor else 0


def is_eager_matrix(value: Any, dtype_enum: int | None, columns: int) -> bool:
    return eager_dtype(value) == dtype_enum and value._shape_tuple()[1:] == (columns,)


def intercept_ops(wanted: Callable[[str], bool], around: Callable[..., Any]) -> None:
    """From now on, wanted eager ops run as `around(run, name, inputs, attrs, output count)`."""
    run_quickly, run_slowly = _pywrap_tfe.TFE_Py_FastPathExecute, _execute.execute

    # The fast path works out attributes in C++. Generated functions do so in Python if it declines.
    def decline(eager_context: Any, name: str, *arguments: Any) -> Any:
        if wanted(name):
            raise _core._FallbackException
        return run_quickly(eager_context, name, *arguments)

    def run(
        op_name: Any, num_outputs: int, inputs: Any, attrs: Any, ctx: Any, name: Any = None
    ) -> Any:
        proceed = functools.partial(run_slowly, op_name, num_outputs, inputs, attrs, ctx, name)
        text = op_name.decode() if isinstance(op_name, bytes) else op_name
        if not wanted(text):
            return proceed()
        by_name = dict(zip(attrs[::2], attrs[1::2])) if attrs else {}
        return around(proceed, text, inputs, by_name, num_outputs)

    _pywrap_tfe.TFE_Py_FastPathExecute, _execute.execute = decline, run


@contextlib.contextmanager
def intercepting_ops(around: Callable[..., Any]) -> Iterator[None]:
    """Like `intercept_ops`, for each op of this thread in a block, but not those of `around`."""
    thread, is_inside = threading.get_ident(), False

    def outermost(*arguments: Any) -> Any:
        nonlocal is_inside
        is_inside = True
        try:
            return around(*arguments)
        finally:
            is_inside = False

    with _interception_lock:
        usual = _pywrap_tfe.TFE_Py_FastPathExecute, _execute.execute
        intercept_ops(lambda _: threading.get_ident() == thread and not is_inside, outermost)
        try:
            yield
        finally:
            _pywrap_tfe.TFE_Py_FastPathExecute, _execute.execute = usual


def restart_kernels() -> None:
    """Drops the kernels of eager calls, as `tf.random.set_seed` does to restart their numbers."""
    _context.context().clear_kernel_cache()


def forget_kernels() -> None:
    """Makes eager calls and traced functions look their kernels up again."""
    # A call in progress keeps its function's kernels alive, and later calls with the same options
    # would share them. So the options change each time, in a count of devices that do not exist.
    config = tf.compat.v1.ConfigProto(device_count={"tfops_reload": next(_reloads)})
    suffix = config.SerializeToString()
    usual_attrs = inspect.unwrap(_context.FunctionCallOptions.as_attrs)

    @functools.wraps(usual_attrs)
    def as_attrs(options: Any) -> dict[str, Any]:
        attrs: dict[str, Any] = usual_attrs(options)
        # Only eager calls get the suffix, since a graph would keep it and might be saved.
        if _context.executing_eagerly() and isinstance(attrs["config_proto"], bytes):
            attrs["config_proto"] += suffix
        return attrs

    _context.FunctionCallOptions.as_attrs = as_attrs
    if existing := _context.context_safe():
        existing.clear_kernel_cache()


@contextlib.contextmanager
def op_determinism() -> Iterator[None]:
    """Turns op determinism on for a block. TensorFlow has no public way to turn it off again."""
    was_on = _config.is_op_determinism_enabled()
    _config.enable_op_determinism()
    try:
        yield
    finally:
        if not was_on:
            _config.disable_op_determinism()


def seeding() -> object:
    """An object that each call of `tf.random.set_seed` replaces."""
    return getattr(_context.context(), "_rng", None)


def address_of(tensor: Any) -> int:
    """The address of an eager tensor's data. A scalar would be copied, so do not pass one."""
    return int(tensor._numpy().ctypes.data)
