"""The public functions. Each imports what it needs, so that importing the package is instant."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from .base import forks
from .base.errors import BuildError

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .base.files import StrPath
    from .builder.options import Options
    from .builder.sources import Sources
    from .checks.report import Report
    from .profiling.results import Profile
    from .runtime.library import Library

_Function = TypeVar("_Function", bound=Callable[..., Any])


@forks.postponed()
def load(sources: Sources, **options: Unpack[Options]) -> Library:
    """Builds C++ and CUDA sources into an op library, or finds it in the cache, and loads it.

    Call it again after an edit, and the new code replaces the old in this process. With other
    options, or other sources that use the same op names, both libraries run side by side.

    Args:
        sources: A path or a list of paths. A folder stands for the sources under it.
        include_dirs: Folders to search for headers.
        defines: Macros, as `{"NAME": value}`. The value None defines the name alone.
        cflags: More compiler flags, which follow `CXXFLAGS`.
        ldflags: More linker flags, which follow `LDFLAGS`.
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
        compile_commands: A file or folder to write `compile_commands.json` to.

    Raises:
        BuildError: The sources do not compile or link.
        LoadError: The library cannot be loaded, for instance because TensorFlow has an op's name.
    """
    from .builder.sources import as_paths
    from .loading.recipes import Recipe

    return Recipe.of(as_paths(sources, "sources"), options).load()


@forks.postponed()
def load_inline(source: str, **options: Unpack[Options]) -> Library:
    """Like `load`, for the text of one C++ file. It can replace ops of an earlier `load_inline`.

    With `cuda=True` the text is that of a CUDA file.
    """
    from .loading.recipes import Recipe

    if not isinstance(source, str):
        raise BuildError(f"load_inline takes C++ source as a string, not {type(source).__name__}")
    return Recipe.of(source, options).load()


@forks.postponed()
def build(sources: Sources, output: StrPath | None = None, **options: Unpack[Options]) -> Path:
    """Like `load`, but only builds, and does not import TensorFlow into this process.

    Returns:
        The library: `output` if given, or else its file in the cache.
    """
    from .builder.pipeline import build_files

    return build_files(sources, options, output).path


@forks.postponed()
def load_library(path: StrPath) -> Library:
    """Checks a prebuilt op library, then loads it. Needs no compiler.

    Raises:
        LoadError: The library is damaged, was built for another TensorFlow, or would break a
            registered op or kernel. It has then not been loaded.
    """
    from .builder.built import Built
    from .loading.recipes import build_reloader
    from .runtime import loader

    return loader.load(Built.from_file(path), build_reloader)


@forks.postponed()
def gradient(op: str | Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Registers the decorated function as an op's gradient, replacing one registered this way.

    The function takes the operation and one gradient for each output. It returns a dict by input
    name, in which inputs with no gradient can be left out, or a list in input order.

    Args:
        op: The op's generated function, such as `lib.bin_mean`, or its name, `"BinMean"`.
    """
    from .runtime import gradients

    op_name = gradients.resolve_op_name(op)

    @forks.postponed()
    def decorator(function: _Function) -> _Function:
        gradients.register(op_name, function)
        return function

    return decorator


@forks.postponed()
def enable_xla(op_or_library: Any) -> None:
    """Lets ops run under `jit_compile=True` on the CPU, with the ops that their gradients use.

    The first call for a TensorFlow builds a bridge, which then serves every op from the cache.
    Built-in ops do not need this call.

    Args:
        op_or_library: An op's function or name, or a library, also one of `tf.load_op_library`.
            An op brings the rest of its library along.

    Raises:
        Error: The op has state, no shape function, or a shape that depends on the data. Of a
            library, such ops are refused only when they are compiled, unless they are all it has.
        BuildError: The bridge cannot be built, for instance from this TensorFlow's headers.
    """
    from .loading import enabling_xla as compiling

    compiling.enable(op_or_library)


def save(
    model: Any,
    folder: StrPath,
    signatures: Any = None,
    options: Any = None,
    *,
    input_signature: Any = None,
    sources: bool = True,
) -> None:
    """Writes an ordinary SavedModel that also carries the op libraries it uses, and their sources.

    An earlier model in `folder` is replaced when the new one is whole. Other files there stay.

    Args:
        model: What `tf.saved_model.save` takes, or a Keras model that has been called.
        folder: Any folder that `tf.saved_model.save` takes.
        signatures: As for `tf.saved_model.save`, like the next.
        options: A `tf.saved_model.SaveOptions`.
        input_signature: For a Keras model, a `tf.TensorSpec` for each argument of its call.
        sources: With False the libraries go without their sources, and so cannot be rebuilt for
            another TensorFlow.

    Raises:
        Error: The folder cannot be written, or the inputs of a Keras model are unknown.
    """
    from .shipping.saving import writing

    writing.save(model, folder, signatures, options, input_signature, sources)


@forks.postponed()
def restore(folder: StrPath, tags: Any = None, options: Any = None) -> Any:
    """Loads the ops of a folder from `save`, and then its model, as `tf.saved_model.load` does.

    This runs native code from the folder. Restore only what you would also run as a program.

    Raises:
        LoadError: The folder is damaged, or a library fits neither as it is nor rebuilt.
    """
    from .shipping.saving import reading

    return reading.restore(folder, tags, options)


@forks.postponed()
def restore_ops(folder: StrPath) -> dict[str, Library]:
    """The first half of `restore`. Returns the libraries, each by the stem of its first source."""
    from .shipping.saving import reading

    return reading.restore_ops(folder)


@forks.postponed()
def load_extension(folder: StrPath) -> Library:
    """Loads what `BuildOps` wrote for an `OpExtension`. The module that it generates calls this."""
    from .shipping.wheels.installed import load

    return load(Path(folder))


def check(
    op: Callable[..., Any],
    /,
    *inputs: Any,
    reference: Callable[..., Any] | None = None,
    checks: str | Iterable[str] | None = None,
    skip: str | Iterable[str] | None = None,
    sanitize: bool | None = None,
    seed: int | None = None,
    timeout: float | None = None,
    memory_limit: int | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    **attrs: Any,
) -> Report:
    """Looks for bugs in an op, from one sample call. It runs in child processes, which may crash.

    Args:
        op: An op's function, such as `lib.bin_mean`, or a Python function that calls ops.
        inputs: The sample's positional arguments. A few dozen elements are enough.
        reference: A function in NumPy or TensorFlow that should give the same results.
        checks: The names of the checks to run. By default "gradient", "reference", "shapes",
            "dtypes", "sharding", "memory", "repeatability", "modes", "xla", "vectorization",
            "gpu" and "bad input".
        skip: The names of checks to leave out.
        sanitize: Whether to rebuild the op with AddressSanitizer and UndefinedBehaviorSanitizer
            too, and report the source line of what they find.
        seed: For the random directions, splits and weights. By default 0.
        timeout: The seconds after which one call of the op counts as a hang. By default 10.
        memory_limit: The bytes that a child process may add. By default 4 GiB, or half of what
            is available.
        rtol: The relative tolerance for the reference's values. By default it suits the dtype.
        atol: The absolute one.
        attrs: The sample's keyword arguments.

    Returns:
        The report, which prints as a table.

    Raises:
        CheckError: A check failed. Its `report` has the findings.
    """
    from .checks import driver

    options = {"reference": reference, "checks": checks, "skip": skip, "sanitize": sanitize}
    limits = {"timeout": timeout, "memory_limit": memory_limit, "rtol": rtol, "atol": atol}
    return driver.check(op, inputs, attrs, {**options, "seed": seed, **limits})


def check_gradient(
    op: Callable[..., Any], /, *inputs: Any, seed: int | None = None, **attrs: Any
) -> Report:
    """The gradient check of `check` alone. It is quick, and runs in this process.

    Raises:
        CheckError: The gradient is wrong or missing, or could not be checked.
    """
    from .checks import driver

    return driver.check_gradient(op, inputs, attrs, seed)


def profile(
    op: Callable[..., Any],
    /,
    *inputs: Any,
    gradient: bool | None = None,
    threads: int | Iterable[int] | None = None,
    recommend: bool | None = None,
    timeout: float | None = None,
    **attrs: Any,
) -> Profile:
    """Shows how an op's `Shard` calls use their threads, and tries other costs for them.

    The op runs many times, in child processes. Keep the machine idle meanwhile.

    Args:
        op: An op's function, such as `lib.bin_mean`, or a Python function that calls ops.
        inputs: Its positional arguments, of the size that matters to you.
        gradient: Whether each run also takes the gradient, so that its ops are profiled too.
        threads: The sizes of pool to time. The largest is the one that is profiled. By default,
            or given one number, the powers of two up to that or to this process's own size.
        recommend: Whether to try other costs. By default True.
        timeout: The seconds after which one run counts as a hang. By default 60.
        attrs: The op's keyword arguments.

    Returns:
        The profile, which prints as a table and shows its plots in a notebook.

    Raises:
        Error: The op fails, crashes or hangs.
    """
    from .profiling import driver as profiling

    options = {"gradient": gradient, "threads": threads, "recommend": recommend, "timeout": timeout}
    return profiling.profile(op, inputs, attrs, options)
