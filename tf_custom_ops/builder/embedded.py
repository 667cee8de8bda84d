"""Files that the assembler reads for `.incbin` and `.include`, which no depfile lists."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..base.text import read_text
from .workspace import Workspace

_MENTION = re.compile(r'incbin|["nt\s]\.include\b', re.IGNORECASE)
_DIRECTIVE = re.compile(rb"(?:^|[;:])[ \t]*\.(incbin|include)\b[ \t]*(.*)", re.IGNORECASE | re.M)
_FILE_NAME = re.compile(rb'"([^"\\]+)"')


def may_embed(files: Iterable[str], flags: Sequence[str]) -> bool:
    texts = [" ".join(flags), *(read_text(path).text for path in files if os.path.isfile(path))]
    return any(map(_MENTION.search, texts))


def embedded_files(
    command: Sequence[str], is_clang: bool, search_dirs: Sequence[str], work: Workspace
) -> list[str] | None:
    """Reads the assembly that `command` compiles to. None means that some file is unknown."""
    unexpanded = ["-fno-integrated-as"] if is_clang else []
    status, assembly, _ = work.run([*command, "-S", "-w", "-fno-lto", *unexpanded, "-o", "-"])
    files: list[str] = []
    texts = [assembly]
    for text in texts:
        for directive, operand in _DIRECTIVE.findall(text):
            if not (name := _FILE_NAME.match(operand)):  # An assembler macro supplies the name.
                return None
            places = (os.path.join(folder, os.fsdecode(name[1])) for folder in ["", *search_dirs])
            if (path := next(filter(os.path.isfile, places), None)) is None:
                return None
            if path not in files and directive.lower() == b"include":
                texts.append(Path(path).read_bytes())
            files.append(path)
    return files if status == 0 else None
