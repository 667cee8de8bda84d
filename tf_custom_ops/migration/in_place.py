"""The fixes that a build makes in copies, collected as new texts for the user's own files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..base.errors import BuildError
from ..base.text import TextFile
from ..builder.options import Options
from ..builder.pipeline import reporting_os_errors
from ..builder.plan import Plan, make_plan
from ..builder.recipe import Recipe
from ..builder.sources import Sources, as_paths, find_cxx_files, folders_among, is_compiled, is_cuda
from ..builder.workspace import open_workspace
from ..cache.store import Cache
from . import retries
from .compiling import may_be_old, project_of
from .finding.finder import Finder
from .fixes import Fix, edited, edits_of
from .reading.code import Compiled
from .repair import Repair
from .together import Together
from .unused_sources import included_by_others, is_foreign


class Change(NamedTuple):
    path: Path
    file: TextFile  # The file as it was read.
    text: str


class Migration(NamedTuple):
    files: list[Path]
    changes: list[Change]
    labels: list[str]
    failures: list[BuildError]  # The errors that no fix removes.
    ldflags: list[str]  # Flags that the user has to add to the link command.
    remarks: Sequence[str]  # What else the user's own build needs.


def migrate(paths: Sources, options: Options) -> Migration:
    with reporting_os_errors():
        given = as_paths(paths, "paths")
        files, folders = find_cxx_files(given), folders_among(given)
        if not files:
            return Migration([], [], [], [], [], [])
        sources = [
            file
            for file in files
            if is_compiled(file, is_named=file in given)
            and not is_cuda(file)
            and (file in given or not is_foreign(file))
        ]
        asked = make_plan(Recipe.of(sources, options, files[0].stem, folders))
        parts = included_by_others(sources, project_of(asked, sources)) if sources else []
        asked = replace(
            asked,
            sources=[s for s in sources if s in given or s not in parts],
            may_precompile=False,
        )
        finder = Finder(asked)
        with open_workspace(asked.recipe, f"compiling {asked.name}", asked.sources) as work:
            together = Together(asked, finder, work)
            if asked.sources:
                together.run(_with_cuda(asked, files))
        plan, errors = together.plan, together.errors
        compilations = [together.compilations[source] for source in plan.sources]

        repairs = [done.repair for done in compilations if may_be_old(done.source)]
        seen = {os.path.realpath(code.path) for item in repairs for code in item.project.files}
        others = [file for file in files if os.path.realpath(file) not in seen and may_be_old(file)]
        repairs += [Repair(project_of(plan, [file])) for file in others]
        for repair in repairs:
            repair.apply_certain(up_to=Compiled.WITH_CUDA, will_compile=False)
        # A header has one text, so a fix in it must be right for every source.
        generated = Cache.from_environment().root
        withdrawn = {fix.identity for repair in repairs for fix in repair.withdrawn}
        applied = [fix for repair in repairs for fix in repair.applied if fix.edits or fix.header]
        applied = [fix for fix in applied if not fix.code.path.is_relative_to(generated)]
        disputed = [fix for fix in applied if fix.assertions and fix.identity in withdrawn]
        applied = [fix for fix in applied if fix not in disputed]
        failures = [e for source, e in errors.items() if not _is_unrelated(plan, source, e)]
        messages = dict.fromkeys(f"{fix.place}: {fix.explanation}." for fix in disputed)
        return Migration(
            files=files,
            changes=_changes(applied),
            labels=sorted({fix.label for fix in applied}),
            failures=[*failures, *map(BuildError, messages)],
            ldflags=plan.ldflags[len(asked.ldflags) :],
            remarks=finder.record.remarks,
        )


def _with_cuda(plan: Plan, files: list[Path]) -> Plan | None:
    if not (for_gpu := [*filter(is_cuda, files)]):
        return None
    found = make_plan(
        replace(plan.recipe, sources=[*plan.sources, *for_gpu]), cuda_is_optional=True
    )
    return found if found.cuda else None


def _is_unrelated(plan: Plan, source: Path, error: BuildError) -> bool:
    smaller = retries.without_unrelated_sources(plan, error, with_c=True)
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
        changes.append(Change(code.path, code.file, edited(code, edits_of(code, listed))))
    return changes
