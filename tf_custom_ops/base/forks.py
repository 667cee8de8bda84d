"""Making `os.fork` wait for other threads' loads.

A child has only the thread that forked, so a lock or an import that another thread was in the
middle of would never end there.
"""

from __future__ import annotations

# Fork hooks run newest first. These two modules' hooks take locks that a running load needs, so
# they are imported first and run after ours.
import concurrent.futures.thread  # noqa: F401
import contextlib
import logging  # noqa: F401
import os
import threading
from collections import Counter
from collections.abc import Iterator

_changed = threading.Condition(threading.RLock())
_depths = Counter[int]()  # How many blocks of `postponed` each thread is in.


@contextlib.contextmanager
def postponed() -> Iterator[None]:
    """A fork on another thread waits for the end of this block, or of the decorated function."""
    thread = threading.get_ident()
    with _changed:
        _depths[thread] += 1
    try:
        yield
    finally:
        with _changed:
            _depths[thread] -= 1
            if not _depths[thread]:
                del _depths[thread]
                _changed.notify_all()


def _wait_for_other_threads() -> None:
    _changed.acquire()
    _changed.wait_for(lambda: _depths.keys() <= {threading.get_ident()})


def _start_child() -> None:
    global _changed
    _changed = threading.Condition(threading.RLock())


os.register_at_fork(
    before=_wait_for_other_threads,
    after_in_parent=lambda: _changed.release(),
    after_in_child=_start_child,
)
