"""Fixed copies of the user's files, which the compiler reads but names by the originals."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ..builder.copies import copy_of
from . import proofs
from .code import Code
from .fixes import Edit, edited, insert
from .project import Project

_TAB_WIDTH = 8


def write_copies(project: Project, edits: Mapping[Code, Sequence[Edit]], folder: Path) -> Path:
    """Writes each file to `folder`, including the others' copies. Returns the first one's."""
    names = {code: f"fixed-{number}{code.path.suffix}" for number, code in enumerate(project.files)}
    names = {code: re.sub(r"[^\w.-]", "_", name) for code, name in names.items()}
    folder.mkdir(exist_ok=True)
    (folder / proofs.HEADER_NAME).write_text(proofs.HEADER)
    homes = {code.path.parent for code in project.files}
    for code, name in names.items():
        own = {edit[:2]: edit for edit in edits.get(code, ()) if edit.start < edit.end}
        for item in project.includes[code]:
            target = project.code_at(item.own_file) if item.own_file else None
            if target and (not item.fix or item.span in own):
                own[item.span] = Edit(*item.span, f'"{names[target]}"')
            elif (
                (item.fix or not item.own_file)
                and item.span not in own
                and _is_in_any(item.name, homes)
            ):
                # The compiler searches these folders for every copy, but not for the original.
                own[item.span] = Edit(*item.span, f"<{item.name}>")
        insertions = [edit for edit in edits.get(code, ()) if edit.start == edit.end]
        text = edited(code, _with_line_marks(code, [*insertions, *own.values()]))
        body = code.file.for_compiler(text)
        first = f'#include "{proofs.HEADER_NAME}"\n' if code is project.files[0] else ""
        (folder / name).write_bytes(first.encode() + copy_of(code.path, body))
    return folder / names[project.files[0]]


def _is_in_any(name: str, folders: Iterable[Path]) -> bool:
    return any(os.path.isfile(folder / name) for folder in folders)


def _with_line_marks(code: Code, edits: list[Edit]) -> list[Edit]:
    marked = [
        edit._replace(text=f"{edit.text}#line {code.line_of(edit.end)}\n")
        if _adds_lines(code, edit)
        else edit
        for edit in edits
    ]
    # A mark in a branch that is not taken has no effect, but the lines there count.
    ends = [line.end() + 1 for line in code.directives if line["verb"].startswith(("el", "endif"))]
    marks = [
        insert(end, f"#line {code.line_of(end)}\n")
        for end in (ends if marked != edits else [])
        if end < len(code.text) and not any(e.start < end < e.end for e in edits)
    ]
    return sorted([*marks, *marked], key=lambda edit: (edit.start, edit.end))


def _adds_lines(code: Code, edit: Edit) -> bool:
    return edit.text.count("\n") != code.text.count("\n", edit.start, edit.end)


def original_position(
    code: Code, edits: Sequence[Edit], line: int, column: int, counts_tabs: bool
) -> int:
    """Where a compiler's place in the copy is in `code`. g++ counts columns as they are shown."""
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
