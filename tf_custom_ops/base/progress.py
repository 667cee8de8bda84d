"""The progress display."""

from __future__ import annotations

import sys
import threading
from typing import Any

from tqdm import tqdm

_QUIET_SECONDS = 1.5  # A quick edit leaves no bar behind.


class _Bar(tqdm):  # type: ignore[misc]
    _lock = threading.RLock()  # From Python 3.14 on, tqdm's own lock starts a process.


def progress_bar(activity: str, steps: int, wanted: bool | None) -> Any:
    """If `wanted` is None, the bar shows only in a terminal or a notebook."""
    delay = 0 if wanted else _QUIET_SECONDS
    if wanted is None:
        wanted = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return _Bar(
        total=steps,
        desc=f"tfops: {activity}",
        bar_format="{desc} {bar:20} {n}/{total} [{elapsed}{postfix}]",
        delay=delay,
        disable=not wanted or sys.stderr is None,
    )
