"""Copies of a library that register its ops under a prefix, which `reload/hooks.cc` applies."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ..base.errors import LoadError
from ..base.files import digest_bytes, safe_stem, write_atomically
from ..cache.store import LIBRARIES, Cache

_MARK = b"tfops renames ops:"
_ROOM = 4096 - len(_MARK)
_EMPTY = _MARK + bytes(_ROOM)


def can_rename(data: bytes) -> bool:
    return data.count(_EMPTY) == 1


def renamed(data: bytes, prefix: str, names: Mapping[str, str]) -> bytes:
    """`names` has the name that each op is to get, which is either its own or has the prefix."""
    kept = [name for name in names if names[name] == name]
    text = "\0".join([prefix, *kept]).encode()
    if len(text) + 2 > _ROOM:
        raise LoadError(f"A library with kernels for {len(kept)} ops of others cannot be renamed")
    return data.replace(_EMPTY, _MARK + text.ljust(_ROOM, b"\0"))


def original(data: bytes) -> bytes:
    """The library that `renamed` made this copy of."""
    before, mark, after = data.partition(_MARK)
    return before + _EMPTY + after[_ROOM:] if mark else data


def lasting_file(name: str, data: bytes) -> Path:
    """Stores a library where nothing changes it for as long as this process lives."""
    stem = safe_stem(name) or "library"
    try:
        return Cache.from_environment().put(LIBRARIES, f"{stem}.so", data).keep()
    except OSError:  # The cache is part of a read-only image, say.
        path = Path(_temporary_folder().name, f"{stem}-{digest_bytes(data)}.so")
        if not path.exists():
            write_atomically(path, data)
        return path


@functools.cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="tfops-")
