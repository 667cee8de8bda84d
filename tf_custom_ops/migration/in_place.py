"""The fixes that a build makes in copies, collected as new texts for the user's own files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from concurrent import futures
from dataclasses import dataclass, replace
from pathlib import Path

from ..base.errors import BuildError
from ..builder.link import link
from ..builder.options import Options, job_count
from ..builder.pipeline import reporting_os_errors
from ..builder.plan import Plan, make_plan
from ..builder.progress import progress_bar
from ..builder.sources import Sources, as_paths, find_cxx_files, folders_among, is_compiled, is_cuda
from ..builder.tools import Tools
from ..cache.store import Cache
from . import retries, strays
from .code import Code, Compiled
from .fixes import Fix, edited, edits_of
from .repair import Repair, identity, refusal_of
from .repairing import Compilation, project_of


@dataclass(frozen=True)
class Change:
    code: Code  # As it was read.
    text: str


@dataclass(frozen=True)
class Migration:
    changes: list[Change]
    labels: list[str]
    failures: list[BuildError]  # Of the sources that do not compile even so.
    ldflags: list[str]  # What the link command needs, which no edit can give it.


def migrate(paths: Sources, options: Options) -> Migration:
    with reporting_os_errors() as cache:
        given = as_paths(paths, "paths")
        files, folders = find_cxx_files(given), folders_among(given)
        sources = [
            file
            for file in files
            if is_compiled(file, is_named=file in given)
            and not is_cuda(file)
            and (file in given or not strays.is_program(file))
        ]
        asked = make_plan(files[0].stem, sources, options, folders)
        plan, compilations, errors = _compile_and_link(asked, cache, options)

        repairs = [done.repair or Repair(project_of(plan, [done.source])) for done in compilations]
        seen = {os.path.realpath(code.path) for item in repairs for code in item.project.files}
        others = [file for file in files if os.path.realpath(file) not in seen]
        repairs += [Repair(project_of(plan, [file])) for file in others]
        for repair in repairs:
            repair.apply_sure(up_to=Compiled.WITH_CUDA, can_prove=False)
        # A header has one text, so a fix in it must be right for every source.
        refuted = {identity(fix) for repair in repairs for fix in repair.withdrawn}
        applied = [fix for repair in repairs for fix in repair.applied if fix.edits or fix.header]
        disputed = [fix for fix in applied if fix.proofs and identity(fix) in refuted]
        applied = [fix for fix in applied if fix not in disputed]
        failures = [e for source, e in errors.items() if not _is_stray(plan, source, e)]
        messages = dict.fromkeys(f"{fix.place}: {refusal_of(fix)}." for fix in disputed)
        return Migration(
            changes=_changes(applied),
            labels=sorted({fix.label for fix in applied}),
            failures=[*failures, *map(BuildError, messages)],
            ldflags=plan.ldflags[len(asked.ldflags) :],
        )


def _compile_and_link(
    plan: Plan, cache: Cache, options: Options
) -> tuple[Plan, list[Compilation], dict[Path, BuildError]]:
    compilations: dict[Path, Compilation] = {}
    errors: dict[Path, BuildError] = {}
    with (
        cache.work_folder() as folder,
        progress_bar(f"compiling {plan.name}", 0, options.get("progress")) as bar,
        futures.ThreadPoolExecutor(job_count(options.get("jobs"))) as pool,
    ):
        tools = Tools(folder, lambda _: None)
        objects = {source: folder / f"{number}.o" for number, source in enumerate(plan.sources)}

        def compile_one(source: Path) -> None:
            compilations[source] = Compilation(plan, source, cache, tools, objects[source])
            try:
                compilations[source].run()
            except BuildError as error:
                errors[source] = error

        def prove_shared_fixes(source: Path) -> None:
            try:
                compilations[source].adopt(applied)
            except BuildError as error:
                errors[source] = error

        waiting: Sequence[Path] = plan.sources
        try:
            while waiting:
                bar.total += len(waiting)
                for _ in pool.map(compile_one, waiting):
                    bar.update()
                made = {source: path for source, path in objects.items() if source not in errors}
                if not made:
                    break
                # The paths may hold several libraries' sources.
                together = replace(plan, ldflags=[*plan.ldflags, "-Wl,-z,muldefs"])
                link(together, list(made.values()), tools, folder / "all.so")
                other = retries.linkable(plan, made, folder / "all.so") or plan
                waiting = [s for s in made if other.missing.get(s) != plan.missing.get(s)]
                plan = other
            repairs = [done.repair for done in compilations.values() if done.repair]
            applied = [fix for repair in repairs for fix in repair.applied]
            list(pool.map(prove_shared_fixes, [s for s in plan.sources if s not in errors]))
        finally:
            tools.stop()
    return plan, [compilations[source] for source in plan.sources], errors


def _is_stray(plan: Plan, source: Path, error: BuildError) -> bool:
    smaller = retries.without_strays(plan, error)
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
