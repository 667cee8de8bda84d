"""The one list of the code that this process has loaded, and the names under which it runs."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from ..base.errors import LoadError
from ..builder.built import Built, Origin
from ..toolchain.installation import find_tensorflow
from . import interfaces
from .library import Library

_families = itertools.count(1)
# No option of these changes what a gradient is.
_NEUTRAL_OPTIONS = ("debug", "fixes")
_ENVIRONMENT_OPTIONS = ("environment_cflags", "environment_ldflags")


@dataclass(frozen=True)
class OpLibrary:
    """A library as this process has registered it. It can be sent to another process.

    Attributes:
        built: Its code.
        prefix: What its ops' registered names have before their declared names.
        names: The registered name of each op that it defines or has kernels for.
        family: A number that it shares with its earlier and later edits.
    """

    built: Built
    prefix: str
    names: dict[str, str] = field(compare=False)
    family: int = field(default_factory=lambda: next(_families), compare=False)

    @functools.cached_property
    def defined(self) -> frozenset[str]:
        return frozenset(self.names[name] for name in self.built.registers.ops)

    @functools.cached_property
    def served(self) -> frozenset[str]:
        return frozenset(self.names.values())


@dataclass(eq=False)
class Loaded:
    """An entry of the registry.

    Attributes:
        code: What was loaded, and under which names.
        file: The file that was opened, which is a renamed copy for some libraries.
        definitions: Its OpDefs, with their registered names.
        kernels: Its KernelDefs, by the registered name of their op.
        dependencies: The digest of each shared library that it needs, by file name.
        origins: The calls of `tfops.load` that gave it.
        libraries: Its `Library` objects, by whether they follow edits.
        modules: The generated modules that hold the functions of those.
        is_replaced: Whether an edit has taken over any of its registered names.
        is_pinned: Whether a restored model or a wheel runs it, so that no edit may take over.
    """

    code: OpLibrary
    file: Path
    definitions: list[Any]
    kernels: dict[str, list[Any]]
    dependencies: dict[str, str]
    origins: list[Origin] = field(default_factory=list)
    libraries: dict[bool, Library] = field(default_factory=dict)
    modules: dict[bool, ModuleType] = field(default_factory=dict)
    is_replaced: bool = False
    is_pinned: bool = False

    def describe(self) -> str:
        sources = sorted(source for origin in self.origins for source in origin.sources)
        return f"{self.code.built.path}" + (f" (from {sources[0]})" if sources else "")


# The list is replaced and never changed, so reading it takes no lock.
_entries: Sequence[Loaded] = ()


def entries() -> Sequence[Loaded]:
    """In the order of loading. Within a family, the last is the latest edit."""
    return _entries


def put_last(entry: Loaded) -> None:
    global _entries
    _entries = (*(other for other in _entries if other is not entry), entry)


def replaced_count() -> int:
    """It grows each time that a reload replaces kernels."""
    return sum(entry.is_replaced for entry in _entries)


def owner_of(op_name: str) -> Loaded | None:
    """The entry whose definition of this registered name is the current one."""
    return next((entry for entry in reversed(_entries) if op_name in entry.code.defined), None)


def latest_name(family: int, declared: str) -> str | None:
    names = (e.code.names.get(declared) for e in reversed(_entries) if e.code.family == family)
    return next(filter(None, names), None)


def versions_of(declared: str) -> list[str]:
    """The registered name of each different op that has this name in its source."""
    owners = [entry for entry in _entries if declared in entry.code.built.registers.ops]
    names = [str(latest_name(entry.code.family, declared)) for entry in owners]
    is_foreign = not owner_of(declared) and not interfaces.are_free("", [declared])
    return list(dict.fromkeys([declared] * is_foreign + names))


def twins_of(op_name: str) -> list[str]:
    """Other builds of an op from the same sources, which have the same gradient."""
    owner, declared = owner_of(op_name), interfaces.declared_name(op_name)
    names = {entry.code.names.get(declared, op_name) for entry in _entries} - {op_name}
    return [
        name
        for name in sorted(names)
        if owner and (other := owner_of(name)) and _are_twins(owner.code.built, other.code.built)
    ]


def _are_twins(first: Built, second: Built) -> bool:
    if first.has_same_code(second) or not (first.snapshot and second.snapshot):
        return first.has_same_code(second)
    # Manifest format 1 does not record the environment's flags, and so has no identity either.
    is_exact = first.code != first.digest and second.code != second.digest
    ignored = (*_NEUTRAL_OPTIONS, *(() if is_exact else _ENVIRONMENT_OPTIONS))
    return first.snapshot.resembles(second.snapshot, ignored)


def serving(op_name: str, libraries: Iterable[OpLibrary]) -> list[OpLibrary]:
    """Those that define the op or have its kernels, less the ones that an edit has replaced."""
    listed = [library for library in libraries if op_name in library.served]
    return [
        library
        for position, library in enumerate(listed, 1)
        if not any(
            later.family == library.family
            and (op_name in later.defined or op_name not in library.defined)
            for later in listed[position:]
        )
    ]


def loaded_by_toolkit() -> list[OpLibrary]:
    return [entry.code for entry in _entries]


def loaded_by_others() -> list[OpLibrary]:
    """Those of a bare `tf.load_op_library`, which keeps no list. Definitions come first."""
    known = {os.path.realpath(entry.file) for entry in _entries}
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
def _examine(path: str, inode: bytes) -> OpLibrary | None:
    from ..inspection.elf import calls_tensorflow  # Slow to import.

    with contextlib.suppress(LoadError, OSError):  # A Python extension, say.
        if calls_tensorflow(Path(path)):
            built = Built.from_file(path)
            if names := built.registers.devices():
                return OpLibrary(built, "", {name: name for name in names})
    return None
