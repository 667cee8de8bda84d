"""Remembering what a build step read, to tell later whether its result still holds."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from ..base.errors import BuildError
from ..base.files import digest_file

# A file this fresh could change again without its timestamps moving, so it is always hashed.
_TIMESTAMP_GRANULARITY_NS = 2_000_000_000
# File times come from a clock that lags by up to one timer tick.
_CLOCK_TICK_SECONDS = 0.01
_ATTEMPTS = 3


@dataclass(frozen=True)
class Reads:
    """What a step reports about itself."""

    files: list[str]
    search_dirs: list[str]  # Where a new file could hide one of `files`.
    optional_names: list[str]  # Names that it looked for and may not have found.
    fixes: list[str] = field(default_factory=list)  # The kinds that the files got on the way.
    consulted: list[str] = field(default_factory=list)  # Files that count, but are no sources.
    embedded: list[str] = field(default_factory=list)  # Those of `files` that the assembler read.
    is_complete: bool = True  # False if it may have read more, so that it must never be reused.


@dataclass(frozen=True)
class Inputs:
    digests: dict[str, str]
    signatures: dict[str, list[int]]  # While a file's signature holds, so does its digest.
    search_dirs: list[str]
    optional_names: list[str]
    lookalikes: list[str]
    fixes: list[str] = field(default_factory=list)
    consulted: list[str] = field(default_factory=list)
    embedded: list[str] = field(default_factory=list)
    is_complete: bool = True

    def sources(self) -> list[str]:
        """The files that went into the result."""
        consulted = set(self.consulted)
        return [path for path in self.digests if path not in consulted]

    def unchanged(self) -> bool:
        if not self.is_complete:
            return False
        try:
            return all(
                _signature(os.stat(path)) == self.signatures.get(path)
                or digest_file(path) == digest
                for path, digest in self.digests.items()
            ) and self.lookalikes == _lookalikes(
                [*self.digests, *self.optional_names], self.search_dirs
            )
        except OSError:
            return False


def merge(parts: list[Inputs]) -> Inputs | None:
    """The inputs of all `parts`, or None if one of them is out of date already."""
    digests = {path: digest for part in parts for path, digest in part.digests.items()}
    search_dirs = sorted({folder for part in parts for folder in part.search_dirs})
    optional_names = sorted({name for part in parts for name in part.optional_names})
    merged = Inputs(
        digests=digests,
        signatures={path: value for part in parts for path, value in part.signatures.items()},
        search_dirs=search_dirs,
        optional_names=optional_names,
        lookalikes=_lookalikes([*digests, *optional_names], search_dirs),
        fixes=fixes_of(parts),
        consulted=sorted(set(digests).difference(*(part.sources() for part in parts))),
        embedded=sorted({path for part in parts for path in part.embedded}),
    )
    return merged if all(part.unchanged() for part in parts) else None


def fixes_of(parts: list[Inputs]) -> list[str]:
    return sorted({label for part in parts for label in part.fixes})


def run_and_record(step: Callable[[], Reads], known: Iterable[str] = ()) -> Inputs:
    """Runs `step`, and again if a file was saved while it ran.

    Otherwise the new content would be recorded beside a result made from the old.
    """
    before = _snapshot(known)
    for _ in range(_ATTEMPTS):
        started = time.time_ns()
        time.sleep(_CLOCK_TICK_SECONDS)
        reads = step()
        files = [*reads.files, *reads.consulted]
        after = _snapshot(files)
        changed = [
            path
            for path in files
            if path not in after
            or (after[path] != before[path] if path in before else after[path].ctime >= started)
        ]
        if not changed:
            settled = started - _TIMESTAMP_GRANULARITY_NS
            return Inputs(
                digests={path: state.digest for path, state in after.items()},
                signatures={
                    path: state.signature for path, state in after.items() if state.ctime < settled
                },
                search_dirs=reads.search_dirs,
                optional_names=reads.optional_names,
                lookalikes=_lookalikes([*after, *reads.optional_names], reads.search_dirs),
                fixes=reads.fixes,
                consulted=sorted(set(reads.consulted) - set(reads.files)),
                embedded=reads.embedded,
                is_complete=reads.is_complete,
            )
        before = after
    raise BuildError(f"{changed[0]} changed or vanished during each of {_ATTEMPTS} builds in a row")


@dataclass(frozen=True)
class _FileState:
    digest: str
    signature: list[int]
    ctime: int


def _snapshot(paths: Iterable[str]) -> dict[str, _FileState]:
    states = {}
    for path in paths:
        try:
            digest, status = digest_file(path), os.stat(path)
        except OSError:
            continue
        states[path] = _FileState(digest, _signature(status), status.st_ctime_ns)
    return states


def _signature(status: os.stat_result) -> list[int]:
    # Tools restore mtime, but nothing can restore ctime.
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def _lookalikes(paths: list[str], search_dirs: list[str]) -> list[str]:
    """Files in `search_dirs` that an #include of one of `paths` could also have found.

    A depfile does not say how `/a/b/c.h` was spelled, so `c.h` and `b/c.h` are both tried.
    """
    folders_by_entry = defaultdict(list)
    for folder in search_dirs:
        try:
            for entry in ["..", *os.listdir(folder)]:
                folders_by_entry[entry].append(folder)
        except OSError:
            continue
    candidates = set()
    for path in paths:
        parts = path.split("/")
        for index, part in enumerate(parts):
            for folder in folders_by_entry.get(part, ()):
                candidates.add("/".join([folder, *parts[index:]]))
    return sorted(filter(os.path.isfile, candidates))
