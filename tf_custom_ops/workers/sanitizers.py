"""AddressSanitizer and UndefinedBehaviorSanitizer: their flags, runtime and reports."""

from __future__ import annotations

import os
import platform
import re
from dataclasses import dataclass, replace
from pathlib import Path

from ..base.errors import BuildError, Error
from ..base.files import StrPath
from ..cache.store import Cache
from ..inspection import remember
from ..loading.building import build_recipe
from ..loading.own_recipes import GPU_NAME
from ..runtime.registry import OpLibrary
from ..toolchain.compiler import Compiler, find_compiler
from ..toolchain.installation import find_tensorflow
from ..toolchain.package import HEADERS
from ..toolchain.programs import ask

_TOOL_SECONDS = 60
_FLAGS = [
    "-fsanitize=address,undefined,float-cast-overflow",
    "-fno-sanitize=vptr",  # That check needs type information which TensorFlow does not export.
    # With these checks, g++ cannot compile Abseil's hash tables. Dereferencing a null pointer is
    # still caught.
    "-fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute",
    "-fno-sanitize-recover=all",
    "-DNDEBUG_SANITIZER",  # Keeps the layout of Abseil's hash tables the same as in TensorFlow.
    *("-O1", "-g1", "-fno-omit-frame-pointer"),
]
# The sanitizers would read all of TensorFlow's symbols, so addr2line names the frames instead.
_OPTIONS = "symbolize=0:abort_on_error=1:print_stacktrace=1:color=never"
_ADDRESS_OPTIONS = (
    "detect_leaks=0:allocator_may_return_null=1:alloc_dealloc_mismatch=0:new_delete_type_mismatch=0:"
    "detect_odr_violation=0:detect_container_overflow=0:quarantine_size_mb=64:print_legend=0:"
    "verify_asan_link_order=0:malloc_context_size=0:max_allocation_size_mb={megabytes}"
)
_PROBLEM = re.compile(r"ERROR: AddressSanitizer: (.*?)(?: on |$)|runtime error: (.*)", re.MULTILINE)
_ACCESS = re.compile(r"^(READ|WRITE) of size (\d+)", re.MULTILINE)
_PLACE = re.compile(r"is located (\d+ bytes .*? \d+-byte region)")
_FRAME = re.compile(r"^ +#(\d+) 0x\w+ .*?\((/.*)\+(0x\w+)\)", re.MULTILINE)


@dataclass(frozen=True)
class SanitizerError:
    problem: str
    line: str | None  # In the form file:number.


def runtime_libraries() -> list[str]:
    """The libraries to preload. AddressSanitizer needs libstdc++, which Python does not link."""
    compiler = find_compiler()
    names = ["libasan.so"]
    if compiler.is_clang:
        names = [f"libclang_rt.asan-{platform.machine()}.so", "libclang_rt.asan.so"]
    return [_compiler_file(compiler, names), _compiler_file(compiler, ["libstdc++.so"])]


def environment(largest_allocation: int) -> dict[str, str]:
    address = _ADDRESS_OPTIONS.format(megabytes=largest_allocation >> 20)
    return {"ASAN_OPTIONS": f"{_OPTIONS}:{address}", "UBSAN_OPTIONS": _OPTIONS}


def rebuild(library: OpLibrary) -> OpLibrary:
    built, recipe = library.built, library.built.recipe
    assert recipe
    if recipe.name == GPU_NAME:  # Workers with sanitizers never run GPU kernels.
        return library
    # The package's own libraries may have been built elsewhere.
    if not built.is_own and not build_recipe(recipe).has_same_code(built):
        raise Error(
            f"The sources or flags of {built.path.name} have changed since it was loaded, so "
            "the sanitizers would run other code. Call tfops.load again."
        )
    flags = list(_FLAGS)
    if find_compiler().is_clang:
        folder = os.path.dirname(runtime_libraries()[0])
        flags += ["-shared-libsan", "-fno-sanitize=function", "-Xlinker", f"-rpath={folder}"]
    else:  # With checks as calls and not inline, unrolled vector loops compile in half the time.
        flags.append("--param=asan-instrumentation-with-call-threshold=0")
    sanitized = build_recipe(replace(recipe.with_flags(flags), can_test_load=False))
    # The inspector lacks the sanitizers' runtime, but this build registers what the plain one does.
    remember(Cache.from_environment(), find_tensorflow(), sanitized.digest, built.registers)
    return replace(library, built=replace(built, path=sanitized.path, digest=sanitized.digest))


def read_error(log: str, libraries: list[OpLibrary]) -> SanitizerError | None:
    if not (match := _PROBLEM.search(log)):
        return None
    report = log[match.start() :]
    parts = [match[1] or match[2]]
    if access := _ACCESS.search(report):
        parts.append(f"a {access[1].lower()} of {access[2]} bytes")
    if place := _PLACE.search(report):
        parts.append(place[1])
    return SanitizerError(", ".join(parts), _source_line(report, libraries))


def _source_line(report: str, libraries: list[OpLibrary]) -> str | None:
    """The innermost line of the user's own code, since library headers are rarely at fault."""
    # A renamed copy has the same lines, and its file's name has another digest.
    ours = {_without_digest(library.built.path) for library in libraries}
    others = (find_tensorflow().include_dir, str(HEADERS), "/usr/include", "/usr/lib")
    prefixes = tuple(f"{os.path.realpath(folder)}/" for folder in others)
    for position, (number, module, offset) in enumerate(_FRAME.findall(report)):
        if int(number) != position:  # A second stack begins.
            break
        for line in _lines_at(module, offset) if _without_digest(module) in ours else []:
            if not os.path.realpath(line).startswith(prefixes) and "/include/c++/" not in line:
                return os.path.normpath(line)
    return None


def _without_digest(library: StrPath) -> str:
    return os.path.realpath(library).rpartition("-")[0] or os.path.realpath(library)


def _lines_at(module: str, offset: str) -> list[str]:
    """The source lines of an address, from the innermost inlined function outwards."""
    try:
        output = ask(["addr2line", "--inlines", "--exe", module, offset], _TOOL_SECONDS).stdout
    except OSError:
        return []
    return re.findall(r"^([^?\n].*:[1-9]\d*)(?: \(discriminator \d+\))?$", output, re.MULTILINE)


def _compiler_file(compiler: Compiler, names: list[str]) -> str:
    for name in names:
        path = Path(ask([*compiler.command, f"-print-file-name={name}"]).stdout.strip())
        if path.is_absolute() and path.is_file():
            return str(path.resolve())
    raise BuildError(
        f"{compiler.command[0]} has no {names[0]}, which sanitize=True needs. On Debian and Ubuntu "
        "it comes with g++, and for clang++ with libclang-rt-dev."
    )
