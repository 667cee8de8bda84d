"""Changes to the plan of a failed build, for faults of old projects that no one source shows."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..base.errors import BuildError
from ..builder.inputs import Reads
from ..builder.plan import Plan
from ..builder.sources import cuda_sources_beside, is_compiled, is_cuda
from ..inspection.symbols import leading_names, linkage_of
from ..inspection.trial import search_environment
from ..toolchain.installation import CC_LIBRARY
from . import strays
from .code import Code
from .declarations import declarations
from .registrations import Outline, ops_with_gpu_kernels
from .repairing import project_of

_LINK_CC = ["-Wl,--no-as-needed", f"-l:{CC_LIBRARY}"]
_DECLARED_OP = re.compile(r'\bTFOPS_OP\s*\(\s*"([^"]+)"')
_SANITIZERS = re.compile(r"__(asan|ubsan|sanitizer)")
_MISSING_HEADER = re.compile(r"fatal error: '?([^\n']+?)(?:: No such file|' file not found)")


def without_strays(plan: Plan, error: BuildError) -> Plan | None:
    found = [s for s in plan.sources if any(map(s.is_relative_to, plan.folders))]
    unwanted = set(filter(strays.is_program, found))
    if _MISSING_HEADER.search(error.log):  # Any other error is likelier to be today's mistake.
        for folder in plan.folders:
            unwanted.update(s for s in strays.set_aside(folder, found) if str(s) in error.log)
    kept = [source for source in plan.sources if source not in unwanted]
    while unwanted and kept:
        library = project_of(plan, kept)
        needed = {source for source in unwanted if strays.may_affect(source, library)}
        if not needed:
            return replace(plan, sources=kept)
        unwanted -= needed
        kept = [source for source in plan.sources if source not in unwanted]
    return None


def without_cuda(plan: Plan, error: BuildError) -> Plan | None:
    if not (plan.cuda and plan.cuda.is_optional) or all(map(is_cuda, plan.sources)):
        return None
    return plan.without_cuda(re.split(r"\n|\. ", str(error))[0])


def linkable(
    plan: Plan, objects: Mapping[Path, Path], library: Path, symbols: Sequence[str] | None = None
) -> Plan | None:
    """Another plan, if one may leave fewer symbols unresolved. `objects` has each source's."""
    if symbols is None:
        environment = search_environment(plan.tensorflow, plan.library_dirs())
        symbols = [
            s for s in linkage_of(library, environment).unresolved if not _SANITIZERS.match(s)
        ]
    if not symbols:
        return None
    from ..inspection.elf import open_binary  # Slow to import.

    # Much that was in TensorFlow's first library, or in its Python module, has moved there.
    with open_binary(Path(plan.tensorflow.library_dir, CC_LIBRARY)) as second:
        moved = set(filter(second.exports, symbols))
    # Linking it would put TensorFlow's code in the place of the user's edited copy of that code.
    unbuilt = _defined_beside(plan) if moved else set()
    own = {symbol for symbol in moved if unbuilt.intersection(leading_names(symbol)[0])}
    links = moved and not own and _LINK_CC[-1] not in plan.ldflags
    ldflags = [*plan.ldflags, *(_LINK_CC if links else [])]
    missing = _missing_by_source(plan, objects, [s for s in symbols if s in own or s not in moved])
    if missing != plan.missing and (plan.cuda or not _has_gpu_kernels(plan)):
        missing = dict(plan.missing)
    other = replace(plan, ldflags=ldflags, missing=missing)
    return other if other != plan else None


def _defined_beside(plan: Plan) -> set[str]:
    """The names that are defined by sources which lie beside the build's but are not in it."""
    beside = {path for source in plan.sources for path in source.parent.iterdir()}
    unbuilt = {*beside, *plan.cuda_left_out} - set(plan.sources)
    return {
        item.name
        for path in unbuilt
        if is_compiled(path) and path.is_file() and not strays.is_program(path)
        for item in declarations(Code(path))
        if item.has_body
    }


def _missing_by_source(
    plan: Plan, objects: Mapping[Path, Path], symbols: Sequence[str]
) -> dict[Path, list[str]]:
    missing = dict(plan.missing)
    for source, path in objects.items():
        data = path.read_bytes()
        # The last name is a function's, or that of a class for its constructor or its table.
        names = {n for s in symbols if s.encode() in data for n in leading_names(s)[0][-1:]}
        if names:
            missing[source] = sorted({*missing.get(source, []), *names})
    return missing


def _has_gpu_kernels(plan: Plan) -> bool:
    """Those that a build without -DGOOGLE_CUDA would register."""
    return any(Outline(project_of(plan, [source])).gpu_registrations() for source in plan.sources)


def gpu_only_ops(plan: Plan, bare_ops: Sequence[str]) -> list[str]:
    """Those of the ops with no kernel that have one for GPUs, in a source or its CUDA files."""
    project = project_of(plan, [*plan.sources, *cuda_sources_beside(plan.sources)])
    names = set().union(*map(ops_with_gpu_kernels, project.files))
    # A TFOPS_OP with no function at all would not have loaded.
    names.update(name for code in project.files for name in _DECLARED_OP.findall(code.text))
    return [name for name in bare_ops if name in names]


def departures(asked: Plan, built: Plan) -> Reads:
    """How the two differ, and the files that this was decided from."""
    left_out = [source for source in asked.sources if source not in built.sources]
    labels = [f"{source.name} left out" for source in left_out if source not in built.cuda_left_out]
    if asked.cuda and not built.cuda:
        labels.append(f"CUDA files left out ({built.why_no_cuda}; cuda=True says more)")
    labels += [f"linked to {CC_LIBRARY}"] if built.ldflags != asked.ldflags else []
    if not left_out:
        return Reads([], [], [], labels)
    # Any header may be what keeps the CUDA half from building.
    project = project_of(asked, asked.sources if asked.cuda and not built.cuda else left_out)
    includes = project.includes.values()
    scripts = [path for folder in asked.folders for path in strays.build_scripts(folder)]
    return Reads(
        files=[],
        consulted=[*map(str, scripts), *(str(code.path) for code in project.files if asked.cuda)],
        search_dirs=[*asked.include_dirs(), *(str(source.parent) for source in left_out)],
        optional_names=[item.name for items in includes for item in items],
        fixes=labels,
    )
