"""Compiling a source as it is, or else as a copy with the fixes that it turns out to need."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .. import migration as legacy
from ..base.errors import BuildError
from ..base.text import read_text
from ..builder import precompiled
from ..builder.diagnostics import errors_in
from ..builder.inputs import Reads
from ..builder.plan import Plan
from ..builder.tools import Tools
from ..cache.store import Cache
from ..toolchain import flags
from .code import Compiled
from .fixes import Fix
from .project import Project
from .repair import Complaint, Repair
from .signs import looks_old, may_fail_silently

# One error can hide another, and a template's fault is reported for its first use alone.
_MOST_ROUNDS = 30


class Compilation:
    def __init__(self, plan: Plan, source: Path, cache: Cache, tools: Tools, output: Path) -> None:
        self._plan, self.source = plan, source
        self._cache, self._tools, self._output = cache, tools, output
        self.repair: Repair | None = None  # None while the source looks current.

    def run(self) -> Reads:
        if not self._plan.fixes:
            return self._compile()
        if self.source in self._plan.missing or looks_old(_text(self.source)):
            self._fix_unasked()
        return self._compile_until_fixed()

    def adopt(self, fixes: Sequence[Fix]) -> None:
        """Proves for this source the fixes that others made in its headers. Raises if one fails."""
        repair = self.repair or self._start_repair()
        if repair.adopt(fixes):
            self._compile_until_fixed()

    def _compile_until_fixed(self) -> Reads:
        for rounds_left in reversed(range(_MOST_ROUNDS)):
            try:
                reads = self._compile()
            except BuildError as error:
                if rounds_left and self._answer(error):
                    continue
                raise self._with_note(error) from None
            if not self._fix_silent_faults(reads):
                break
        return reads

    def _start_repair(self) -> Repair:
        project = project_of(self._plan, [self.source])
        self.repair = Repair(project, counts_tabs=not self._plan.compiler.is_clang)
        return self.repair

    def _fix_unasked(self, if_silent: bool = False) -> bool:
        repair = self.repair or self._start_repair()
        missing = self._plan.missing.get(self.source, [])
        may_leave_out = bool(missing) or not self._plan.links_more()
        left_out = may_leave_out and repair.leave_out_gpu(missing)
        up_to = Compiled.WITH_CUDA if self._plan.cuda else Compiled.ALWAYS
        return repair.apply_sure(up_to, if_silent=if_silent and not left_out) or left_out

    def _fix_silent_faults(self, reads: Reads) -> bool:
        if not self.repair:
            not_own = self._plan.system_dirs(self.source)
            headers = [path for path in reads.files[1:] if not path.startswith(not_own)]
            if not any(may_fail_silently(_text(Path(path))) for path in headers):
                return False
            if self._fix_unasked(if_silent=True):
                return True
        # Only the object file tells whether a kernel under an #if was compiled.
        has_kernel = not self._plan.links_more() and b"DEVICE_GPUE" in self._output.read_bytes()
        return has_kernel and bool(
            self.repair and self.repair.leave_out_gpu(up_to=Compiled.PERHAPS)
        )

    def _answer(self, error: BuildError) -> bool:
        # A failed proof causes further errors, so those of this round are no evidence.
        if self.repair and self.repair.withdraw_refuted(error.log):
            return True
        complaints = [Complaint(*found) for found in errors_in(error.log)]
        if not complaints:
            return False
        repair = self.repair or self._start_repair()
        if repair.answer(complaints) | self._fix_unasked():
            return True
        return not self._plan.links_more() and repair.leave_out_gpu(complaints=complaints)

    def _compile(self) -> Reads:
        plan, repair = self._plan, self.repair
        if not (repair and repair.applied):
            return precompiled.compile_source(plan, self.source, *self._setting())
        self._tools.say("fixing an old source")
        files = repair.project.files
        # A computed #include is not followed, so it has to find the original.
        computed = [
            code for code in files[1:] if re.search(r"include\s+\w|__has_include", code.masked)
        ]
        beside = [flag for code in computed for flag in ("-iquote", str(code.path.parent))]
        copy = repair.write_copies(self._output.with_suffix(".fixed"))
        plan = replace(plan, copy=copy, cflags=[*plan.cflags, *beside])
        reads = precompiled.compile_source(plan, self.source, *self._setting())
        includes = [item for code in files for item in repair.project.includes[code]]
        read = [*(code.path for code in files), *filter(None, (i.replaced_file for i in includes))]
        rules = sorted(Path(legacy.__file__).parent.glob("*.py"))
        return replace(
            reads,
            consulted=[*reads.consulted, *map(str, read + rules)],
            search_dirs=sorted({*reads.search_dirs, *(str(code.path.parent) for code in files)}),
            optional_names=sorted({*reads.optional_names, *(item.name for item in includes)}),
            fixes=repair.labels,
        )

    def _setting(self) -> tuple[Cache, Tools, Path]:
        return self._cache, self._tools, self._output

    def _with_note(self, error: BuildError) -> BuildError:
        if not (self.repair and errors_in(error.log)):
            return error
        notes = self.repair.explanations(error.log)
        if labels := self.repair.labels:
            notes.append(f"(This is after fixes for old sources: {', '.join(labels)}.)")
        return BuildError("\n".join([str(error), *notes]), error.log)


def project_of(plan: Plan, files: list[Path]) -> Project:
    defined = [value.partition("=")[0] for _, value in flags.option_values(plan.cflags, "-D")]
    not_own = plan.system_dirs(files[0])
    return Project(files, plan.include_dirs(), plan.tensorflow, not_own, defined)


def _text(path: Path) -> str:
    try:
        return read_text(path).text
    except OSError:
        return ""
