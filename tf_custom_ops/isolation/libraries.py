"""The op libraries that this process has loaded, by whatever means."""

from __future__ import annotations

import contextlib
import functools
import os
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import LoadError
from ..files import digest_file
from ..inspection.elf import calls_tensorflow
from ..inspection.trial import inspect_library
from ..recipes import Recipe
from ..runtime import loader
from ..runtime.clashes import kernels_by_op
from ..toolchain.installation import find_tensorflow


@dataclass(frozen=True)
class OpLibrary:
    path: Path
    digest: str
    defined: frozenset[str]  # Op names as the source spells them, like the next.
    served: frozenset[str]  # Those, and the ones that it has kernels for.
    origins: frozenset[str] = frozenset()
    recipe: Recipe | None = field(default=None, compare=False)


def loaded_by_toolkit() -> list[OpLibrary]:
    """In the order of loading."""
    return [
        OpLibrary(
            entry.library.path,
            entry.digest,
            frozenset(entry.ops),
            frozenset(entry.ops + entry.ops_with_kernels),
            frozenset(entry.origins),
            entry.recipe,
        )
        for entry in loader.loaded()
    ]


def loaded_by_others() -> list[OpLibrary]:
    """Those of a bare `tf.load_op_library`, which keeps no list. Definitions come first."""
    known = {os.path.realpath(entry.library.path) for entry in loader.loaded()}
    tensorflow = os.path.realpath(find_tensorflow().library_dir)
    lines = [line.split(None, 5) for line in Path("/proc/self/maps").read_bytes().splitlines()]
    code = {os.fsdecode(line[5]): line[4] for line in lines if len(line) == 6 and b"x" in line[1]}
    found = [
        _examine(path, inode)
        for path, inode in sorted(code.items())
        if path not in known and not path.startswith(f"{tensorflow}/") and os.path.isfile(path)
    ]
    return sorted(filter(None, found), key=lambda library: not library.defined)


@functools.cache
def _examine(text: str, inode: bytes) -> OpLibrary | None:
    path = Path(text)
    with contextlib.suppress(LoadError, OSError):  # A Python extension, say.
        if calls_tensorflow(path):
            digest = digest_file(path)
            found = inspect_library(path, digest, find_tensorflow())
            if served := frozenset([*found.ops, *kernels_by_op(found)]):
                return OpLibrary(path, digest, frozenset(found.ops), served)
    return None


def serving(op_name: str, libraries: list[OpLibrary]) -> list[OpLibrary]:
    """Those that define the op or have its kernels, less the ones that a reload has replaced."""
    listed = [library for library in libraries if op_name in library.served]
    return [
        library
        for position, library in enumerate(listed, 1)
        if not any(
            later.origins & library.origins
            and (op_name in later.defined or op_name not in library.defined)
            for later in listed[position:]
        )
    ]
