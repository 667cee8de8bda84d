"""The fixes that a build makes in copies, collected as new texts for the user's own files."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..base.errors import BuildError
from ..builder.library import unresolved_symbols
from ..builder.link import link
from ..builder.options import Options
from ..builder.pipeline import reporting_os_errors
from ..builder.plan import Plan, make_plan
from ..builder.recipe import Recipe
from ..builder.sources import Sources, as_paths, find_cxx_files, folders_among, is_compiled, is_cuda
from ..builder.workspace import open_workspace
from . import retries, unused_sources
from .compiling import Compilation, Missing, project_of
from .fixes import Fix, edited, edits_of
from .reading.code import Code, Compiled
from .repair import Repair


class Change(NamedTuple):
    code: Code  # The file as it was read.
    text: str


class Migration(NamedTuple):
    changes: list[Change]
    labels: list[str]
    failures: list[BuildError]  # The errors that no fix removes.
    ldflags: list[str]  # Flags that the user has to add to the link command.


def migrate(paths: Sources, options: Options) -> Migration:
    with reporting_os_errors():
        given = as_paths(paths, "paths")
        files, folders = find_cxx_files(given), folders_among(given)
        sources = [
            file
            for file in files
            if is_compiled(file, is_named=file in given)
            and not is_cuda(file)
            and (file in given or not unused_sources.is_program(file))
        ]
        asked = make_plan(Recipe.of(sources, options, files[0].stem, folders))
        plan, compilations, errors = _compile_and_link(asked)

        repairs = [done.repair for done in compilations]
        seen = {os.path.realpath(code.path) for item in repairs for code in item.project.files}
        others = [file for file in files if os.path.realpath(file) not in seen]
        repairs += [Repair(project_of(plan, [file])) for file in others]
        for repair in repairs:
            repair.apply_certain(up_to=Compiled.WITH_CUDA, will_compile=False)
        # A header has one text, so a fix in it must be right for every source.
        withdrawn = {fix.identity for repair in repairs for fix in repair.withdrawn}
        applied = [fix for repair in repairs for fix in repair.applied if fix.edits or fix.header]
        disputed = [fix for fix in applied if fix.assertions and fix.identity in withdrawn]
        applied = [fix for fix in applied if fix not in disputed]
        failures = [e for source, e in errors.items() if not _is_unrelated(plan, source, e)]
        messages = dict.fromkeys(f"{fix.place}: {fix.explanation}." for fix in disputed)
        return Migration(
            changes=_changes(applied),
            labels=sorted({fix.label for fix in applied}),
            failures=[*failures, *map(BuildError, messages)],
            ldflags=plan.ldflags[len(asked.ldflags) :],
        )


def _compile_and_link(plan: Plan) -> tuple[Plan, list[Compilation], dict[Path, BuildError]]:
    """Returns the plan that linked, each source's compilation, and the errors that remain."""
    compilations: dict[Path, Compilation] = {}
    errors: dict[Path, BuildError] = {}
    missing: Missing = {}
    with open_workspace(plan.recipe, f"compiling {plan.name}") as work:
        objects = {source: work.folder / f"{n}.o" for n, source in enumerate(plan.sources)}

        def attempt(step: Callable[[Compilation], object], source: Path) -> None:
            try:
                step(compilations[source])
            except BuildError as error:
                errors[source] = error

        waiting, library = plan.sources, work.folder / "all.so"
        while waiting:
            for source in waiting:
                lacking = missing.get(source, [])
                compilations[source] = Compilation(plan, source, work, objects[source], lacking)
            work.in_parallel(functools.partial(attempt, Compilation.run), waiting)
            if not (made := {s: path for s, path in objects.items() if s not in errors}):
                break
            # The paths may hold the sources of several libraries, which define the same names.
            together = replace(plan, ldflags=[*plan.ldflags, "-Wl,-z,muldefs"])
            link(together, list(made.values()), work, library)
            symbols, before = unresolved_symbols(plan, made, library), missing
            plan, missing = retries.with_fewer_unresolved(plan, missing, symbols) or (plan, missing)
            waiting = [source for source in made if missing.get(source) != before.get(source)]
        applied = [fix for c in compilations.values() for fix in c.repair.applied]
        adopt = functools.partial(attempt, lambda compilation: compilation.adopt(applied))
        work.in_parallel(adopt, [s for s in plan.sources if s not in errors])
    return plan, [compilations[source] for source in plan.sources], errors


def _is_unrelated(plan: Plan, source: Path, error: BuildError) -> bool:
    smaller = retries.without_unrelated_sources(plan, error)
    return smaller is not None and source not in smaller.sources


def _changes(fixes: Iterable[Fix]) -> list[Change]:
    """A header gets the fixes that any source needed in it."""
    by_file: dict[str, list[Fix]] = {}
    for fix in fixes:
        by_file.setdefault(os.path.realpath(fix.code.path), []).append(fix)
    changes = []
    for path, listed in sorted(by_file.items()):
        code = listed[0].code
        if any(fix.code.file != code.file for fix in listed):
            raise BuildError(f"{path} was saved during the migration. Run it again.")
        changes.append(Change(code, edited(code, edits_of(code, listed))))
    return changes
