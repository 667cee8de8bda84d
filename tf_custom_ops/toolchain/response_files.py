"""Replacing `@file` arguments by their content, so that checks and cache keys see every flag."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from ..base.errors import BuildError
from ..base.text import read_text

_MOST_NESTING = 20
_WORD = re.compile(r"""(?:\\.|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\s\\"'])+""", re.DOTALL)
_QUOTED = re.compile(r"""\\.|"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'""", re.DOTALL)
_FOR_OTHER_TOOLS = {"-Wl,": "-Xlinker", "-Wa,": "-Xassembler", "-Wp,": "-Xpreprocessor"}


def expand(flags: Sequence[str]) -> list[str]:
    """Returns the same flags with no response file among them."""
    expanded: list[str] = []
    remaining = iter(flags)
    for flag in remaining:
        if flag in (*_FOR_OTHER_TOOLS.values(), "-Xcompiler", "-Xclang"):
            tool, words = flag, [next(remaining, "")]
        elif flag[:4] in _FOR_OTHER_TOOLS and ",@" in flag:
            tool, words = _FOR_OTHER_TOOLS[flag[:4]], flag[4:].split(",")
        else:
            expanded += expand([*_read(flag)]) if flag.startswith("@") else [flag]
            continue
        expanded += [part for word in words for each in _read(word) for part in (tool, each)]
    return expanded


def _read(word: str, depth: int = 0) -> Iterator[str]:
    """Splits as GCC does, where a backslash also escapes inside single quotes."""
    if not word.startswith("@"):
        yield word
        return
    if depth == _MOST_NESTING:
        raise BuildError(f"The response file {word[1:]} includes itself. Remove that line.")
    if not os.path.isfile(word[1:]):
        raise BuildError(f"Response file not found: {word[1:]}")
    try:
        text = read_text(word[1:]).text
    except OSError as error:
        raise BuildError(f"Cannot read the response file {word[1:]}: {error.strerror}") from None
    if "\0" in text or _WORD.sub("", text).strip():
        raise BuildError(f"The response file {word[1:]} has an unclosed quote, or is not UTF-8")
    for quoted in _WORD.findall(text):
        yield from _read(_QUOTED.sub(_unquote, quoted), depth + 1)


def _unquote(match: re.Match[str]) -> str:
    return re.sub(r"\\(.)", r"\1", match[match.lastindex or 0], flags=re.DOTALL)
