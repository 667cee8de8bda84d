"""Asking a program a question."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping, Sequence

from ..base.files import StrPath


def ask(
    command: Sequence[StrPath], seconds: float = 60, environment: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """With no shell and no input. Raises OSError if it does not start, or not end in time."""
    try:
        return subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="surrogateescape",  # Answers have paths in them.
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"{os.fspath(command[0])} did not finish in {seconds} s") from None
