"""The library that holds every built-in op."""

from __future__ import annotations

import threading

from ..builtin import builtin_recipe
from ..compiling import enable_ops
from ..runtime import gradients, tf_private
from ..runtime.library import Library
from . import averaging_gradients, convolution_gradients, pooling_gradients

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
            for module in (pooling_gradients, averaging_gradients, convolution_gradients):
                for name, function in module.for_library(library).items():
                    gradients.register(name, function)
            _library = library
    if tf_private.is_tracing_for_xla():
        enable_ops(_library.op_names)
    return _library
