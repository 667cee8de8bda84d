"""Making a library: compile the sources, link them, and test-load the result in a child process."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from concurrent import futures
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..base.errors import BuildError
from ..base.files import digest_file
from ..cache.store import LIBRARIES
from ..inspection import Unusable, borrowing_problem, listed_symbols, remember
from ..inspection.borrowed import borrowed_symbols
from ..inspection.inspector import Inspector, search_environment
from ..inspection.symbols import leading_names, linkage_of
from ..toolchain import instructions
from ..toolchain.binutils import imports_of
from ..toolchain.package import CORE, RELOAD_HOOKS, RESOURCES, runtime_sources
from . import kept_objects, markers, objects, pipeline
from .inputs import Inputs, merge
from .link import link
from .plan import Plan, make_plan
from .recipe import Recipe
from .results import Result
from .support import declares_ops, plan_for, sources_behind, support_plan
from .workspace import Workspace, open_workspace

_SANITIZER_SYMBOL = re.compile(r"__(asan|ubsan|sanitizer)")


class UnresolvedError(BuildError):
    """The library needs symbols that nothing among its sources and libraries defines.

    Attributes:
        symbols: Those symbols, each with the sources that use it.
    """

    def __init__(self, message: str, symbols: Mapping[str, list[Path]]) -> None:
        super().__init__(message)
        self.symbols = symbols

    def __reduce__(self) -> tuple[object, ...]:
        return UnresolvedError, (str(self), self.symbols)


class Step(NamedTuple):
    make: objects.MakeObject
    plan: Plan
    source: Path


def make_library(
    plan: Plan, make_object: objects.MakeObject = objects.make_object, behind: Sequence[Path] = ()
) -> Result:
    """Makes an op library. `make_object` compiles each of the plan's sources.

    For code that was compiled elsewhere, `behind` has the package's sources that it needs.
    """
    # The child process takes a second to start, which it does while the sources compile.
    with (
        open_workspace(plan.recipe, f"building {plan.name}", plan.sources) as work,
        Inspector(plan.tensorflow, plan.library_dirs()) as inspector,
    ):
        shared = support_plan(plan)

        def support(sources: Sequence[Path]) -> list[Step]:
            return [
                Step(objects.make_support_object, plan_for(source, shared), source)
                for source in sources
            ]

        own = [Step(make_object, plan.for_source(source), source) for source in plan.sources]
        # A reload needs a library made of the runtime next, and other cores may be idle now.
        early = [RELOAD_HOOKS, *(runtime_sources() if plan.recipe.is_reload else [])]
        # The host takes longest, so it goes first if no error of the user's can be waiting.
        first = runtime_sources() if plan.recipe.is_own and declares_ops(plan.sources) else []
        made = compile_steps(
            support(first) + own + support([s for s in early if s not in first]), work
        )
        own_objects = dict(made[source] for source in plan.sources)
        needed = [RELOAD_HOOKS, *(behind or sources_behind(own_objects))]
        late = [source for source in needed if source not in made]
        work.explain_wait("support code, which is compiled only once")
        made |= compile_steps(support(late), work, len(made))
        work.explain_wait("")
        linked = dict(made[source] for source in [*plan.sources, *needed])

        symbols = {
            *markers.instruction_markers(plan, work),
            *markers.instruction_markers(shared, work),
            *(instructions.MARK + name for name in instructions.features_of(plan.recipe.only_isa)),
            *markers.naming_markers(plan, own_objects.values()),
        }
        library = work.folder / "library.so"
        inputs = merge([*linked.values(), link(plan.defining(symbols), [*linked], work, library)])
        object_files = dict(zip(plan.sources, own_objects))
        with futures.ThreadPoolExecutor(1) as beside:
            is_users = not (behind or plan.recipe.is_own)
            borrowing = is_users and beside.submit(
                _refuse_borrowing, plan, object_files, library, inputs
            )
            flaw = _test_load(plan, object_files, library, work, inspector)
            if borrowing:
                borrowing.result()
        result = replace(_store(plan, library, work, inputs), flaw=flaw)
        if behind or CORE not in needed:
            return result
        kept = kept_objects.keep(plan, made, RESOURCES in needed, work.cache)
        return replace(result, objects=kept)


def build_plain_library(recipe: Recipe) -> Path:
    """Builds a library that registers no ops and is not linked to TensorFlow."""
    with pipeline.reporting_os_errors():
        return pipeline.find_or_make(make_plan(recipe), _make_plain_library).path


def _make_plain_library(plan: Plan) -> Result:
    with open_workspace(plan.recipe, f"building {plan.name}", plan.sources) as work:
        steps = [Step(objects.make_object, plan, source) for source in plan.sources]
        linked, library = dict(compile_steps(steps, work).values()), work.folder / "library.so"
        linking = link(plan, [*linked], work, library, with_tensorflow=False)
        return _store(plan, library, work, merge([*linked.values(), linking]))


def unresolved_symbols(
    plan: Plan, object_files: Mapping[Path, Path], library: Path
) -> dict[str, list[Path]]:
    """Returns those of a library, without loading it. `object_files` has each source's."""
    environment = search_environment(plan.tensorflow, plan.library_dirs())
    symbols = linkage_of(library, environment).unresolved
    return _users_of([s for s in symbols if not _SANITIZER_SYMBOL.match(s)], object_files)


def compile_steps(
    steps: list[Step], work: Workspace, earlier: int = 0
) -> dict[Path, tuple[Path, Inputs]]:
    """Returns each source's object file and inputs. `earlier` counts the workspace's objects."""

    def run(numbered: tuple[int, Step]) -> tuple[Path, Inputs]:
        number, step = numbered  # The number keeps two sources of one name apart.
        output = work.folder / f"{number}-{step.source.stem[:60]}.o"
        inputs = step.make(step.plan, step.source, work, output)
        work.count_compiled(step.source)
        return output, inputs

    results = work.in_parallel(run, [*enumerate(steps, earlier)])
    return {step.source: result for step, result in zip(steps, results)}


def _store(plan: Plan, library: Path, work: Workspace, inputs: Inputs) -> Result:
    return Result(work.cache.put(LIBRARIES, f"{plan.name}.so", library.read_bytes()), inputs)


def _test_load(
    plan: Plan,
    object_files: Mapping[Path, Path],
    library: Path,
    work: Workspace,
    inspector: Inspector,
) -> str:
    """Returns why the library will not load, if so. Raises if it does not even link."""
    if not plan.recipe.can_test_load:
        if symbols := unresolved_symbols(plan, object_files, library):
            lines = [
                f"The library {plan.name} has unresolved symbols:",
                *listed_symbols([*symbols]),
            ]
            raise UnresolvedError("\n".join(lines), symbols)
        return ""
    try:
        remember(work.cache, plan.tensorflow, digest_file(library), inspector.load(library))
    except Unusable as failure:
        if failure.dlerror:
            symbols = _users_of(failure.symbols, object_files)
            said = failure.explanation if symbols else failure
            raise UnresolvedError(f"The library {plan.name} {said}", symbols) from None
        return _with_full_paths(str(failure), plan.sources)
    return ""


def _refuse_borrowing(
    plan: Plan, object_files: Mapping[Path, Path], library: Path, inputs: Inputs
) -> None:
    environment = search_environment(plan.tensorflow, plan.library_dirs())
    imports = imports_of(plan.compiler, library)
    if not (found := borrowed_symbols(library, imports, plan.tensorflow, environment)):
        return
    # A source that includes TensorFlow's own copy of the header is right to call that copy.
    folders = (
        f"{plan.tensorflow.include_dir}/",
        f"{os.path.realpath(plan.tensorflow.include_dir)}/",
    )
    headers = b"\n".join(Path(p).read_bytes() for p in inputs.reads.files if p.startswith(folders))
    code = set(re.findall(rb"\w+", re.sub(rb"(?s)//[^\n]*|/\*.*?\*/", b"", headers)))
    unknown = [
        name for name in found if not code.issuperset(map(os.fsencode, leading_names(name)[0]))
    ]
    if symbols := {
        name: users for name, users in _users_of(unknown, object_files).items() if users
    }:
        raise UnresolvedError(f"The library {plan.name} {borrowing_problem(symbols)}", symbols)


def _users_of(symbols: Sequence[str], object_files: Mapping[Path, Path]) -> dict[str, list[Path]]:
    contents = {source: path.read_bytes() for source, path in object_files.items()}
    return {
        symbol: [source for source, data in contents.items() if symbol.encode() in data]
        for symbol in symbols
    }


def _with_full_paths(message: str, sources: Sequence[Path]) -> str:
    """A library knows its sources only by their file names."""
    for source in sources:
        if sum(other.name == source.name for other in sources) == 1:
            message = message.replace(f"TFOPS_OP at {source.name}:", f"TFOPS_OP at {source}:")
    return message
