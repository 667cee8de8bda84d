"""Choosing the fixes for one source, from its text and from the compiler's errors."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..base.errors import BuildError
from ..builder.diagnostics import errors_in
from .assertions import failed_in
from .copies import original_position, write_copies
from .fixes import ANYWHERE, Edit, Fix, edits_of
from .prescan import GPU_FIX, looks_old
from .reading.code import Code, Compiled
from .reading.project import Project
from .rules import find_fixes, gpu
from .rules.headers import moved_includes


class CompilerError(NamedTuple):
    message: str  # The error with its notes.
    places: list[tuple[str, int, int]]  # File, line and column.


def compiler_errors(log: str) -> list[CompilerError]:
    return [CompilerError(*error) for error in errors_in(log)]


class Repair:
    """The fixes chosen so far. Each method that chooses returns whether it changed anything."""

    def __init__(self, project: Project, counts_tabs: bool = False) -> None:
        self.project, self._counts_tabs = project, counts_tabs
        self.applied: list[Fix] = []
        self.withdrawn: list[Fix] = []  # The fixes with an assertion that failed.
        self._numbers: dict[Fix, int] = {}  # Every fix that was ever applied.
        self._include_fixes = functools.cache(lambda code: list(moved_includes(code, project)))
        self._fixes = functools.cache(
            lambda code: [*self._include_fixes(code), *find_fixes(code, project)]
        )

    @property
    def labels(self) -> list[str]:
        return sorted({fix.label for fix in self.applied if fix.edits or fix.header})

    def edits(self, code: Code, with_assertions: bool = False) -> list[Edit]:
        own = [fix for fix in self.applied if fix.code is code]
        return edits_of(code, own, self._numbers if with_assertions else None)

    def write_copies(self, folder: Path) -> Path:
        edits = {code: self.edits(code, with_assertions=True) for code in self.project.files}
        return write_copies(self.project, edits, folder)

    def apply_certain(
        self, up_to: Compiled = Compiled.ALWAYS, if_silent: bool = False, will_compile: bool = True
    ) -> bool:
        """Applies the fixes that wait for no error, in the code that `up_to` covers.

        With `if_silent`, does so only if one of them is for a fault that no compiler reports.
        Without `will_compile`, skips the fixes whose safety depends on assertions.
        """
        chosen = [
            fix
            for code in self.project.files
            for fix in (self._fixes(code) if looks_old(code.text) else self._include_fixes(code))
            if fix.is_silent or (fix.is_certain and code.compiled(fix.at) <= up_to)
            if will_compile or not any(other.assertions for other in self._group(fix.triggers))
        ]
        return (not if_silent or any(fix.is_silent for fix in chosen)) and self._apply(chosen)

    def fix_errors(self, errors: Sequence[CompilerError]) -> bool:
        """Applies the nearest fix that matches each error."""
        chosen = []
        elsewhere = self.project.files[0], ANYWHERE.end - 1
        for error in errors:
            distances = [
                (fix.distance(position), fix)
                for code, position in [*self._positions(error), elsewhere]
                for fix in self._fixes(code)
                if fix.matches(error.message, position) and fix not in self._numbers
            ]
            chosen += [min(distances, key=lambda pair: pair[0])[1]] if distances else []
        return self._apply(chosen)

    def adopt(self, fixes: Iterable[Fix]) -> bool:
        """Applies other sources' fixes to shared headers, to test their assertions here too."""
        wanted = {fix.identity for fix in fixes if fix.edits and (fix.assertions or fix.triggers)}
        shared = filter(None, map(self.project.code_at, sorted({path for path, _ in wanted})))
        return self._apply(f for code in shared for f in self._fixes(code) if f.identity in wanted)

    def leave_out_gpu(
        self,
        missing: Collection[str] = (),
        errors: Sequence[CompilerError] = (),
        up_to: Compiled = Compiled.ALWAYS,
    ) -> bool:
        """Guards the GPU kernels if they use `missing` names or Eigen, or cause the `errors`."""
        if GPU_FIX in self.labels or not (missing or self.project.contains("GPU|Gpu|cuda")):
            return False
        kernels = gpu.GpuKernels(self.project, missing)
        fixes = kernels.fixes()
        places = [place for error in errors for place in self._positions(error)]
        cause_errors = any(
            re.search(f"{gpu.CUDA_HEADER}|GpuDevice", error.message) for error in errors
        ) or any(fix.code is code and fix.matches("", at) for fix in fixes for code, at in places)
        return bool(missing or cause_errors or kernels.use_eigen(up_to)) and self._apply(fixes)

    def withdraw_failed(self, log: str) -> bool:
        """Withdraws each fix whose assertion failed. Raises if the old code is unsafe too."""
        numbers = failed_in(log)
        failed = [fix for fix in self.applied if self._numbers[fix] in numbers]
        if failed and not any(fix.edits for fix in failed):
            # No wrong edit was compiled, so the other errors are real. Using them saves a round.
            errors = compiler_errors(log)
            self.fix_errors([error for error in errors if not failed_in(error.message)])
        self.withdrawn += failed
        self.applied = [fix for fix in self.applied if fix not in failed]
        for fix in failed:
            if not (fix.edits or fix.fallback):
                raise BuildError(f"{fix.place}: error: {fix.advice}.", log)
            self._apply(self._group(fix.fallback))
        return bool(failed)

    def explanations(self, log: str) -> list[str]:
        """Says why the lines with errors in `log` were not fixed."""
        notes = [
            (f"{code.path}:{code.line_of(item.span.start)}", item.hint)
            for code, items in self.project.includes.items()
            for item in items
        ]
        notes += [(fix.place, fix.explanation) for fix in self.withdrawn if not fix.fallback]
        return [f"{at}: {why}." for at, why in dict.fromkeys(notes) if why and f"{at}:" in log]

    def _apply(self, fixes: Iterable[Fix]) -> bool:
        count, waiting, triggered = len(self.applied), list(fixes), set()
        for fix in waiting:
            if fix in self._numbers:
                continue
            before = self.edits(fix.code)
            self.applied.append(fix)
            if self.edits(fix.code) == before and (fix.edits or not fix.assertions):
                self.applied.pop()  # An earlier fix has made these edits, or overlaps them.
                continue
            self._numbers[fix] = len(self._numbers)
            if fix.triggers not in triggered:
                triggered.add(fix.triggers)
                waiting += self._group(fix.triggers)
        return len(self.applied) > count

    def _group(self, name: str) -> list[Fix]:
        files = self.project.files if name else []
        return [fix for code in files for fix in self._fixes(code) if fix.group == name]

    def _positions(self, error: CompilerError) -> list[tuple[Code, int]]:
        return [
            (code, original_position(code, self.edits(code, True), line, column, self._counts_tabs))
            for path, line, column in error.places
            if (code := self.project.code_at(path))
        ]
