"""Reading the Makefile rule in which a compiler lists the files that it read."""

from __future__ import annotations

import re

TARGET = "tfops-object"

_WORD = re.compile(r"(?:\\.|[^ \t\\])+")
_ESCAPE = re.compile(r"(\\+)([ \t])|\\(#)|\$(\$)")


def parse_depfile(text: str) -> list[str]:
    rule = text.partition(f"{TARGET}:")[2].replace("\\\n", " ").partition("\n")[0]
    return [_ESCAPE.sub(_unescape, word) for word in _WORD.findall(rule)]


def _unescape(match: re.Match[str]) -> str:
    # Backslashes are doubled only where they come before a space.
    return "\\" * (len(match[1]) // 2) + match[2] if match[1] else match[3] or match[4]
