"""Compiling one source to an object file, or finding that file in the cache."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ..cache.store import OBJECTS
from ..toolchain.package import KERNELS
from . import precompiled
from .compile import run_compiler
from .inputs import Inputs, Reads, run_and_record
from .keys import Key, object_key
from .plan import Plan
from .results import Result, find_result
from .workspace import Workspace

# A function of this type leaves a source's object file at the last path.
MakeObject = Callable[[Plan, Path, Workspace, Path], Inputs]


def make_object(plan: Plan, source: Path, work: Workspace, output: Path) -> Inputs:
    compile_source = run_compiler if source.is_relative_to(KERNELS) else precompiled.compile_source
    key = object_key(plan, source)
    return find_or_compile(
        key, source, work, output, lambda: compile_source(plan, source, work, output)
    )


def make_support_object(plan: Plan, source: Path, work: Workspace, output: Path) -> Inputs:
    """Like `make_object`, for one of the package's sources that go into users' libraries."""

    def compile_source() -> Reads:
        # The key has TensorFlow's and the compiler's fingerprints. Checking their thousand
        # headers too would slow down every edit.
        reads = run_compiler(plan, source, work, output)
        return replace(
            reads, files=[path for path in reads.files if path.startswith(f"{KERNELS}/")]
        )

    key = object_key(plan, source, "support")
    if inputs := _fetch(key, work, output):
        return inputs
    with work.cache.build_lock(key.shared, OBJECTS):  # Other builds may want this very object.
        return find_or_compile(key, source, work, output, compile_source)


def find_or_compile(
    key: Key, source: Path, work: Workspace, output: Path, compile_source: Callable[[], Reads]
) -> Inputs:
    if inputs := _fetch(key, work, output):
        return inputs
    inputs = run_and_record(compile_source, [str(source)])
    stored = work.cache.put(OBJECTS, f"{source.stem}.o", output.read_bytes())
    Result(stored, inputs).save(work.cache, key)
    return inputs


def _fetch(key: Key, work: Workspace, output: Path) -> Inputs | None:
    result = find_result(work.cache, OBJECTS, key)
    if result:  # A copy needs no pin, and a thousand pins would use up the file descriptors.
        output.write_bytes(result.file.path.read_bytes())
    return result.inputs if result else None
