"""Deciding which fixes one source gets, with the compiler's errors as the evidence."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..base.errors import BuildError
from . import gpu, macros, names, references, statuses, strings, views
from .code import Code, Compiled
from .copies import original_position, write_copies
from .fixes import ANYWHERE, Edit, Fix, edits_of
from .project import Project
from .proofs import refuted_in
from .signs import GPU_FIX, looks_old

_RULES = (statuses, views, strings, references, macros, names)


class Complaint(NamedTuple):
    """One of the compiler's errors, with its notes."""

    message: str
    places: list[tuple[str, int, int]]  # File, line and column.


class Repair:
    def __init__(self, project: Project, counts_tabs: bool = False) -> None:
        self.project = project
        self.applied: list[Fix] = []
        self.withdrawn: list[Fix] = []  # Those with a proof that the compiler refuted.
        self._numbers: dict[Fix, int] = {}
        self._counts_tabs = counts_tabs
        self._found: dict[Code, list[Fix]] = {}

    @property
    def labels(self) -> list[str]:
        return sorted({fix.label for fix in self.applied if fix.edits or fix.header})

    def edits(self, code: Code, with_proofs: bool = False) -> list[Edit]:
        own = [fix for fix in self.applied if fix.code is code]
        return edits_of(code, own, self._numbers if with_proofs else None)

    def write_copies(self, folder: Path) -> Path:
        edits = {code: self.edits(code, with_proofs=True) for code in self.project.files}
        return write_copies(self.project, edits, folder)

    def apply_sure(
        self, up_to: Compiled = Compiled.ALWAYS, if_silent: bool = False, can_prove: bool = True
    ) -> bool:
        """With `if_silent`, only if one of them is for a fault that no compiler would report.

        Without `can_prove`, no compile will follow, so a fix that calls for checks is not made.
        """
        sure = [
            fix
            for code in self.project.files
            for fix in (self._fixes(code) if looks_old(code.text) else self._includes(code))
            if fix.applies_unasked(up_to)
            and (can_prove or not any(other.proofs for other in self._group(fix.leads)))
        ]
        return (not if_silent or any(fix.silent for fix in sure)) and self._apply(sure)

    def adopt(self, fixes: Iterable[Fix]) -> bool:
        """Applies those fixes of other sources, in shared headers, that need proving here too."""
        wanted = {identity(fix) for fix in fixes if fix.edits and (fix.proofs or fix.leads)}
        paths = {path for path, _ in wanted}
        shared = filter(None, map(self.project.code_at, sorted(paths)))
        return self._apply(
            fix for code in shared for fix in self._fixes(code) if identity(fix) in wanted
        )

    def withdraw_refuted(self, log: str) -> bool:
        """Returns whether there was such a fix. Raises if the source is wrong without it too."""
        numbers = refuted_in(log)
        refuted = [fix for fix in self.applied if self._numbers[fix] in numbers]
        self.withdrawn += refuted
        self.applied = [fix for fix in self.applied if fix not in refuted]
        for fix in refuted:
            if not (fix.edits or fix.otherwise):
                raise BuildError(f"{fix.place}: error: {fix.refusal}.", log)
            self._apply(self._group(fix.otherwise))
        return bool(refuted)

    def explanations(self, log: str) -> list[str]:
        """Why the lines that `log` complains of got no fix."""
        doubts = [
            (f"{code.path}:{code.line_of(item.span.start)}", item.doubt)
            for code, items in self.project.includes.items()
            for item in items
        ]
        doubts += [(fix.place, refusal_of(fix)) for fix in self.withdrawn if not fix.otherwise]
        return [f"{at}: {why}." for at, why in dict.fromkeys(doubts) if why and f"{at}:" in log]

    def answer(self, complaints: Sequence[Complaint]) -> bool:
        """Applies the nearest fitting fix for each. Returns whether that changed anything."""
        chosen = []
        nowhere = self.project.files[0], ANYWHERE.end - 1
        for complaint in complaints:
            fitting = [
                (fix.distance(position), fix)
                for code, position in [*self._positions(complaint), nowhere]
                for fix in self._fixes(code)
                if fix.answers(complaint.message, position) and fix not in self._numbers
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
        count, waiting, groups = len(self.applied), list(fixes), set()
        for fix in waiting:
            if fix in self._numbers:  # It has been applied, and perhaps withdrawn.
                continue
            before = self.edits(fix.code)
            self.applied.append(fix)
            if self.edits(fix.code) == before and (fix.edits or not fix.proofs):
                self.applied.pop()
                continue
            self._numbers[fix] = len(self._numbers)
            if fix.leads not in groups:
                groups.add(fix.leads)
                waiting += self._group(fix.leads)
        return len(self.applied) > count

    def _group(self, name: str) -> list[Fix]:
        files = self.project.files if name else []
        return [fix for code in files for fix in self._fixes(code) if fix.follows == name]

    def _positions(self, complaint: Complaint) -> list[tuple[Code, int]]:
        return [
            (code, original_position(code, self.edits(code, True), line, column, self._counts_tabs))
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


def identity(fix: Fix) -> tuple[str, tuple[Edit, ...]]:
    """The same for a header's fix whichever source found it."""
    return os.path.realpath(fix.code.path), fix.edits


def refusal_of(fix: Fix) -> str:
    return fix.refusal or (
        f'The fix "{fix.label}" is not made here, since this code is also used with a type for '
        "which it could mean something else. Update the line by hand"
    )
