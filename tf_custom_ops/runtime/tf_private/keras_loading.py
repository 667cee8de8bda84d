"""What Keras allows the model that it is loading."""

from __future__ import annotations

import importlib


def keras_allows_code() -> bool:
    """Whether `safe_mode=False` or `keras.config.enable_unsafe_deserialization` is in force."""
    serialization = importlib.import_module("keras.src.saving.serialization_lib")
    return serialization.in_safe_mode() is False  # Outside a load it is None, which is safe mode.
