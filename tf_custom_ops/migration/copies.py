"""Fixed copies of the user's files, whose errors and __LINE__ still refer to the originals."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..builder.copies import copy_of
from . import assertions
from .fixes import Edit, edited, insert
from .reading.code import Code
from .reading.project import Project

_TAB_WIDTH = 8


def write_copies(project: Project, edits: Mapping[Code, Sequence[Edit]], folder: Path) -> Path:
    """Writes copies that include one another to `folder`. Returns the copy of the source."""
    names = {code: f"fixed-{number}{code.path.suffix}" for number, code in enumerate(project.files)}
    names = {code: re.sub(r"[^\w.-]", "_", name) for code, name in names.items()}
    folder.mkdir(exist_ok=True)
    (folder / assertions.HEADER_NAME).write_text(assertions.HEADER)
    homes = {code.path.parent for code in project.files}
    for code, name in names.items():
        replaced = {edit[:2]: edit for edit in edits[code] if edit.start < edit.end}
        for item in project.includes[code]:
            target = project.code_at(item.own_file) if item.own_file else None
            is_fixed, is_found = item.span in replaced, item.own_file and not item.new_name
            if target and (is_fixed or is_found):
                replaced[item.span] = Edit(*item.span, f'"{names[target]}"')
            elif not (is_fixed or is_found) and any(os.path.isfile(h / item.name) for h in homes):
                # Every copy searches all the originals' folders, where the original did not.
                replaced[item.span] = Edit(*item.span, f"<{item.name}>")
        inserted = [edit for edit in edits[code] if edit.start == edit.end]
        text = edited(code, _keeping_line_numbers(code, [*inserted, *replaced.values()]))
        first = f'#include "{assertions.HEADER_NAME}"\n' if code is project.files[0] else ""
        body = copy_of(code.path, code.file.for_compiler(text))
        (folder / name).write_bytes(first.encode() + body)
    return folder / names[project.files[0]]


def _keeping_line_numbers(code: Code, edits: list[Edit]) -> list[Edit]:
    """Adds a #line after each edit that changes the number of lines."""
    marked = [
        edit._replace(text=f"{edit.text}#line {code.line_of(edit.end)}\n")
        if edit.text.count("\n") != code.text.count("\n", edit.start, edit.end)
        else edit
        for edit in edits
    ]
    # A #line in a skipped branch has no effect, so repeat it after every branch.
    ends = [line.end() + 1 for line in code.directives if line["verb"].startswith(("el", "endif"))]
    marks = [
        insert(end, f"#line {code.line_of(end)}\n")
        for end in (ends if marked != edits else [])
        if end < len(code.text) and not any(e.start < end < e.end for e in edits)
    ]
    return sorted([*marks, *marked], key=lambda edit: (edit.start, edit.end))


def original_position(
    code: Code, edits: Sequence[Edit], line: int, column: int, counts_tabs: bool
) -> int:
    """Maps a line and column of the copy to `code`. g++ counts tab stops, and clang++ bytes."""
    starts = [*code.line_starts, len(code.text) + 1]
    start, end = starts[min(line, len(starts) - 1) - 1 :][:2]
    offset = width = 0
    while width < column - 1:
        character = code.text[start + offset : min(start + offset + 1, end)] or " "
        if counts_tabs:
            width += _TAB_WIDTH - width % _TAB_WIDTH if character == "\t" else 1
        else:
            width += len(character.encode(errors="replace"))
        offset += 1
    position = start + offset
    for edit in edits:
        if start <= edit.start <= position and edit.start < end and "\n" not in edit.text:
            grown = len(edit.text) - (edit.end - edit.start)
            position = max(edit.start, position - grown)
    return min(position, end - 1)
