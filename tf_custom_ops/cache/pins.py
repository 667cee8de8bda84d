"""Pins: shared `flock`s that keep eviction away from a file or folder in use.

The kernel drops a pin when its process ends, however it ends.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import weakref
from collections.abc import Iterator
from pathlib import Path


class Pin:
    """Holds `path` until released or garbage-collected.

    Raises:
        FileNotFoundError: The path is gone, or was evicted before the pin took hold.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        descriptor = os.open(path, os.O_RDONLY)
        self.release = weakref.finalize(self, os.close, descriptor)
        with contextlib.suppress(OSError):  # Without locks, nothing is evicted either.
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        if not os.path.samestat(os.fstat(descriptor), os.stat(path)):
            self.release()
            raise FileNotFoundError(path)

    def keep(self) -> Path:
        """Holds the file for as long as this process lives, and returns its path."""
        _kept[self.path] = self
        return self.path


_kept: dict[Path, Pin] = {}


@contextlib.contextmanager
def claim_unpinned(path: Path) -> Iterator[bool]:
    """Yields whether nobody pins `path`; if so, nobody can until the block ends."""
    with contextlib.ExitStack() as stack:
        try:
            # NFS grants an exclusive lock only on a descriptor that can write.
            writable = path.is_file() and os.access(path, os.W_OK)
            descriptor = os.open(path, os.O_RDWR if writable else os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            claimed = os.path.samestat(os.fstat(descriptor), os.stat(path))
        except OSError:
            claimed = False
        yield claimed
