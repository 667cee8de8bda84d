"""Which of the files that a build read would have to go along to build it elsewhere."""

from __future__ import annotations

import os
import re

from ..cache.store import Cache
from ..files import StrPath
from ..toolchain.package import KERNELS
from .inputs import Inputs
from .plan import Plan
from .sources import with_included

_SHARED_LIBRARY = re.compile(r"\.so(\.\d+)*$")


def own_files(plan: Plan, parts: list[Inputs], cache: Cache) -> dict[str, str | None]:
    """Their digests, with the sources first. A source that the build left out has none."""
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
    read = {path: digest for part in parts for path, digest in part.digests.items()}
    files = {str(source): read.get(str(source)) for source in plan.sources}
    if plan.cuda_left_out:  # Another machine may have nvcc.
        for path in map(str, with_included(plan.cuda_left_out, plan.include_dirs())):
            if not path.startswith(outside):
                files.setdefault(path, None)
    # The package's own libraries are told from another release's by its headers too.
    inside = f"{KERNELS}/" if first.is_relative_to(KERNELS) else ()
    for path, digest in read.items():
        is_own = path.startswith(inside) or not path.startswith(outside)
        if is_own and not _SHARED_LIBRARY.search(path):
            files[path] = digest
    return files
