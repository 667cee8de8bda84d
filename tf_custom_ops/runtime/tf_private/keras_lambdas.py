"""The `Lambda` of Keras 2, which stores the code of a function but only the name of an object."""

from __future__ import annotations

import functools
import sys
from typing import Any

from .generated import GeneratedCallable

_MODULES = ("keras.src.layers.core.lambda_layer", "tf_keras.src.layers.core.lambda_layer")


def show_functions_to_keras_2() -> None:
    """From now on, such a layer stores the function that a `GeneratedCallable` wraps."""
    for module in filter(None, map(sys.modules.get, _MODULES)):
        if hasattr(module.Lambda, "_parse_function_from_config"):  # Keras 3 has no such method.
            _unwrap_in(module.Lambda)


@functools.cache
def _unwrap_in(layer_class: Any) -> None:
    serialize = layer_class._serialize_function_to_config

    def serialize_unwrapped(self: Any, value: Any, *arguments: Any, **keywords: Any) -> Any:
        plain = value.__wrapped__ if isinstance(value, GeneratedCallable) else value
        return serialize(self, plain, *arguments, **keywords)

    layer_class._serialize_function_to_config = serialize_unwrapped
