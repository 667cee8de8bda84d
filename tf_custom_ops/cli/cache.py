"""`tfops cache` lists or empties the build cache."""

from __future__ import annotations

import argparse
import os
import time

from ..base.errors import Error
from ..cache import eviction
from ..cache.store import LIBRARIES, Cache


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        default="list",
        choices=["list", "clean"],
        help="list (the default) shows the libraries; clean removes all that no process is using",
    )


def run(arguments: argparse.Namespace) -> None:
    (_clean if arguments.action == "clean" else _list)(Cache.from_environment())


def _list(cache: Cache) -> None:
    stored = eviction.entries(cache)
    for entry in reversed(stored):
        if entry.kind == LIBRARIES:
            used = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.last_used))
            note = "  (in use)" if entry.in_use() else ""
            print(f"{used}  {_megabytes(entry.size):>9}  {entry.path.name}{note}")
    total = _megabytes(sum(entry.size for entry in stored))
    print(f"{total} of {_megabytes(eviction.size_cap())} in {cache.root.parent}")


def _clean(cache: Cache) -> None:
    if cache.root.is_dir() and not os.access(cache.root, os.W_OK):
        raise Error(f"Cannot clean {cache.root.parent}: it is read-only")
    freed = eviction.trim(cache, cap=0)
    kept = len(eviction.entries(cache))
    print(f"Freed {_megabytes(freed)}" + (f"; files kept because in use: {kept}" if kept else ""))


def _megabytes(size: int) -> str:
    return f"{size / (1 << 20):.2f} MiB"
