"""Compiling a source as it is, and turning to the fixes only if it shows a sign of being old."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from ..base.errors import BuildError
from ..base.text import read_text
from ..builder import objects, precompiled
from ..builder.inputs import Inputs, Reads
from ..builder.keys import object_key
from ..builder.plan import Plan
from ..builder.results import find_result
from ..builder.workspace import Workspace
from ..cache.store import OBJECTS
from .prescan import GPU_FIX, looks_old
from .repairing import Compilation, links_other_code, may_have_silent_faults


def make_object(
    missing: Mapping[Path, list[str]], plan: Plan, source: Path, work: Workspace, output: Path
) -> Inputs:
    """`missing` has the functions that each source calls and that the library lacks."""
    lacking = missing.get(source, [])

    def compile_source() -> Reads:
        compilation = Compilation(plan, source, work, output, lacking)
        if lacking or looks_old(read_text(source).text):
            return compilation.run()
        try:
            reads = precompiled.compile_source(plan, source, work, output)
        except BuildError as error:
            return compilation.resume(error)
        return compilation.resume(reads) if may_have_silent_faults(plan, reads) else reads

    key = object_key(plan, source, ["fixes", lacking])
    # Linked code may be the missing half of GPU kernels that an earlier build had to leave out.
    if links_other_code(plan):
        earlier = find_result(work.cache, OBJECTS, key)
        if not earlier or GPU_FIX in earlier.inputs.reads.notes:
            key = object_key(plan, source, ["fixes", lacking, "with GPU kernels"])
    return objects.find_or_compile(key, source, work, output, compile_source)
