"""The progress display."""

from __future__ import annotations

import sys
import threading
from typing import Any, TextIO

from tqdm import tqdm

_QUIET_SECONDS = 1.5  # A quick edit leaves no bar behind.


class _Bar(tqdm):  # type: ignore[misc]
    _lock = threading.RLock()  # From Python 3.14 on, tqdm's own lock starts a process.


class _OneLine:
    """Stands between a bar and a log, which gets one line when the bar would first be drawn."""

    def __init__(self, log: TextIO, line: str) -> None:
        self._log, self._line = log, line

    def write(self, _: str) -> None:
        if self._line:
            print(self._line, file=self._log, flush=True)
        self._line = ""


def progress_bar(activity: str, steps: int, wanted: bool | None) -> Any:
    """If `wanted` is None, only slow work shows. A log gets one line in place of the bar."""
    stream, title = sys.stderr, f"tfops: {activity}"
    can_redraw = stream is not None and ("ipykernel" in sys.modules or stream.isatty())
    return _Bar(
        total=steps,
        desc=title,
        file=stream if can_redraw else _OneLine(stream, title),
        bar_format="{desc} {bar:20} {n}/{total} [{elapsed}{postfix}]",
        delay=0 if wanted else _QUIET_SECONDS,
        disable=wanted is False or stream is None,
    )
