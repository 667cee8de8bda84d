"""The public functions that load libraries."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from ..base import forks
from ..base.errors import BuildError
from ..base.files import StrPath
from ..builder.built import Built
from ..builder.options import Options
from ..builder.recipe import Recipe
from ..builder.sources import Sources
from ..runtime import fallbacks, gradients, loader, shape_functions
from ..runtime.library import Library
from .building import build_reloader
from .libraries import load_recipe

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Function = TypeVar("_Function", bound=Callable[..., Any])


@forks.postponed()
def load(sources: Sources, **options: Unpack[Options]) -> Library:
    """Builds C++, C and CUDA sources into an op library, or finds it in the cache, and loads it.

    Call it again after an edit, and the new code replaces the old in this process. With other
    options, or other sources that use the same op names, both libraries run side by side.

    Args:
        sources: A path or a list of paths. A folder stands for the sources under it.
        include_dirs: Folders to search for headers.
        defines: Macros, as `{"NAME": value}`. The value None defines the name alone.
        cflags: More compiler flags, which follow `CXXFLAGS`.
        ldflags: More linker flags, which follow `LDFLAGS`.
        packages: Third-party libraries whose flags pkg-config gives, as in `["zlib"]`.
        debug: Whether to check the indices of `TFOPS_OP` views, and to build for gdb.
        fixes: Whether sources for an older TensorFlow get the fixes that they need, in copies.
            By default True.
        cuda: Whether CUDA files are compiled. By default they are if nvcc is found.
        cuda_archs: The GPUs to compile for, as in `["8.0", "9.0"]`, or "all". By default
            `TFOPS_CUDA_ARCHS`, or else those that are present, or else all.
        nvcc_flags: More flags for nvcc itself, such as `--use_fast_math`.
        jobs: How many files compile at once. By default `TFOPS_JOBS`, or else what the cores
            and memory allow.
        progress: Whether to show a progress bar. By default, in terminals and notebooks.
            With True, a log that is no terminal gets one line.
        compile_commands: A file or folder to write `compile_commands.json` to.

    Raises:
        BuildError: The sources do not compile or link.
        LoadError: The library cannot be loaded, for instance because TensorFlow has an op's name.
    """
    return load_recipe(Recipe.of_paths(sources, options))


@forks.postponed()
def load_inline(source: str, **options: Unpack[Options]) -> Library:
    """Like `load`, for the text of one C++ file. It can replace ops of an earlier `load_inline`.

    With `cuda=True` the text is that of a CUDA file.
    """
    if not isinstance(source, str):
        raise BuildError(f"load_inline takes C++ source as a string, not {type(source).__name__}")
    return load_recipe(Recipe.of(source, options, "inline"))


@forks.postponed()
def load_library(path: StrPath) -> Library:
    """Checks a prebuilt op library, then loads it. Needs no compiler.

    Raises:
        LoadError: The library is damaged, was built for another TensorFlow, or would break a
            registered op or kernel. It has then not been loaded.
    """
    return loader.load(Built.from_file(path), build_reloader)


@forks.postponed()
def gradient(op: str | Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Registers the decorated function as an op's gradient, replacing one registered this way.

    The function takes the operation and one gradient for each output. It returns a dict by input
    name, in which inputs with no gradient can be left out, or a list in input order.

    Args:
        op: The op's generated function, such as `lib.bin_mean`, or its name, `"BinMean"`.
    """
    op_name = gradients.resolve_op_name(op)

    @forks.postponed()
    def decorator(function: _Function) -> _Function:
        gradients.register(op_name, function)
        return function

    return decorator


@forks.postponed()
def fallback(op: str | Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Registers the decorated function as the same op in TensorFlow's own ops.

    `tfops.export` puts it in the op's place where no library is wanted, and `tfops.check` compares
    it with the op. It takes the arguments of the op's function, and returns what that returns.

    Args:
        op: The op's generated function, such as `lib.bin_mean`, or its name, `"BinMean"`.
    """
    op_name = gradients.resolve_op_name(op, "tfops.fallback")

    def decorator(function: _Function) -> _Function:
        fallbacks.register(op_name, function)
        return function

    return decorator


@forks.postponed()
def shape_function(op: str | Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Registers the decorated function as an op's shape function, as `RegisterShape` once did.

    The function takes the operation, and returns a list with the shape of each output. It serves
    every library of the process, however it was loaded. New ops state their shapes in C++.

    Args:
        op: The op's generated function, such as `lib.bin_mean`, or its name, `"BinMean"`.
    """
    op_name = op if isinstance(op, str) else gradients.resolve_op_name(op, "tfops.shape_function")

    def decorator(function: _Function) -> _Function:
        shape_functions.register(op_name, function)
        return function

    return decorator
