"""One row of the doctor's report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    name: str  # What was checked.
    status: Literal["ok", "warning", "problem", "skipped"]
    message: str
    fix: str = ""
    cause: str = ""  # For a library, the problem's name in docs/troubleshooting.md.
    symbols: Sequence[str] = ()
