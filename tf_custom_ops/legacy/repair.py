"""Deciding which fixes one source gets, with the compiler's errors as the evidence."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from . import gpu, macros, names, statuses, strings, views
from .code import Code, Compiled
from .copies import original_position, write_copies
from .fixes import ANYWHERE, Edit, Fix, edits_of
from .project import Project
from .signs import GPU_FIX, looks_old

_RULES = (statuses, views, strings, macros, names)


class Complaint(NamedTuple):
    """One of the compiler's errors, with its notes."""

    message: str
    places: list[tuple[str, int, int]]  # File, line and column.


class Repair:
    def __init__(self, project: Project, counts_tabs: bool = False) -> None:
        self.project = project
        self.applied: list[Fix] = []
        self._counts_tabs = counts_tabs
        self._found: dict[Code, list[Fix]] = {}

    @property
    def labels(self) -> list[str]:
        return sorted({fix.label for fix in self.applied})

    def edits(self, code: Code) -> list[Edit]:
        return edits_of(code, [fix for fix in self.applied if fix.code is code])

    def write_copies(self, folder: Path) -> Path:
        edits = {code: self.edits(code) for code in self.project.files}
        return write_copies(self.project, edits, folder)

    def apply_sure(self, up_to: Compiled = Compiled.ALWAYS, if_silent: bool = False) -> bool:
        """With `if_silent`, only if one of them is for a fault that no compiler would report."""
        sure = [
            fix
            for code in self.project.files
            for fix in (self._fixes(code) if looks_old(code.text) else self._includes(code))
            if fix.applies_unasked(up_to)
        ]
        return (not if_silent or any(fix.silent for fix in sure)) and self._apply(sure)

    def answer(self, complaints: Sequence[Complaint]) -> bool:
        """Applies the nearest fitting fix for each. Returns whether that changed anything."""
        chosen = []
        nowhere = self.project.files[0], ANYWHERE.end - 1
        for complaint in complaints:
            fitting = [
                (fix.distance(position), fix)
                for code, position in [*self._positions(complaint), nowhere]
                for fix in self._fixes(code)
                if fix.answers(complaint.message, position) and fix not in self.applied
            ]
            chosen += [min(fitting, key=lambda pair: pair[0])[1]] if fitting else []
        return self._apply(chosen)

    def leave_out_gpu(
        self,
        missing: Collection[str] = (),
        complaints: Sequence[Complaint] = (),
        up_to: Compiled = Compiled.ALWAYS,
    ) -> bool:
        """Does so if there is a sign that this build cannot make the GPU kernels."""
        texts = [code.masked for code in self.project.files]
        if not missing and not any(re.search("GPU|Gpu|cuda", text) for text in texts):
            return False
        kernels = gpu.GpuKernels(self.project, missing)
        fixes = kernels.fixes()
        places = [place for complaint in complaints for place in self._positions(complaint)]
        is_blamed = any(
            re.search(f"{gpu.CUDA_HEADER}|GpuDevice", item.message) for item in complaints
        ) or any(
            fix.code is code and fix.answers("", position)
            for fix in fixes
            for code, position in places
        )
        if not (missing or is_blamed or kernels.use_eigen(up_to)):
            return False
        return GPU_FIX not in self.labels and self._apply(fixes)

    def _apply(self, fixes: Iterable[Fix]) -> bool:
        count = len(self.applied)
        for fix in fixes:
            before = self.edits(fix.code)
            self.applied.append(fix)
            if self.edits(fix.code) == before:
                self.applied.pop()
        return len(self.applied) > count

    def _positions(self, complaint: Complaint) -> list[tuple[Code, int]]:
        return [
            (code, original_position(code, self.edits(code), line, column, self._counts_tabs))
            for path, line, column in complaint.places
            if (code := self.project.code_at(path))
        ]

    def _includes(self, code: Code) -> list[Fix]:
        return [item.fix for item in self.project.includes[code] if item.fix]

    def _fixes(self, code: Code) -> list[Fix]:
        if code not in self._found:
            found = [fix for rule in _RULES for fix in rule.find_fixes(code, self.project)]
            self._found[code] = [*self._includes(code), *found]
        return self._found[code]
