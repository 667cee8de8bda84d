"""Pickling a user's functions for a worker, with the ops and gradients that they need."""

from __future__ import annotations

import contextlib
import io
import linecache
import marshal
import os
import site
import sys
import sysconfig
import threading
from collections.abc import Iterator
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

from ..base.errors import Error
from ..runtime import gradients, tf_private
from ..runtime.library import Library
from ..runtime.registry import loaded_by_others, loaded_by_toolkit, serving
from ..runtime.wrappers import wrappers_in
from . import unpacking
from .unpacking import Payload

_lock = threading.Lock()


def pack(value: object) -> Payload:
    payload = Payload(libraries=[*loaded_by_others(), *loaded_by_toolkit()])
    waiting = {
        name: function
        for name, function in gradients.added_to_tensorflow().items()
        if not name.startswith("CustomGradient")  # These belong to this process's graphs.
    }
    payload.gradients = {name: None for name, function in waiting.items() if function is None}
    waiting = {name: function for name, function in waiting.items() if function is not None}

    # Pickle the user's modules by value, so the worker runs the code in memory. If that fails,
    # pickle them by reference.
    with _lock:
        try:
            with _copying_own_modules():
                payload.value = _dump(value, payload)
        except Exception:
            try:
                payload.value = _dump(value, payload)
            except Exception as error:
                raise Error(_unsendable("The function or its reference", error)) from error
        for pickling_mode in (_copying_own_modules, contextlib.nullcontext):
            with pickling_mode():
                for name in list(waiting):
                    try:
                        payload.gradients[name] = _dump(waiting[name], payload)
                        del waiting[name]
                    except Exception as error:  # This is an error only if the gradient is used.
                        payload.gradients[name] = _unsendable(f"The gradient of {name}", error)
    return payload


def _unsendable(what: str, error: Exception) -> str:
    return (
        f"{what} cannot be sent to the child process that runs it: {error}. Keep that object out "
        "of its globals and closure. tfops.check_gradient needs no child process."
    )


def _dump(value: object, payload: Payload) -> bytes:
    file = io.BytesIO()
    _Pickler(file, payload).dump(value)
    return file.getvalue()


class _Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, payload: Payload) -> None:
        super().__init__(file)
        self._payload = payload

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType) and tf_private.is_from_op_library(value):
            return unpacking.op_module, (wrappers_in(value),)
        if isinstance(value, Library):
            return _by_attributes(value)
        if name := tf_private.op_called_by(value):
            if tf_private.is_from_op_library(value):
                return self._reduce_op(name, tf_private.is_raw_op(value))
            if tf_private.is_raw_op(value):
                return unpacking.own_raw_op, (name,)
        if settings := tf_private.settings_of_tf_function(value):
            # The worker traces it anew.
            return unpacking.tf_function, (value.python_function, settings)
        if reduced := _reduce_for_keras(value):
            return reduced
        if isinstance(value, CodeType):
            # AutoGraph finds the source by the file's name, which cloudpickle may drop.
            self._keep_source(value.co_filename)
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)

    def _reduce_op(self, name: str, is_raw: bool) -> Any:
        if serving(name, self._payload.libraries):
            return unpacking.op_function, (name, is_raw)
        reason = (
            f"Cannot find the file that {name} was loaded from. If it has been replaced or "
            "deleted, restart Python"
        )
        # The function may never call this op, so fail only if it does.
        return unpacking.unavailable, (reason,)

    def _keep_source(self, filename: str) -> None:
        """Sends the text of a notebook cell along, since the worker cannot read it from a file."""
        if filename not in self._payload.cells and not os.path.exists(filename):
            self._payload.cells[filename] = linecache.getlines(filename)


def _by_attributes(value: object) -> Any:
    state = dict(vars(value))
    return unpacking.new_instance, (type(value),), state, None, None, unpacking.set_attributes


def _reduce_for_keras(value: object) -> Any:
    """Pickles layers by their attributes.

    Keras 3's own pickling needs `get_config`, and a class that is registered in the worker.
    """
    layer = getattr(sys.modules.get("keras"), "Layer", None)  # Keras 2 has no such name.
    if layer and isinstance(value, layer):
        return _by_attributes(value)
    if layer and str(type(value).__module__).startswith("keras."):
        for plain in (list, dict, set):  # Keras's tracked containers cannot be unpickled.
            if isinstance(value, plain):
                return plain, (plain(value),)
    return None


@contextlib.contextmanager
def _copying_own_modules() -> Iterator[None]:
    """Makes cloudpickle copy the modules that are not installed, as it does `__main__`."""
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    folders.append(os.path.dirname(os.path.dirname(__file__)))
    installed = tuple(f"{folder}/" for folder in folders)
    copied_already = cloudpickle.list_registry_pickle_by_value()
    own = [
        module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType
        and (file := str(vars(module).get("__file__"))).endswith(".py")
        and not (file.startswith(installed) or "/site-packages/" in file)
        and module.__name__ == name
        and name not in copied_already
    ]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)
