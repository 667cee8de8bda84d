"""Compiling and linking the sources of a migration together, to learn which fixes they need."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from ..base.errors import BuildError
from ..builder.library import unresolved_symbols
from ..builder.link import link
from ..builder.plan import Plan
from ..builder.workspace import Workspace
from ..toolchain.binutils import symbols_of
from . import retries
from .compiling import Compilation, Missing, project_of
from .finding.finder import Finder


class Together:
    """One migration's compiles.

    Attributes:
        plan: The plan, with what the repository has added to it.
        compilations: Each source's latest compilation.
        errors: The errors that remain, by source.
    """

    def __init__(self, plan: Plan, finder: Finder, work: Workspace) -> None:
        self.plan, self._finder, self._work = plan, finder, work
        self.compilations: dict[Path, Compilation] = {}
        self.errors: dict[Path, BuildError] = {}
        self._objects: dict[Path, Path] = {}

    def run(self, with_cuda: Plan | None) -> None:
        """`with_cuda` is a plan for the sources that compile only as part of a CUDA build."""
        self._compile_with_headers(self.plan.sources)
        while (symbols := self._unresolved()) and (more := self._with_symbols(symbols)):
            self.plan = more
            self._compile_with_headers([s for s in more.sources if s not in self.compilations])
        self._leave_out_gpu_kernels(symbols)
        if with_cuda:
            self._compile(replace(self.plan, cuda=with_cuda.cuda), [*self.errors], {})
        done = [self.compilations[source] for source in self.plan.sources]
        applied = [fix for compilation in done for fix in compilation.repair.applied]
        self._attempt(
            lambda c: c.adopt(applied), [c.source for c in done if c.source not in self.errors]
        )

    def _with_symbols(self, symbols: Iterable[str]) -> Plan | None:
        with contextlib.suppress(BuildError):  # Which of two sources is meant changes no edit.
            return self._finder.with_symbols(self.plan, [*symbols])
        return None

    def _leave_out_gpu_kernels(self, first: dict[str, list[Path]]) -> None:
        """A symbol may be missing for another reason, so guards stay only if they help."""
        symbols = first
        missing: Missing = {}
        while fewer := retries.with_fewer_unresolved(self.plan, missing, symbols):
            before, (self.plan, missing) = missing, fewer
            self._compile(self.plan, [s for s in missing if missing[s] != before.get(s)], missing)
            symbols = self._unresolved()
        is_worse = symbols.keys() - first.keys()
        still_lacking = {source for users in symbols.values() for source in users}
        self._compile(self.plan, [s for s in missing if is_worse or s in still_lacking], {})

    def _compile_with_headers(self, sources: list[Path]) -> None:
        """An error about a header is replaced by the reason why that header cannot be supplied."""
        while sources:
            files = [code.path for code in project_of(self.plan, self.plan.sources).files]
            plan = self.plan = self._finder.with_openmp(self.plan, files) or self.plan
            self._compile(plan, sources, {})
            for source, error in self.errors.items():
                try:
                    self.plan = self._finder.with_header(self.plan, error) or self.plan
                except BuildError as refusal:
                    self.errors[source] = BuildError(str(refusal), error.log, refusal.step)
            waiting = (
                s for s in self.plan.sources if s in self.errors or s not in self.compilations
            )
            sources = [] if self.plan is plan else [*waiting]

    def _compile(self, plan: Plan, sources: list[Path], missing: Missing) -> None:
        for source in sources:
            self.errors.pop(source, None)
            output = self._objects.setdefault(source, self._work.folder / f"{len(self._objects)}.o")
            lacking = missing.get(source, [])
            self.compilations[source] = Compilation(plan, source, self._work, output, lacking)
        self._attempt(Compilation.run, sources)

    def _attempt(self, step: Callable[[Compilation], object], sources: list[Path]) -> None:
        self._work.in_parallel(functools.partial(self._attempt_one, step), sources)

    def _attempt_one(self, step: Callable[[Compilation], object], source: Path) -> None:
        try:
            step(self.compilations[source])
        except BuildError as error:
            self.errors[source] = error
        self._work.count_compiled(source)

    def _unresolved(self) -> dict[str, list[Path]]:
        plan, library = self.plan, self._work.folder / "all.so"
        if not (made := {s: self._objects[s] for s in plan.sources if s not in self.errors}):
            return {}
        needed = {name for file in made.values() for name in symbols_of(plan.compiler, file).needed}
        # This library never runs, so it needs only the names of the package's support code.
        plan = plan.defining(name for name in needed if re.match(r"tfops_|_Z[A-Z]*5tfops", name))
        # The paths may hold the sources of several libraries, which define the same names.
        link(
            plan.linking_with([*plan.ldflags, "-Wl,-z,muldefs"]),
            [*made.values()],
            self._work,
            library,
        )
        return unresolved_symbols(plan, made, library)
