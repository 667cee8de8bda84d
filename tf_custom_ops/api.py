"""The public functions. Each imports what it needs, so that importing the package is instant."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .builder.options import Options
    from .builder.sources import Sources
    from .files import StrPath
    from .runtime.library import Library

_Function = TypeVar("_Function", bound=Callable[..., Any])


def load(sources: Sources, **options: Unpack[Options]) -> Library:
    """Builds C++ sources into an op library, or finds it in the cache, and loads it.

    Call it again after an edit, and the new code replaces the old in this process.

    Args:
        sources: A path or a list of paths. A folder stands for the C++ sources under it.
        include_dirs: Folders to search for headers.
        defines: Macros, as `{"NAME": value}`. The value None defines the name alone.
        cflags: More compiler flags, which follow `CXXFLAGS`.
        ldflags: More linker flags, which follow `LDFLAGS`.
        debug: Whether to check the indices of `TFOPS_OP` views, and to build for gdb.
        jobs: How many files compile at once. By default `TFOPS_JOBS`, or else what the cores
            and memory allow.
        progress: Whether to show a progress bar. By default, in terminals and notebooks.
        compile_commands: A file or folder to write `compile_commands.json` to.

    Raises:
        BuildError: The sources do not compile or link.
        LoadError: The library cannot be loaded, for instance because an op's name is taken.
    """
    from .builder.pipeline import build_files
    from .builder.sources import find_sources

    files = find_sources(sources)
    origins = {os.path.realpath(file) for file in files}
    return _build_and_load(functools.partial(build_files, files), origins, options)


def load_inline(source: str, **options: Unpack[Options]) -> Library:
    """Like `load`, for the text of one C++ file. It can replace ops of an earlier `load_inline`."""
    from .builder.pipeline import build_text

    return _build_and_load(functools.partial(build_text, source), {"load_inline"}, options)


def _build_and_load(make: Callable[..., Path], origins: set[str], options: Options) -> Library:
    from .builtin import build_reloader
    from .runtime import loader

    path = make(options, purpose="reload" if loader.has_loaded(origins) else "load")
    return loader.load_library(path, origins, functools.partial(build_reloader, options))


def build(sources: Sources, output: StrPath | None = None, **options: Unpack[Options]) -> Path:
    """Like `load`, but only builds, and does not import TensorFlow into this process.

    Returns:
        The library: `output` if given, or else its file in the cache.
    """
    from .builder.pipeline import build_files

    return build_files(sources, options, output)


def load_library(path: StrPath) -> Library:
    """Checks a prebuilt op library, then loads it. Needs no compiler.

    Raises:
        LoadError: The library is damaged, was built for another TensorFlow, or would clash with
            a registered op or kernel. It has then not been loaded.
    """
    from .runtime import loader

    return loader.load_library(path)


def gradient(op: str | Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Registers the decorated function as an op's gradient, replacing one registered this way.

    The function takes the operation and one gradient for each output. It returns a dict by input
    name, in which inputs with no gradient can be left out, or a list in input order.

    Args:
        op: The op's generated function, such as `lib.bin_mean`, or its name, `"BinMean"`.
    """
    from .runtime import gradients

    op_name = gradients.resolve_op_name(op)

    def decorator(function: _Function) -> _Function:
        gradients.register(op_name, function)
        return function

    return decorator
