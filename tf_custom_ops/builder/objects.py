"""One source to one object file, by the quickest way that there is."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path

from ..base.files import digest_values
from ..cache.store import OBJECTS, Cache
from ..migration.repairing import Compilation
from ..migration.signs import GPU_FIX
from ..toolchain.package import KERNELS
from .compile import run_compiler
from .inputs import Inputs, Reads, run_and_record
from .plan import Plan
from .results import Result, find_result
from .tools import Tools


def make_object(plan: Plan, source: Path, cache: Cache, tools: Tools, output: Path) -> Inputs:
    """Leaves the object file at `output`."""
    key = plan.object_key(source)
    with contextlib.ExitStack() as stack:
        result = find_result(cache, OBJECTS, key)
        if plan.fixes and plan.links_more() and not (result and GPU_FIX not in result.inputs.fixes):
            key = digest_values(key, "with GPU kernels")
            result = find_result(cache, OBJECTS, key)
        if not result and plan.is_support:  # Other builds may want this very object.
            stack.enter_context(cache.build_lock(key, OBJECTS))
            result = find_result(cache, OBJECTS, key)
        if result:
            # A copy needs no pin, and a thousand pins would use up the file descriptors.
            output.write_bytes(result.file.path.read_bytes())
            return result.inputs
        inputs = run_and_record(lambda: _compile(plan, source, cache, tools, output), [str(source)])
        Result(cache.put(OBJECTS, f"{source.stem}.o", output.read_bytes()), inputs).save(cache, key)
        return inputs


def _compile(plan: Plan, source: Path, cache: Cache, tools: Tools, output: Path) -> Reads:
    if not source.is_relative_to(KERNELS):
        return Compilation(plan, source, cache, tools, output).run()
    reads = run_compiler(plan, source, tools, output)
    if not plan.is_support:
        return reads
    # The key has TensorFlow's and the compiler's fingerprints. Checking their thousand headers
    # too would slow down every edit.
    return replace(reads, files=[path for path in reads.files if path.startswith(f"{KERNELS}/")])
