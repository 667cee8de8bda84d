"""The progress display."""

from __future__ import annotations

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(name: str, steps: int, wanted: bool | None) -> Any:
    """With `wanted` None, it shows where a person is watching: a terminal or a notebook."""
    if wanted is None:
        wanted = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return tqdm(
        total=steps,
        desc=f"tfops: building {name}",
        bar_format="{desc} {bar:20} {n}/{total} [{elapsed}]",
        disable=not wanted or sys.stderr is None,
    )
