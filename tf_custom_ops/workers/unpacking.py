"""What `packing.py` sends, and how a worker restores it.

The pickles call the small functions here to rebuild ops, `tf.function`s and Keras layers. So do
the gradients in `.keras` files, so these functions must keep their names.
"""

from __future__ import annotations

import functools
import io
import linecache
import pickle
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import tensorflow as tf

from ..base.errors import Error
from ..loading import inherited
from ..loading.building import build_reloader
from ..loading.inherited import NotSent
from ..runtime import tf_private
from ..runtime.library import Library
from ..runtime.registry import OpLibrary


@dataclass
class Payload:
    libraries: list[OpLibrary]
    value: bytes = b""
    # By op name. None is `tf.no_gradient`, and a string says why the function could not be sent.
    gradients: dict[str, bytes | str | None] = field(default_factory=dict)
    fallbacks: dict[str, bytes | str] = field(default_factory=dict)  # In the same way.
    cells: dict[str, list[str]] = field(default_factory=dict)  # The lines of notebook cells.


_payload = Payload([])


def unpack(payload: Payload) -> Any:
    global _payload
    _payload = payload
    restore_cells(payload.cells)
    tf_private.intercept_gradients(_gradient)
    inherited.libraries[:] = payload.libraries
    defined = {name for library in payload.libraries for name in library.defined}
    for name in {name for library in payload.libraries for name in library.served} - defined:
        if tf_private.op_definition(name):  # The library has a kernel for one of TensorFlow's ops.
            require(name)
    return _loads(payload.value)


def restore_cells(cells: Mapping[str, list[str]]) -> None:
    for filename, lines in cells.items():
        linecache.cache[filename] = (sum(map(len, lines)), None, lines, filename)


def load(data: bytes, find_op: Callable[..., Any]) -> Any:
    """Undoes `packing.dump`. `find_op` gets the parts of each reference to an op's function."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference: Any) -> Any:
            return unavailable(reference) if isinstance(reference, str) else find_op(*reference)

    with tf.init_scope():  # Tensors in a closure must not become part of a graph.
        return Unpickler(io.BytesIO(data)).load()


def require(op_name: str) -> list[Library]:
    return inherited.require(op_name, build_reloader)


def op_function(op_name: str, is_raw: bool) -> Callable[..., Any]:
    return function_in(require(op_name), op_name, is_raw)


def function_in(libraries: Iterable[Library], op_name: str, is_raw: bool) -> Callable[..., Any]:
    values: list[Callable[..., Any]] = [v for library in libraries for v in vars(library).values()]
    for found in values:
        if tf_private.op_name_of(found) == op_name and tf_private.is_raw_op(found) == is_raw:
            return found
    raise NotSent(f"No library has a function for the op {op_name}")


def fallback_of(op_name: str) -> Callable[..., Any] | None:
    sent = _payload.fallbacks.get(op_name)
    return unavailable(sent) if isinstance(sent, str) else _restore(sent) if sent else None


def own_raw_op(op_name: str) -> Any:
    return getattr(tf.raw_ops, op_name)


def op_module(functions: dict[str, Callable[..., Any]]) -> ModuleType:
    module = ModuleType("op_library")
    vars(module).update(functions)
    return module


def tf_function(function: Callable[..., Any], settings: dict[str, Any]) -> Any:
    return tf.function(function, **settings)


def new_instance(kind: type) -> object:
    return object.__new__(kind)


def set_attributes(instance: object, attributes: dict[str, Any]) -> None:
    vars(instance).update(attributes)


def unavailable(reason: str) -> Callable[..., Any]:
    return functools.partial(_refuse, reason)


def _refuse(reason: str, /, *_: object, **__: object) -> None:
    raise NotSent(reason)


def _gradient(name: str, look_up: Callable[[], Any]) -> Any:
    if name not in _payload.gradients:
        return look_up()
    sent = _payload.gradients[name]
    if isinstance(sent, str):
        return unavailable(sent)
    return None if sent is None else _restore(sent)


@functools.cache
def _restore(data: bytes) -> Any:
    return _loads(data)


def _loads(data: bytes) -> Any:
    try:
        return load(data, op_function)
    except Error:
        raise
    except Exception as error:
        raise NotSent(f"The child process cannot restore a function: {error!r}") from None
