"""A library's sources as they were when it was built, free of this machine's paths."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .files import digest_bytes

MOST_BYTES = 64 << 20

# In options, it stands for the folder that holds the files.
_ROOT = "${SOURCES}"
_PATH_OPTIONS = ("include_dirs", "cflags", "ldflags", "nvcc_flags")
_BEFORE_A_PATH = re.compile(r"(^(?:-I|-L|-isystem|-iquote|-idirafter|-include|@)|[,=]@?)")


@dataclass(frozen=True)
class Snapshot:
    files: dict[str, bytes]  # By relative path, like the next two.
    sources: list[str]
    folders: list[str]
    options: dict[str, Any]

    def equals_folder(self, folder: Path) -> bool:
        try:
            return all((folder / name).read_bytes() == data for name, data in self.files.items())
        except OSError:
            return False

    def has_same_code(self, other: Snapshot) -> bool:
        """Wherever its files lay, and whatever unread headers came along."""
        mine, theirs = set(self.files.values()), set(other.files.values())
        fewer, more = sorted([mine, theirs], key=len)
        return fewer <= more and _without_paths(self.options) == _without_paths(other.options)


_recorded: dict[Path, Snapshot] = {}


def record(library: Path, snapshot: Snapshot) -> None:
    _recorded[library] = snapshot


def recorded(library: Path) -> Snapshot | None:
    return _recorded.get(library)


def copy_record(library: Path, same_library: Path) -> None:
    if snapshot := recorded(library):
        record(same_library, snapshot)


def take(
    digests: Mapping[str, str | None],
    sources: Sequence[Path],
    folders: Sequence[Path],
    options: Mapping[str, Any],
) -> Snapshot | None:
    """None if the files are over the limit, or one has changed since the build."""
    try:
        if sum(map(os.path.getsize, digests)) > MOST_BYTES:
            return None
        contents = {path: Path(path).read_bytes() for path in digests}
    except OSError:
        return None
    if any(digests[path] not in (None, digest_bytes(data)) for path, data in contents.items()):
        return None

    files = {os.path.abspath(path): data for path, data in contents.items()}
    carried = {*files, *(str(folder) for path in files for folder in Path(path).parents)}
    named: list[str] = []

    def note(word: str) -> str:
        named.extend([os.path.abspath(word)] if word and os.path.abspath(word) in carried else [])
        return word

    _map_words(options, note)
    given = [os.path.abspath(folder) for folder in folders]
    root = os.path.commonpath([*map(os.path.dirname, files), *named, *given])

    def relative(path: Any) -> str:
        return os.path.relpath(path, root)

    def portable(word: str) -> str:
        return f"{_ROOT}/{relative(word)}" if word and os.path.abspath(word) in named else word

    return Snapshot(
        {relative(path): data for path, data in files.items()},
        [*map(relative, sources)],
        [*map(relative, given)],
        _map_words(options, portable),
    )


def options_under(root: Path, options: Mapping[str, Any]) -> dict[str, Any]:
    """A snapshot's options, for files that are now in `root`."""
    return _map_words(options, lambda word: word.replace(_ROOT, str(root)))


def _without_paths(options: Mapping[str, Any]) -> dict[str, Any]:
    return _map_words(options, lambda word: _ROOT if word.startswith(_ROOT) else word)


def _map_words(options: Mapping[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    """Changes each part of an option that may be a path."""

    def in_flag(flag: str) -> str:
        if flag.startswith(("-D", "-U")):
            return flag
        parts = _BEFORE_A_PATH.split(flag)
        return "".join(part if i % 2 else change(part) for i, part in enumerate(parts))

    changed = dict(options)
    for name in filter(options.__contains__, _PATH_OPTIONS):
        changed[name] = [*map(change if name == "include_dirs" else in_flag, options[name])]
    return changed
