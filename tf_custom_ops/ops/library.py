"""The library that holds every built-in op."""

from __future__ import annotations

import threading

from ..builtin import builtin_recipe, gpu_recipe
from ..compiling import enable_ops
from ..errors import BuildError
from ..runtime import gradients, tf_private
from ..runtime.library import Library
from ..toolchain.cuda import NOT_FOUND, find_toolkit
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


def enable_gpu() -> None:
    """Lets `roi_pool`, `roi_align` and their gradients run on a GPU, compiling them with nvcc.

    These kernels have never run on a GPU, so they wait to be asked for. There a bad box raises no
    error: its bins are NaN. Functions that have run already stay where they were placed.

    Raises:
        BuildError: There is no nvcc, or it cannot compile for this GPU.
    """
    if find_toolkit() is None:
        raise BuildError(f"The built-in GPU kernels cannot be built: {NOT_FOUND}.")
    load()
    gpu_recipe({}).load()
    tf_private.forget_kernels()
