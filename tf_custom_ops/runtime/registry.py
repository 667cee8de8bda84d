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
# Builds that differ only in these options have the same gradient.
_NEUTRAL_OPTIONS = ("debug", "fixes")
_ENVIRONMENT_OPTIONS = ("environment_cflags", "environment_ldflags")


@dataclass(frozen=True)
class OpLibrary:
    """A library as this process has registered it. It can be sent to another process.

    Attributes:
        built: The library's file, and what it was built from.
        prefix: The text before each declared name in its ops' registered names, if any.
        names: By declared name, the registered name of each op that it defines or has kernels for.
        family: A number that it shares with its earlier and later edits.
    """

    built: Built
    prefix: str
    names: dict[str, str] = field(compare=False)
    family: int = field(default_factory=lambda: next(_families), compare=False)

    @functools.cached_property
    def defined(self) -> frozenset[str]:
        """The registered names of the ops that it defines."""
        return frozenset(self.names[name] for name in self.built.registers.ops)

    @functools.cached_property
    def served(self) -> frozenset[str]:
        """The same, and the names of other libraries' ops that it has kernels for."""
        return frozenset(self.names.values())


@dataclass(eq=False)
class Loaded:
    """An entry of the registry.

    Attributes:
        code: What was loaded, and under which names.
        file: The file that was opened, which is a renamed copy for some libraries.
        definitions: Its OpDefs, with their registered names.
        kernels: Its KernelDefs, by the registered name of their op.
        origins: The calls of `tfops.load` that returned it. A library from elsewhere has none.
        libraries: Its `Library` objects, by whether they follow edits.
        modules: The generated modules behind those objects, by the same key.
        is_replaced: Whether an edit has taken over any of its registered names.
        edited_at: The `tf_private.now` at which it last superseded another version, or 0.
        pinned_at: The same for when a restored model or a wheel first used it.
        variant: Identifies the Python gradients that came with it from a file or a pickle. It
            shares neither itself nor those gradients with code of another variant.
    """

    code: OpLibrary
    file: Path
    definitions: list[Any]
    kernels: dict[str, list[Any]]
    origins: list[Origin] = field(default_factory=list)
    libraries: dict[bool, Library] = field(default_factory=dict)
    modules: dict[bool, ModuleType] = field(default_factory=dict)
    is_replaced: bool = False
    edited_at: int = 0
    pinned_at: int = 0
    variant: str = ""

    @property
    def is_pinned(self) -> bool:
        return self.pinned_at > 0

    def runs(self, built: Built) -> bool:
        """Whether this is the same file as `built`, or a shipped and a local build of one code.

        Two local builds differ for a reason, such as the GPUs that they are for. Two shipped builds
        may only claim the same code, and one model must not supply another's built-in ops.
        """
        ours = self.code.built
        is_one_local = bool(self.origins) != bool(built.origin)
        return ours.digest == built.digest or (
            is_one_local and ours.code == built.code and ours.registers == built.registers
        )

    def describe(self) -> str:
        sources = sorted(source for origin in self.origins for source in origin.sources)
        return f"{self.code.built.path}" + (f" (from {sources[0]})" if sources else "")


# The list is replaced and never changed, so reading it takes no lock.
_entries: Sequence[Loaded] = ()


def entries() -> Sequence[Loaded]:
    """In the order of loading. Within a family, the last is the latest edit."""
    return _entries


def running() -> list[Loaded]:
    return [entry for entry in _entries if not entry.is_replaced]


def put_last(entry: Loaded) -> None:
    global _entries
    _entries = (*(other for other in _entries if other is not entry), entry)


def replaced_count() -> int:
    """A number that grows each time that a reload replaces kernels."""
    return sum(entry.is_replaced for entry in _entries)


def edited_since(time: int) -> set[str]:
    """The registered names of the ops that a later edit has brought new code for."""
    return {name for entry in _entries if entry.edited_at > time for name in entry.code.served}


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


def other_builds_of(op_name: str, variant: str | None = None) -> list[str]:
    """The names of other builds of the op from the same sources, which share its gradient.

    By default they are those of the op's own variant.
    """
    owner, declared = owner_of(op_name), interfaces.declared_name(op_name)
    names = {entry.code.names.get(declared, op_name) for entry in _entries} - {op_name}
    return [
        name
        for name in sorted(names)
        if owner
        and (other := owner_of(name))
        and other.variant == (owner.variant if variant is None else variant)
        and have_same_sources(owner.code.built, other.code.built)
    ]


def have_same_sources(first: Built, second: Built) -> bool:
    if first.has_same_code(second) or not (first.snapshot and second.snapshot):
        return first.has_same_code(second)
    # Manifest format 1 records no `code` and no flags from the environment, so ignore those.
    is_exact = first.code != first.digest and second.code != second.digest
    ignored = (*_NEUTRAL_OPTIONS, *(() if is_exact else _ENVIRONMENT_OPTIONS))
    return first.snapshot.resembles(second.snapshot, ignored)


def serving(op_name: str, libraries: Iterable[OpLibrary]) -> list[OpLibrary]:
    """The libraries that define the op or have its kernels, unless an edit has replaced them."""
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
    """Libraries that a bare `tf.load_op_library` opened. Those that define ops come first.

    TensorFlow keeps no list of them, so they are found among the process's memory mappings.
    """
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
    """`inode` only keeps the cached result from outliving a replaced file."""
    from ..inspection.elf import calls_tensorflow  # noqa: PLC0415  A cached load does not need it.

    with contextlib.suppress(LoadError, OSError):  # It is no op library.
        if calls_tensorflow(Path(path)):
            built = Built.from_file(path)
            if names := built.registers.devices():
                return OpLibrary(built, "", {name: name for name in names})
    return None
