"""Building a library again with another plan, for faults of old projects that no one file shows."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ..base.errors import BuildError
from ..base.files import digest_file
from ..builder import library, objects
from ..builder.inputs import Reads, merge, run_and_record
from ..builder.plan import Plan
from ..builder.results import Result
from ..builder.sources import cuda_sources_beside, is_compiled, is_cuda
from ..inspection import gpu_only_symbol, inspect_library
from ..inspection.elf import open_binary
from ..inspection.symbols import leading_names
from ..toolchain.installation import CC_LIBRARY
from .compiling import Missing, make_object, project_of
from .reading.code import Code
from .reading.declarations import declarations
from .reading.registrations import Outline, ops_with_gpu_kernels
from .unused_sources import build_scripts, is_program, may_affect, unlisted

_LINK_CC = ["-Wl,--no-as-needed", f"-l:{CC_LIBRARY}"]
_DECLARED_OP = re.compile(r'\bTFOPS_OP\s*\(\s*"([^"]+)"')
_MISSING_HEADER = re.compile(r"fatal error: '?([^\n']+?)(?:: No such file|' file not found)")


def make_library(asked: Plan) -> Result:
    """Wraps `builder.library.make_library`. A library of current sources takes one attempt."""
    if asked.recipe.options.get("fixes") is False:
        return _make_and_mark(asked, objects.make_object)

    plan, note = asked, ""
    missing: Missing = {}
    first_unresolved = None
    while True:
        try:
            result = _make_and_mark(plan, functools.partial(make_object, missing))
            break
        except library.UnresolvedError as error:
            first_unresolved = first_unresolved or error
            if other := with_fewer_unresolved(plan, missing, error.symbols):
                plan, missing = other
                continue
            # Leaving code out can add unresolved symbols, which would hide the real one.
            is_worse = error.symbols.keys() - first_unresolved.symbols.keys()
            failure: BuildError = first_unresolved if is_worse else error
        except BuildError as error:
            failure = error
        smaller = without_unrelated_sources(plan, failure) or _without_cuda(plan, failure)
        if smaller is None:
            raise BuildError(f"{failure}{note}", failure.log)
        names = ", ".join(path.name for path in plan.sources if path not in smaller.sources)
        note += f"\n(This is without {names}, left out after: {str(failure).splitlines()[0]})"
        plan, first_unresolved = smaller, None
    if plan is asked:
        return result
    changes = run_and_record(lambda: _changes_to_plan(asked, plan))
    return replace(result, inputs=merge([result.inputs, changes]))


def _make_and_mark(plan: Plan, make_one: objects.MakeObject) -> Result:
    """Marks the ops whose only kernels are for GPUs, so that a call can say why it fails."""
    result = library.make_library(plan, make_one)
    if result.flaw or not plan.recipe.can_test_load:
        return result
    found = inspect_library(result.file.path, digest_file(result.file.path), plan.tensorflow)
    without_kernels = {name for name, devices in found.devices().items() if not devices}
    if without_kernels and (gpu_only := without_kernels & _ops_for_gpus(plan)):
        return library.make_library(plan.defining(map(gpu_only_symbol, gpu_only)), make_one)
    return result


def _ops_for_gpus(plan: Plan) -> set[str]:
    files = project_of(plan, [*plan.sources, *cuda_sources_beside(plan.sources)]).files
    # A TFOPS_OP with no function at all would not have loaded.
    declared = {name for code in files for name in _DECLARED_OP.findall(code.text)}
    return declared.union(*map(ops_with_gpu_kernels, files))


def without_unrelated_sources(plan: Plan, error: BuildError) -> Plan | None:
    """Leaves out a folder's test programs and spare copies, unless they affect the library."""
    folders = plan.recipe.folders
    found = [source for source in plan.sources if any(map(source.is_relative_to, folders))]
    unwanted = set(filter(is_program, found))
    if _MISSING_HEADER.search(error.log):  # Any other error is likelier to be a new mistake.
        for folder in folders:
            unwanted.update(s for s in unlisted(folder, found) if str(s) in error.log)
    while unwanted and (kept := [source for source in plan.sources if source not in unwanted]):
        rest = project_of(plan, kept)
        needed = {source for source in unwanted if may_affect(source, rest)}
        if not needed:
            return replace(plan, sources=kept)
        unwanted -= needed
    return None


def _without_cuda(plan: Plan, error: BuildError) -> Plan | None:
    if not (plan.cuda and plan.cuda.is_optional) or all(map(is_cuda, plan.sources)):
        return None
    return plan.without_cuda(re.split(r"\n|\. ", str(error))[0])


def with_fewer_unresolved(
    plan: Plan, missing: Missing, symbols: Mapping[str, list[Path]]
) -> tuple[Plan, Missing] | None:
    """Links TensorFlow's second library, or has GPU kernels left out, if either may help."""
    if not symbols:
        return None
    # Much that was in TensorFlow's first library, or in its Python module, has moved there.
    with open_binary(Path(plan.tensorflow.library_dir, CC_LIBRARY)) as second:
        moved = set(filter(second.exports, symbols))
    # Linking that library must not replace the user's own copy of one of its functions.
    unbuilt = _defined_beside(plan) if moved else set()
    copied = {symbol for symbol in moved if unbuilt.intersection(leading_names(symbol)[0])}
    other = plan
    if moved and not copied and _LINK_CC[-1] not in plan.ldflags:
        other = replace(plan, ldflags=[*plan.ldflags, *_LINK_CC])

    more = dict(missing)
    for symbol in symbols.keys() - (moved - copied):
        # The last name is a function's, or that of a class for its constructor or its table.
        for name in leading_names(symbol)[0][-1:]:
            more |= {source: sorted({*more.get(source, []), name}) for source in symbols[symbol]}
    if more != missing and not plan.cuda and _has_gpu_kernels(plan):
        return other, more
    return None if other is plan else (other, missing)


def _defined_beside(plan: Plan) -> set[str]:
    """Returns the names defined in sources that lie beside the build's but are not part of it."""
    beside = {path for source in plan.sources for path in source.parent.iterdir()}
    unbuilt = {*beside, *plan.cuda_left_out} - set(plan.sources)
    return {
        item.name
        for path in unbuilt
        if is_compiled(path) and path.is_file() and not is_program(path)
        for item in declarations(Code(path))
        if item.has_body
    }


def _has_gpu_kernels(plan: Plan) -> bool:
    """Counts only the kernels that a build without -DGOOGLE_CUDA would register."""
    return any(Outline(project_of(plan, [source])).gpu_registrations() for source in plan.sources)


def _changes_to_plan(asked: Plan, built: Plan) -> Reads:
    """Describes how the two plans differ, and lists the files that decided it."""
    left_out = [source for source in asked.sources if source not in built.sources]
    notes = [f"{source.name} left out" for source in left_out if source not in built.cuda_left_out]
    lost_cuda = asked.cuda and not built.cuda
    if lost_cuda:
        notes.append(f"CUDA files left out ({built.why_no_cuda}; cuda=True says more)")
    if built.ldflags != asked.ldflags:
        notes.append(f"linked to {CC_LIBRARY}")
    if not left_out:
        return Reads(notes=notes)
    # Any header may be what keeps the CUDA files from building.
    project = project_of(asked, asked.sources if lost_cuda else left_out)
    scripts = [path for folder in asked.recipe.folders for path in build_scripts(folder)]
    return Reads(
        consulted=[*map(str, scripts), *(str(code.path) for code in project.files if asked.cuda)],
        search_dirs=[*asked.include_dirs(), *(str(source.parent) for source in left_out)],
        optional_names=[item.name for item in project.all_includes],
        notes=notes,
    )
