"""Copies of sources that the compiler reads, but names by the originals."""

from __future__ import annotations

import os
import re
from pathlib import Path


def copy_of(original: Path, body: bytes) -> bytes:
    """Returns the content of a copy whose errors and `__FILE__` name the original."""
    quoted = re.sub(rb'["\\]', rb"\\\g<0>", os.fsencode(original))
    return b'#line 1 "%s"\n%s' % (quoted, body)


def original_of(copy: Path) -> str | None:
    """Returns the path that `copy_of` wrote, or None for a file that is no copy."""
    mark = re.search(rb'^#line 1 "(.*)"$', copy.read_bytes(), re.MULTILINE)
    return os.fsdecode(re.sub(rb"\\(.)", rb"\1", mark[1])) if mark else None
