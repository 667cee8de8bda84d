"""A fix is a few edits to one file, and the evidence that it waits for."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from .code import Code, Compiled, Span
from .proofs import Proof, Subject

# A scope that holds every error of the source, in whichever of its files.
ANYWHERE = Span(0, sys.maxsize)


class Edit(NamedTuple):
    start: int
    end: int
    text: str
    rank: float = 0  # Orders insertions at one place.


@dataclass(frozen=True, eq=False)
class Fix:
    """Unless it is sure, it is applied only where the compiler complains.

    Only the compiler knows whether `x.contains(y)` is TensorFlow's or the user's own. The fix
    is withdrawn if the compiler refutes one of its proofs. One with no edits only makes a check.

    Some fixes are right only together. `leads`, `otherwise` and `follows` name such a group.
    """

    label: str
    code: Code
    at: int
    edits: tuple[Edit, ...]
    complaint: tuple[str, ...] = ()  # Patterns, which the error's text must all have.
    sure: bool = False
    silent: bool = False  # Whether the file compiles without it, but to the wrong code.
    header: str = ""  # One that the new text needs.
    scope: Span | None = None  # Where the error must be. By default, in the same statement.
    proofs: tuple[Proof, ...] = ()
    refusal: str = ""  # What to tell the user if a proof fails, and no other fix takes over.
    leads: str = ""  # The group that is applied with it.
    otherwise: str = ""  # The group that is applied in its place if a proof fails.
    follows: str = ""  # The group that it belongs to.

    @property
    def place(self) -> str:
        return f"{self.code.path}:{self.code.line_of(self.at)}"

    def applies_unasked(self, up_to: Compiled = Compiled.ALWAYS) -> bool:
        return self.silent or (self.sure and self.code.compiled(self.at) <= up_to)

    def distance(self, position: int) -> int:
        inside = any(edit.start <= position < edit.end for edit in self.edits)
        return 0 if inside else abs(position - self.at)

    def answers(self, message: str, position: int) -> bool:
        if self.follows and not self.complaint:
            return False
        return (self.scope or self.code.statement_at(self.at)).holds(position) and all(
            re.search(pattern, message) for pattern in self.complaint
        )


def insert(position: int, text: str, rank: float = 0) -> Edit:
    return Edit(position, position, text, rank)


def replace(code: Code, span: tuple[int, int], text: str) -> Edit:
    """Keeps the comments and line breaks that were inside."""
    start, end = span
    gaps = [
        code.text[slice(*gap.span())] for gap in re.compile(r"\s+").finditer(code.masked, *span)
    ]
    return Edit(start, end, text + "".join(gap for gap in gaps if gap.strip(" \t")))


def wrap(span: tuple[int, int], before: str, after: str = ")") -> tuple[Edit, Edit]:
    start, end = span
    # Of two that share an end, the wider goes outside.
    return insert(start, before, start - end), insert(end, after, end - start - (1 << 32))


def call_as_function(
    code: Code, member: re.Match[str], before: str, between: str, end: int | None = None
) -> tuple[Edit, ...]:
    """Puts `before` ahead of the receiver, and `between` for the match, which starts at its dot."""
    start = code.receiver_start(member.start())
    star = "*" if member[0].startswith("->") else ""
    return (
        insert(start, before + star, start - member.end()),
        replace(code, (member.start(), end or member.end()), between),
    )


def receiver_is(code: Code, member: re.Match[str], wanted: str) -> Proof:
    """The claim that the object before the match, which starts at its dot, has that type."""
    subject: Subject = "Pointee" if member[0].startswith("->") else "Itself"
    return Proof((code.receiver_start(member.start()), member.start()), "Is", wanted, subject)


def _proof_edits(proof: Proof, number: int) -> tuple[Edit, ...]:
    if proof.claim == "Missing":
        return (insert(proof.span[1], proof.opening(number) + proof.closing(number)),)
    opening, closing = wrap(proof.span, proof.opening(number), proof.closing(number))
    # A claim is about the old expression, so it goes inside what a fix wraps that in.
    inward = (-1 if proof.claim == "NoView" else 1) / (number + 2)
    opening = opening._replace(rank=opening.rank + inward)
    return opening, closing._replace(rank=closing.rank - inward)


def add_lines(code: Code, position: int, lines: Iterable[str], rank: int = 0) -> Edit:
    at_line_start = code.text[:position][-1:] in ("", "\n")
    text = code.line_end.join([*([] if at_line_start else [""]), *lines, ""])
    return insert(position, text, rank - (1 << 30))


def add_include(code: Code, header: str) -> Edit:
    """After the file's first includes, and so after the macros that configure TensorFlow's."""
    first_statement = len(code.statements) - len(code.statements.lstrip())
    ends = [
        line.end() + 1
        for line in code.directives
        if line.end() <= first_statement and code.compiled(line.end()) == Compiled.ALWAYS
    ]
    name = f'"{header}"' if "/" in header else f"<{header}>"
    return add_lines(code, min(ends[-1] if ends else 0, len(code.text)), [f"#include {name}"])


def edits_of(
    code: Code, fixes: Iterable[Fix], numbers: Mapping[Fix, int] | None = None
) -> list[Edit]:
    """In order. A fix that would overwrite part of an earlier one is left out.

    With `numbers`, by which the compiler's errors will name the fixes, their proofs are added.
    """
    edits: dict[Edit, None] = {}
    taken: set[int] = set()
    for fix in fixes:
        new = [edit for edit in fix.edits if edit not in edits]
        touched = {position for edit in new for position in range(edit.start, edit.end)}
        if not touched & taken:
            taken |= touched
            edits.update(dict.fromkeys(new))
            if numbers:
                proving = (edit for p in fix.proofs for edit in _proof_edits(p, numbers[fix]))
                edits.update(dict.fromkeys(proving))
            if fix.header and not _includes(code, fix.header):
                edits[add_include(code, fix.header)] = None
    return sorted(edits, key=lambda edit: (edit.start, edit.end, edit.rank, edit.text))


def _includes(code: Code, header: str) -> bool:
    return any(
        line["verb"] == "include"
        and code.compiled(line.start()) == Compiled.ALWAYS
        and re.search(rf'["<]{re.escape(header)}[">]', code.text[slice(*line.span())])
        for line in code.directives
    )


def edited(code: Code, edits: Iterable[Edit]) -> str:
    parts, position = [], 0
    for edit in edits:
        parts += [code.text[position : edit.start], edit.text]
        position = max(position, edit.end)
    return "".join([*parts, code.text[position:]])
