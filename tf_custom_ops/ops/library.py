"""The library that holds every built-in op."""

from __future__ import annotations

import threading

from ..builtin import builtin_recipe
from ..runtime import gradients
from ..runtime.library import Library
from . import pooling_gradients

_lock = threading.Lock()
_library: Library | None = None


def load() -> Library:
    """Registers the built-in ops and their gradients, compiling them if the cache lacks them.

    Calling an op does this too. Call it yourself before loading a SavedModel that uses one.
    """
    global _library
    with _lock:
        if _library is None:
            library = builtin_recipe({}).load()
            for name, function in pooling_gradients.for_library(library).items():
                gradients.register(name, function)
            _library = library
        return _library
