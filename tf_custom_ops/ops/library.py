"""The library that holds every built-in op."""

from __future__ import annotations

import threading

from ..base import forks
from ..base.errors import BuildError
from ..loading.builtin import builtin_recipe, gpu_recipe
from ..loading.enabling_xla import enable_ops
from ..runtime import gradients, interfaces, tf_private
from ..runtime.library import Library
from ..toolchain.cuda import NOT_FOUND, find_toolkit
from . import averaging_gradients, convolution_gradients, pooling_gradients

_lock = threading.Lock()
_library: Library | None = None


def load() -> Library:
    """Registers the built-in ops and their gradients, compiling them if the cache lacks them.

    Calling an op does this too. Call it yourself before loading a SavedModel that uses one.
    """
    library = _library or _load_once()
    if tf_private.is_tracing_for_xla():
        with forks.postponed():
            enable_ops(library.op_names)
    return library


@forks.postponed()
def _load_once() -> Library:
    global _library
    with _lock:
        if _library is None:
            library = builtin_recipe({}).load()
            add_gradients(library)
            _library = library
        return _library


def add_gradients(library: Library) -> None:
    """`library` may be a saved model's copy, whose ops have other registered names."""
    registered = {interfaces.declared_name(name): name for name in library.op_names}
    for module in (pooling_gradients, averaging_gradients, convolution_gradients):
        for name, function in module.for_library(library).items():
            if name in registered and not tf_private.has_gradient(registered[name]):
                gradients.register(registered[name], function)


@forks.postponed()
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
