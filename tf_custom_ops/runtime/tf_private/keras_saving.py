"""The private base class by which Keras 3 finds the attributes of a layer that it must save."""

from __future__ import annotations

import importlib
from typing import Any


def keras_saveable() -> Any:
    try:
        return importlib.import_module("keras.src.saving.keras_saveable").KerasSaveable
    except ImportError:
        return object  # Earlier versions of Keras have no such class.
