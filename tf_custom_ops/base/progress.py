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
    """The bar shows in a terminal or a notebook. If `wanted` is True, a log gets one line."""
    stream = sys.stderr
    can_redraw = stream is not None and ("ipykernel" in sys.modules or stream.isatty())
    if wanted and stream is not None and not can_redraw:
        print(f"tfops: {activity}", file=stream, flush=True)
    return _Bar(
        total=steps,
        desc=f"tfops: {activity}",
        bar_format="{desc} {bar:20} {n}/{total} [{elapsed}{postfix}]",
        delay=0 if wanted else _QUIET_SECONDS,
        disable=wanted is False or not can_redraw,
    )
