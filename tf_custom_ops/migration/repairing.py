"""Compiling a source as it is, or else as a copy with the fixes that it turns out to need."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..base.errors import BuildError
from ..base.text import read_text
from ..builder import precompiled
from ..builder.diagnostics import errors_in
from ..builder.inputs import Reads
from ..builder.plan import Plan
from ..builder.workspace import Workspace
from ..toolchain import flags
from .fixes import Fix
from .prescan import looks_old, may_fail_silently
from .reading.code import Compiled
from .reading.project import Project
from .repair import CompilerError, Repair

# One error can hide another, and a template's fault is reported for its first use alone.
_MOST_ROUNDS = 30
_LINKS_CODE = re.compile(
    r"(?!-l(m|z|dl|rt|pthread|gomp|:?(lib)?tensorflow.*)$)(-l|.*\.(o|a|so[.\d]*)$)"
)


class Compilation:
    """`missing` has the functions that the source calls and that the library lacks."""

    def __init__(
        self, plan: Plan, source: Path, work: Workspace, output: Path, missing: Sequence[str]
    ) -> None:
        self._plan, self.source, self._work, self._output = plan, source, work, output
        self._missing, self._links_other_code = missing, links_other_code(plan)
        self.repair: Repair | None = None  # This is None while the source looks current.

    def run(self) -> Reads:
        if self._missing or looks_old(read_text(self.source).text):
            self._fix_unasked()
        return self.resume(self._try_compiling())

    def resume(self, outcome: Reads | BuildError) -> Reads:
        """Goes on from the outcome of a compile, for as long as further fixes turn up."""
        for _ in range(_MOST_ROUNDS):
            if not (
                self._answer(outcome)
                if isinstance(outcome, BuildError)
                else self._fix_silent_faults(outcome)
            ):
                break
            outcome = self._try_compiling()
        if isinstance(outcome, BuildError):
            raise self._with_note(outcome) from None
        return outcome

    def adopt(self, fixes: Sequence[Fix]) -> None:
        """Proves for this source the fixes that others made in its headers. Raises if one fails."""
        repair = self.repair or self._start_repair()
        if repair.adopt(fixes):
            self.resume(self._try_compiling())

    def _try_compiling(self) -> Reads | BuildError:
        try:
            return self._compile()
        except BuildError as error:
            return error

    def _start_repair(self) -> Repair:
        project = project_of(self._plan, [self.source])
        self.repair = Repair(project, counts_tabs=not self._plan.compiler.is_clang)
        return self.repair

    def _fix_unasked(self, if_silent: bool = False) -> bool:
        repair = self.repair or self._start_repair()
        may_leave_out = bool(self._missing) or not self._links_other_code
        left_out = may_leave_out and repair.leave_out_gpu(self._missing)
        up_to = Compiled.WITH_CUDA if self._plan.cuda else Compiled.ALWAYS
        return repair.apply_certain(up_to, if_silent=if_silent and not left_out) or left_out

    def _fix_silent_faults(self, reads: Reads) -> bool:
        if not self.repair:
            if not may_have_silent_faults(self._plan, reads):
                return False
            if self._fix_unasked(if_silent=True):
                return True
        # Only the object file tells whether a kernel under an #if was compiled.
        has_kernel = not self._links_other_code and b"DEVICE_GPUE" in self._output.read_bytes()
        return has_kernel and bool(
            self.repair and self.repair.leave_out_gpu(up_to=Compiled.PERHAPS)
        )

    def _answer(self, error: BuildError) -> bool:
        # A failed proof causes further errors, so those of this round are no evidence.
        if self.repair and self.repair.withdraw_failed(error.log):
            return True
        complaints = [CompilerError(*found) for found in errors_in(error.log)]
        if not complaints:
            return False
        repair = self.repair or self._start_repair()
        if repair.fix_errors(complaints) | self._fix_unasked():
            return True
        return not self._links_other_code and repair.leave_out_gpu(errors=complaints)

    def _compile(self) -> Reads:
        plan, repair = self._plan, self.repair
        if not (repair and repair.applied):
            return precompiled.compile_source(plan, self.source, self._work, self._output)
        self._work.explain_wait("fixing an old source")
        files = repair.project.files
        # A computed #include is not followed, so it has to find the original.
        computed = [
            code for code in files[1:] if re.search(r"include\s+\w|__has_include", code.masked)
        ]
        beside = [flag for code in computed for flag in ("-iquote", str(code.path.parent))]
        copy = repair.write_copies(self._output.with_suffix(".fixed"))
        # Old code drops a Status on every other line, and each error that clang leaves out
        # would cost another round.
        lenient = ["-Wno-unused-result", *["-ferror-limit=0"] * plan.compiler.is_clang]
        plan = replace(plan, copy=copy, copy_flags=lenient, cflags=[*plan.cflags, *beside])
        reads = precompiled.compile_source(plan, self.source, self._work, self._output)
        includes = [item for code in files for item in repair.project.includes[code]]
        read = [*(code.path for code in files), *filter(None, (i.replaced_file for i in includes))]
        return reads | Reads(
            consulted=[*map(str, [*read, *sorted(Path(__file__).parent.rglob("*.py"))])],
            search_dirs=[str(code.path.parent) for code in files],
            optional_names=[item.name for item in includes],
            notes=repair.labels,
        )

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


def links_other_code(plan: Plan) -> bool:
    """Whether the library gets other code, which may be the CUDA half of these sources."""
    return bool(plan.cuda) or any(map(_LINKS_CODE.match, plan.ldflags))


def may_have_silent_faults(plan: Plan, reads: Reads) -> bool:
    """Whether the headers of a source that compiled may mean something else than they once did."""
    not_own = plan.system_dirs(Path(reads.files[0]))
    headers = [path for path in reads.files[1:] if not path.startswith(not_own)]
    return any(may_fail_silently(read_text(path).text) for path in filter(os.path.isfile, headers))
