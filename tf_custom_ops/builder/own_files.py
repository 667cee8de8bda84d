"""Which of the files that a build read would have to go along to build it elsewhere."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..base.files import StrPath
from ..cache.store import Cache
from ..toolchain import environment
from ..toolchain.package import KERNELS
from . import snapshots
from .inputs import Inputs
from .plan import Plan
from .sources import is_cuda, with_included


def snapshot_of(
    plan: Plan, parts: list[Inputs], cache: Cache, depends: Sequence[Path] = ()
) -> snapshots.Snapshot | None:
    """`depends` are more files to carry, which the build need not have read."""
    files = _own_files(plan, parts, cache)
    sources = [source for source in plan.given_sources if str(source) in files]
    search_dirs = plan.include_dirs()
    if plan.sources[0].is_relative_to(KERNELS):
        search_dirs.append(str(KERNELS))
    options: dict[str, Any] = dict(plan.portable_options)
    if any(not os.path.isabs(path) for part in parts for path in part.embedded):
        search_dirs.append(".")  # The assembler found those in the working directory.
        options["cflags"] = [*options.get("cflags", []), "-Xassembler", "-I."]
    for name in filter(options.__contains__, snapshots.FLAG_OPTIONS):
        options[name] = environment.separate_tool_locations(options[name])[1]
    options = {name: value for name, value in options.items() if value != []}
    return snapshots.take(files, sources, plan.folders, search_dirs, options, depends)


def _own_files(plan: Plan, parts: list[Inputs], cache: Cache) -> dict[str, str | None]:
    """Their digests, with the sources first. A CUDA file that the build left out has none."""
    first = plan.sources[0]
    others: list[StrPath] = [
        plan.tensorflow.library_dir,
        os.path.realpath(plan.tensorflow.library_dir),
    ]
    others += ["/usr/local/include", "/usr/local/lib", "/lib64", KERNELS]
    outside = (
        *(f"{folder}/" for folder in others if not first.is_relative_to(folder)),
        *plan.system_dirs(first),
        f"{cache.root}/",
    )
    read = {path: part.digests[path] for part in parts for path in part.sources()}
    files: dict[str, str | None] = {str(s): read[str(s)] for s in plan.sources if str(s) in read}
    # Another machine may be able to compile these.
    left_out = [s for s in plan.given_sources if is_cuda(s) and str(s) not in read]
    for file in with_included(left_out, plan.include_dirs()):
        if file in left_out or not str(file).startswith(outside):
            files.setdefault(str(file), None)
    # The package's own libraries are told from another release's by its headers too.
    inside = f"{KERNELS}/" if first.is_relative_to(KERNELS) else ()
    for path, digest in read.items():
        if path.startswith(inside) or not path.startswith(outside):
            files[path] = digest
    return files
