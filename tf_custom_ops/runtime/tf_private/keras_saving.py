"""How Keras 3 finds the attributes of a layer that it must save."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from ...base.errors import Error


def keras_saveable() -> Any:
    try:
        return importlib.import_module("keras.src.saving.keras_saveable").KerasSaveable
    except ImportError:
        return object  # Earlier versions of Keras have no such class.


@functools.cache
def never_drop_from_keras_files(kind: type) -> None:
    """From now on, a Keras file keeps a layer's objects of this class, or is refused.

    Keras does not look inside a `tf.Module`, and its legacy format has no place for such objects.
    """
    saving = sys.modules.get("keras.src.saving.saving_lib")
    if not (saving and issubclass(kind, saveable := keras_saveable()) and saveable is not object):
        return
    legacy = importlib.import_module("keras.src.legacy.saving.legacy_h5_format")
    walk, save_h5 = saving._walk_saveable, legacy.save_model_to_hdf5

    def inside_modules(value: Any, is_inside: bool, seen: set[int]) -> Iterator[Any]:
        if id(value) in seen:
            return
        if isinstance(value, kind):
            yield from [value] * is_inside
        elif isinstance(value, (list, tuple, dict)):
            seen.add(id(value))
            for item in value.values() if isinstance(value, dict) else value:
                yield from inside_modules(item, is_inside, seen)
        elif isinstance(value, tf.Module) and not isinstance(value, saveable):
            seen.add(id(value))
            # TensorFlow's own lists hold the same objects, in an order that a program can change.
            for name in sorted(n for n in vars(value) if not n.startswith("_self_")):
                yield from inside_modules(vars(value)[name], True, seen)

    def walk_into_modules(owner: Any) -> Iterator[tuple[str, Any]]:
        for name, child in walk(owner):
            yield name, child
            if found := [*inside_modules(child, False, set())]:
                yield f"{name}_tfops_states", found

    def holds_one(value: Any, seen: set[int]) -> bool:
        if isinstance(value, kind):
            return True
        if id(value) in seen or not isinstance(value, (list, tuple, dict, saveable)):
            return False
        if isinstance(value, saveable):
            seen.add(id(value))
            value = dict(walk_into_modules(value))
        return any(
            holds_one(v, seen) for v in (value.values() if isinstance(value, dict) else value)
        )

    @functools.wraps(save_h5)
    def save_unless_lossy(model: Any, *arguments: Any, **keywords: Any) -> Any:
        if holds_one(model, set()):
            raise Error(f"An .h5 model would lose its tfops.{kind.__name__}. Save a .keras file.")
        return save_h5(model, *arguments, **keywords)

    vars(saving)["_walk_saveable"] = walk_into_modules
    vars(legacy)["save_model_to_hdf5"] = save_unless_lossy


def keras_export_signature(model: Any, given: Any) -> list[Any]:
    """The TensorSpecs with which Keras's own `export` would trace the model."""
    utilities = importlib.import_module("keras.src.export.export_utils")
    signature = utilities.get_input_signature(model) if given is None else given
    arguments = signature if isinstance(signature, (list, tuple)) else [signature]
    return [*sys.modules["keras"].tree.map_structure(utilities.make_tf_tensor_spec, arguments)]
