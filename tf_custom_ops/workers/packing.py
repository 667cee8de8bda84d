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
from collections.abc import Callable, Iterator
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

from ..base.errors import Error
from ..runtime import fallbacks, gradients, tf_private
from ..runtime.library import Library
from ..runtime.registry import loaded_by_others, loaded_by_toolkit, serving
from ..runtime.wrappers import wrappers_in
from . import unpacking
from .unpacking import Payload

_lock = threading.RLock()

# Given an op's registered name and whether its raw form is meant, it returns what a pickle stores.
ReferToOp = Callable[[str, bool], tuple[Any, ...]]


def pack(value: object) -> Payload:
    payload = Payload(libraries=[*loaded_by_others(), *loaded_by_toolkit()])

    def refer_to(op_name: str, is_raw: bool) -> tuple[str, bool]:
        if not serving(op_name, payload.libraries):
            raise file_not_found(op_name)
        return op_name, is_raw

    def pickled(part: object) -> bytes:
        return preferring_copies(lambda: dump(part, refer_to, payload.cells))

    def pickled_or_why(function: object, what: str) -> bytes | str:
        try:
            return pickled(function)
        except Exception as error:  # This is an error only if the function is used.
            return _unsendable(what, error)

    try:
        payload.value = pickled(value)
    except Exception as error:
        raise Error(_unsendable("The function or its reference", error)) from error
    for name, function in gradients.added_to_tensorflow().items():
        if not name.startswith("CustomGradient"):  # These belong to this process's graphs.
            what = f"The gradient of {name}"
            payload.gradients[name] = None if function is None else pickled_or_why(function, what)
    for name, function in fallbacks.of_every_op().items():
        payload.fallbacks[name] = pickled_or_why(function, f"The fallback of {name}")
    return payload


def preferring_copies(pickling: Callable[[], bytes]) -> bytes:
    """Pickles the user's modules by value, so that the receiver runs the code in memory.

    If that fails, they are pickled by reference.
    """
    with _lock:
        try:
            with _copying_own_modules():
                return pickling()
        except Exception:
            return pickling()


def dump(value: object, refer_to: ReferToOp, cells: dict[str, list[str]]) -> bytes:
    """`cells` gets the lines of the notebook cells that the value's functions are from."""
    file = io.BytesIO()
    _Pickler(file, refer_to, cells).dump(value)
    return file.getvalue()


def file_not_found(op_name: str) -> Error:
    return Error(
        f"Cannot find the file that {op_name} was loaded from. If it has been replaced or "
        "deleted, restart Python"
    )


def _unsendable(what: str, error: Exception) -> str:
    return (
        f"{what} cannot be sent to the child process that runs it: {error}. Keep that object out "
        "of its globals and closure. tfops.check_gradient needs no child process."
    )


class _Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, refer_to: ReferToOp, cells: dict[str, list[str]]) -> None:
        super().__init__(file)
        self._refer_to, self._cells = refer_to, cells

    def persistent_id(self, value: Any) -> tuple[Any, ...] | str | None:
        """The receiver finds an op's function among its own libraries."""
        if not tf_private.is_from_op_library(value):
            return None
        try:
            name = tf_private.op_called_by(value)
            return self._refer_to(name, tf_private.is_raw_op(value)) if name else None
        except Error as error:  # The function may never call this op, so fail only if it does.
            return str(error)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType) and tf_private.is_from_op_library(value):
            return unpacking.op_module, (wrappers_in(value),)
        if isinstance(value, Library):
            return _by_attributes(value)
        if (name := tf_private.op_name_of(value)) and tf_private.is_raw_op(value):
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

    def _keep_source(self, filename: str) -> None:
        """Sends the text of a notebook cell along, since the worker cannot read it from a file."""
        if filename not in self._cells and not os.path.exists(filename):
            self._cells[filename] = linecache.getlines(filename)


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
