"""Introducing this package to Keras, without importing either.

Keras imports no module that a `.keras` file names. So each name is registered as soon as Keras has
been imported, with a placeholder that imports the class when a file needs it. A model may load its
first library only while Keras exports it, so `Model.export` is wrapped at the same time.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# A .keras file names a class as "tf_custom_ops>RoiAlign", so this must never change.
PACKAGE = "tf_custom_ops"


def announce(classes: Mapping[str, Sequence[str]]) -> None:
    """`classes` has their names, by the module that offers them."""
    if keras := sys.modules.get("keras"):
        _register(keras, classes)
    else:
        sys.meta_path.insert(0, _ImportWatcher(classes))


def _register(keras: Any, classes: Mapping[str, Sequence[str]]) -> None:
    if hasattr(keras, "KerasTensor"):  # Keras 2 lacks this name, and cannot use the classes.
        known = keras.saving.get_custom_objects()
        for module, names in classes.items():
            for name in names:
                known.setdefault(f"{PACKAGE}>{name}", _Placeholder(module, name))
        _wrap_export(keras)


def _wrap_export(keras: Any) -> None:
    original = keras.Model.export

    @functools.wraps(original)
    def export(model: Any, filepath: Any, *arguments: Any, **keywords: Any) -> Any:
        format = arguments[0] if arguments else keywords.get("format")
        if format in ("onnx", "litert") and keras.backend.backend() == "tensorflow":
            ours = importlib.import_module(".shipping.export.from_keras", PACKAGE)
            if ours.export_if_custom(model, filepath, *arguments, **keywords):
                return None
        return original(model, filepath, *arguments, **keywords)

    keras.Model.export = export


class _Placeholder:
    def __init__(self, module: str, name: str) -> None:
        self._module, self._name = module, name

    def from_config(self, config: dict[str, Any]) -> Any:
        return getattr(importlib.import_module(self._module, PACKAGE), self._name).from_config(
            config
        )


class _ImportWatcher:
    """Leaves the search for Keras to the other finders, and acts after its module has run."""

    def __init__(self, classes: Mapping[str, Sequence[str]]) -> None:
        self._classes = classes
        self._is_searching = False

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if name != "keras" or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec is None or not hasattr(spec.loader, "exec_module"):
            return None
        execute = spec.loader.exec_module

        def execute_and_register(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:  # A loader may serve other modules too.
                _register(module, self._classes)

        spec.loader.exec_module = execute_and_register
        return spec  # type: ignore[no-any-return]
