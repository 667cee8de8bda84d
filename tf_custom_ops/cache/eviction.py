"""Listing the cache and keeping it under its size cap."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..base.errors import Error
from ..base.files import DIGEST_LENGTH
from .pins import claim_unpinned
from .store import HEADERS, LIBRARIES, OBJECTS, RECORDS, SOURCES, WORK, Cache

_DEFAULT_CAP = "2G"
_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}
# Nothing else is ever deleted, whichever folder TFOPS_CACHE_DIR names.
_OUR_NAME = re.compile(rf"(\w*-|\.)?[0-9a-f]{{{DIGEST_LENGTH}}}(\.\w+)?")
# A file that is being written has no pin yet, so only its age shows that it was abandoned.
_PARTIAL_GRACE_SECONDS = 600


@dataclass(frozen=True)
class Entry:
    kind: str
    path: Path
    size: int
    last_used: float

    def in_use(self) -> bool:
        with claim_unpinned(self.path) as claimed:
            return not claimed


def size_cap() -> int:
    text = os.environ.get("TFOPS_CACHE_SIZE") or _DEFAULT_CAP
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT]?)(?:I?B)?", text.strip().upper())
    if not match:
        raise Error(f"TFOPS_CACHE_SIZE is {text!r}; write a size such as 500M or 2G")
    return int(float(match[1]) * _UNITS[match[2]])


def entries(cache: Cache) -> list[Entry]:
    """Returns every stored file and folder, the least recently used first."""
    found = [Entry(kind, Path(item), size, used) for kind, item, size, used in _listing(cache)]
    return sorted(found, key=lambda entry: entry.last_used)


def _listing(cache: Cache) -> Iterator[tuple[str, os.DirEntry[str], int, float]]:
    """Every build ends with this, so it costs one system call for a file, and makes no `Path`."""
    for kind in (LIBRARIES, OBJECTS, SOURCES, HEADERS, RECORDS):
        for item in _our_items(cache, kind):
            with contextlib.suppress(OSError):
                files = filter(Path.is_file, Path(item).rglob("*")) if item.is_dir() else [item]
                yield kind, item, sum(file.stat().st_size for file in files), item.stat().st_mtime


def trim(cache: Cache, cap: int) -> int:
    """Evicts files that no process uses until `cap` is met, and returns the bytes freed."""
    for abandoned in map(Path, _our_items(cache, WORK)):
        with claim_unpinned(abandoned) as claimed:
            if claimed:
                shutil.rmtree(abandoned, ignore_errors=True)

    excess = sum(size for _, _, size, _ in _listing(cache)) - cap
    freed = 0
    for entry in entries(cache) if excess > 0 else ():
        if freed >= excess:
            break
        age = time.time() - entry.last_used
        if entry.path.suffix == ".partial" and age < _PARTIAL_GRACE_SECONDS:
            continue
        with claim_unpinned(entry.path) as claimed, contextlib.suppress(OSError):
            if claimed:
                (shutil.rmtree if entry.path.is_dir() else os.unlink)(entry.path)
                freed += entry.size
    return freed


def _our_items(cache: Cache, kind: str) -> list[os.DirEntry[str]]:
    try:
        return [item for item in os.scandir(cache.root / kind) if _OUR_NAME.fullmatch(item.name)]
    except OSError:
        return []
