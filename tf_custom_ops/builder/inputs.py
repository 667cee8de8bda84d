"""Remembering what a build step read, to tell later whether its result still holds."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..base.errors import BuildError
from ..base.files import digest_file

# A file this fresh could change again without its timestamps moving, so it is always hashed.
_TIMESTAMP_GRANULARITY_NS = 2_000_000_000
# Files get their times from Linux's CLOCK_REALTIME_COARSE, which lags by up to one timer tick.
_FILE_CLOCK = 5
_ATTEMPTS = 3
_PATH_FIELDS = (
    "files",
    "search_dirs",
    "consulted",
    "embedded",
    "shared",
    "added_sources",
    "added_dirs",
    "kept_dirs",
)


@dataclass(frozen=True)
class Reads:
    """What a step reports about itself.

    Attributes:
        files: The files that went into the result.
        search_dirs: The folders in which a new file could hide one of `files`.
        optional_names: The names of files that the step looked for and may not have found.
        consulted: Other files that the result depends on.
        embedded: Those of `files` that the assembler read.
        shared: Those of `files` that are the user's own shared libraries.
        added_sources: Those of `files` that were compiled without being asked for.
        added_dirs: The folders that were searched for headers without being asked for.
        kept_dirs: Other folders whose layout a copy of the files has to keep.
        added_cflags: The compiler flags that were added without being asked for.
        added_ldflags: The same for linker flags.
        notes: The names of the fixes that the result has.
        remarks: Sentences that tell the user more about how it was made.
        is_complete: False if the step may have read more. Its result is then never reused.
    """

    files: Sequence[str] = ()
    search_dirs: Sequence[str] = ()
    optional_names: Sequence[str] = ()
    consulted: Sequence[str] = ()
    embedded: Sequence[str] = ()
    shared: Sequence[str] = ()
    added_sources: Sequence[str] = ()
    added_dirs: Sequence[str] = ()
    kept_dirs: Sequence[str] = ()
    added_cflags: Sequence[str] = ()
    added_ldflags: Sequence[str] = ()
    notes: Sequence[str] = ()
    remarks: Sequence[str] = ()
    is_complete: bool = True

    def __or__(self, other: Reads) -> Reads:
        lists: dict[str, Any] = {
            name: [*dict.fromkeys([*getattr(self, name), *getattr(other, name)])]
            for name in vars(self)
            if name != "is_complete"
        }
        return Reads(**lists, is_complete=self.is_complete and other.is_complete)

    def paths(self) -> list[str]:
        return [*self.files, *self.consulted]

    def candidates(self) -> list[str]:
        """Returns each file in `search_dirs` that a search for one of the files could find.

        A depfile does not say how `/a/b/c.h` was spelled, so `c.h` and `b/c.h` are both tried.
        """
        folders_by_entry = defaultdict(list)
        for folder in self.search_dirs:
            try:
                for entry in ["..", *os.listdir(folder)]:
                    folders_by_entry[entry].append(folder)
            except OSError:
                continue
        found = set()
        for path in [*self.paths(), *self.optional_names]:
            parts = path.split("/")
            for index, part in enumerate(parts):
                for folder in folders_by_entry.get(part, ()):
                    found.add("/".join([folder, *parts[index:]]))
        return sorted(filter(os.path.isfile, found))


@dataclass(frozen=True)
class Inputs:
    """The state of a step's files when it ran."""

    reads: Reads
    digests: dict[str, str]
    signatures: dict[str, list[int]]  # While a file's signature holds, so does its digest.
    candidates: list[str]

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "reads": vars(self.reads)}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Inputs:
        return cls(**{**record, "reads": Reads(**record["reads"])})

    def unchanged(self) -> bool:
        try:
            return (
                self.reads.is_complete
                and all(
                    _signature(os.stat(path)) == self.signatures.get(path)
                    or digest_file(path) == digest
                    for path, digest in self.digests.items()
                )
                and self.candidates == self.reads.candidates()
            )
        except OSError:
            return False

    def moved(self, move: Callable[[str], str]) -> Inputs | None:
        """Returns these inputs at other paths, or None if the files there are different."""
        paths: dict[str, Any] = {n: [*map(move, getattr(self.reads, n))] for n in _PATH_FIELDS}
        reads = replace(self.reads, **paths)
        started = time.time_ns()
        found = _inputs_of(reads, _states_of(reads.paths()), started)
        digests = {move(path): digest for path, digest in self.digests.items()}
        is_same = (found.digests, found.candidates) == (digests, sorted(map(move, self.candidates)))
        return found if is_same and reads.is_complete else None


def merge(parts: Sequence[Inputs]) -> Inputs:
    """Returns the inputs of several steps. They are incomplete if a step is out of date already."""
    reads = Reads()
    for part in parts:
        reads |= part.reads
    candidates = reads.candidates()
    return Inputs(
        replace(reads, is_complete=all(part.unchanged() for part in parts)),
        {path: digest for part in parts for path, digest in part.digests.items()},
        {path: signature for part in parts for path, signature in part.signatures.items()},
        candidates,
    )


def run_and_record(step: Callable[[], Reads], known: Iterable[str] = ()) -> Inputs:
    """Runs `step`, and runs it again if one of its files was saved meanwhile.

    Otherwise the new content would be recorded beside a result that was made from the old.
    """
    before = _states_of(known)
    for _ in range(_ATTEMPTS):
        started = time.time_ns()
        while time.clock_gettime_ns(_FILE_CLOCK) < started:
            time.sleep(0.0005)
        reads = step()
        after = _states_of(reads.paths())
        changed = [
            path
            for path in reads.paths()
            if path not in after
            or (after[path] != before[path] if path in before else after[path].ctime >= started)
        ]
        if not changed:
            return _inputs_of(reads, after, started)
        before = after
    raise BuildError(f"{changed[0]} changed or vanished during each of {_ATTEMPTS} builds in a row")


class _FileState(NamedTuple):
    digest: str
    signature: list[int]
    ctime: int


def _inputs_of(reads: Reads, states: dict[str, _FileState], started: int) -> Inputs:
    settled = started - _TIMESTAMP_GRANULARITY_NS
    return Inputs(
        reads,
        {path: state.digest for path, state in states.items()},
        {path: state.signature for path, state in states.items() if state.ctime < settled},
        reads.candidates(),
    )


def _states_of(paths: Iterable[str]) -> dict[str, _FileState]:
    states = {}
    for path in paths:
        try:
            digest, status = digest_file(path), os.stat(path)
        except OSError:
            continue
        states[path] = _FileState(digest, _signature(status), status.st_ctime_ns)
    return states


def _signature(status: os.stat_result) -> list[int]:
    # Some tools restore mtime, but nothing can restore ctime.
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
