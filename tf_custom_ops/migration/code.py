"""A C++ file, with its comments and literals hidden so that patterns match code alone."""

from __future__ import annotations

import bisect
import enum
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..base.text import read_text

_HIDDEN = re.compile(
    r"""(?P<blank> //(?:\\\r?\n|[^\r\n])* | /\*.*?(?:\*/|\Z) | \\[ \t]*\r?\n )
      | (?<!\w)(?:u8|[uUL])?R(?P<raw>"(?P<tag>[^\s()\\]{0,16})\(.*?\)(?P=tag)")
      | (?<![\w.])\d[\w.]*'[\w.']*  # The quotes in 1'000'000 start nothing.
      | (?P<literal> "(?:\\\r?\n|\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' )""",
    re.S | re.X,
)
_DIRECTIVE = re.compile(r"^[^\S\n]*#[^\S\n]*(?P<verb>\w*)(?P<rest>[^\n]*)", re.M)
_INCLUDE_GUARD = re.compile(
    r"\s*#\s*(?:pragma\s+once\s*#\s*)?(?:ifndef|if\s*!\s*defined)[\s(]+(\w+)[\s)]*#\s*define\s+\1\b"
)
_CUDA_CONDITION = re.compile(r"\b(GOOGLE_CUDA|TENSORFLOW_USE_ROCM|__CUDACC__|__NVCC__)\b")
_BRACKET = re.compile(r"[()\[\]{}]")
_CASTS_AND_CALLS = re.compile(r"[\w:<>,*&\s]*")
_OPERAND = re.compile(r"[&*\s]*(?:[\w:]+|\()")
_POSTFIX = re.compile(r"\s*(?:(?:\.|->)\s*(?:template\s+)?\w+|(?:<[\w:,\s]*>\s*)?\(|\[)")
# The commas in these do not separate a call's arguments.
_TEMPLATE_ARGUMENTS = re.compile(r"(?<=\w)<(?:[\w:,*&\s]|<[\w:,*&\s]*>)*>(?=\s*(?:[({*&]|::))")
_KEYWORDS = {"return", "else", "do", "case", "throw", "if", "while", "for", "switch"}
_KEYWORDS |= {"and", "or", "not"}

# What may stand before one of TensorFlow's names, such as "::tensorflow::".
QUALIFIERS = rf"(?:(?<![\w:>])::\s*)?(?:\b(?!(?:{'|'.join(_KEYWORDS)})\b)\w+\s*::\s*)*"
# An expression whose evaluation has no effect, such as "this->status_".
PLAIN_NAME = r"(?:[\w\s.:]|->)*"


class Compiled(enum.IntEnum):
    """When the preprocessor lets a place through."""

    ALWAYS = 0
    WITH_CUDA = 1
    PERHAPS = 2


class Span(NamedTuple):
    start: int
    end: int

    def holds(self, position: int) -> bool:
        return self.start <= position < self.end


class Code:
    """`masked` has spaces for comments and continued lines, and underscores inside literals."""

    def __init__(self, path: Path) -> None:
        self.path, self.file = path, read_text(path)
        self.text = self.file.text
        self.masked = _HIDDEN.sub(_mask, self.text)
        self.directives = list(_DIRECTIVE.finditer(self.masked))
        self.line_end = "\r\n" if "\r\n" in self.text else "\n"

    def find(self, pattern: str, keyword: str = "") -> Iterator[re.Match[str]]:
        """`keyword` is a part of every match. It spares most files a slow search."""
        return re.finditer(pattern if keyword in self.masked else r"\A(?!)", self.masked)

    @functools.cached_property
    def statements(self) -> str:
        """`masked` without the preprocessor's lines."""
        return _DIRECTIVE.sub(lambda line: " " * len(line[0]), self.masked)

    @functools.cached_property
    def line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def line_of(self, position: int) -> int:
        return bisect.bisect_right(self.line_starts, position)

    def compiled(self, position: int) -> Compiled:
        starts, values = self._conditions
        return values[bisect.bisect_right(starts, position) - 1]

    @functools.cached_property
    def _conditions(self) -> tuple[list[int], list[Compiled]]:
        starts, values = [0], [Compiled.ALWAYS]
        open_ones: list[Compiled] = []
        guard = _INCLUDE_GUARD.match(self.masked)
        for line in self.directives:
            verb, rest = line["verb"], line["rest"]
            if verb.startswith(("el", "endif")) and open_ones:
                open_ones.pop()
            if guard and verb.startswith("if") and line.start() < guard.end():
                open_ones.append(Compiled.ALWAYS)
            elif verb.startswith(("if", "el")):
                cuda = _CUDA_CONDITION.search(rest) and "!" not in rest and "ndef" not in verb
                open_ones.append(Compiled.WITH_CUDA if cuda else Compiled.PERHAPS)
            starts.append(line.end())
            values.append(max(open_ones, default=Compiled.ALWAYS))
        return starts, values

    def lines_around(self, span: Span) -> Span:
        """Widens `span` to whole lines on each side where it has no code beside it."""
        start = self.masked.rfind("\n", 0, span.start) + 1
        end = self.masked.find("\n", span.end) + 1 or len(self.masked)
        return Span(
            span.start if self.masked[start : span.start].strip() else start,
            span.end if self.masked[span.end : end].strip() else end,
        )

    def statement_at(self, position: int) -> Span:
        end = self.masked.find(";", position)
        return Span(self.masked.rfind(";", 0, position) + 1, end + 1 or len(self.masked))

    def result_type(self, position: int, pattern: str) -> re.Match[str] | None:
        """Matches `pattern` to the result type of the function that `position` is in."""
        head = rf"{pattern}\s*[\w:]+\s*\([^;{{}}]*\)[\s\w]*\{{"
        before = re.compile(head).finditer(self.masked, 0, position)
        return next((match for match in before if self.closing(match.end() - 1) > position), None)

    def closing(self, opening: int) -> int:
        """The position of the matching bracket, or the end of the file."""
        depth = 0
        for bracket in _BRACKET.finditer(self.masked, opening):
            depth += 1 if bracket[0] in "([{" else -1
            if depth == 0:
                return bracket.start()
        return len(self.masked)

    def enclosing(self, position: int) -> int:
        """The position of the innermost bracket that is open there, or 0."""
        depth = 0
        for at in range(position - 1, -1, -1):
            depth += (self.masked[at] in ")]}") - (self.masked[at] in "([{")
            if depth < 0:
                return at
        return 0

    def is_in_function(self, position: int) -> bool:
        """As opposed to directly in a class, a namespace or the file."""
        opening = self.enclosing(position)
        head = re.split(r"[;{}]", self.statements[:opening][-500:])[-1]
        return bool(opening) and not re.search(r"\b(class|struct|namespace|extern)\b[^()]*\Z", head)

    def operand_end(self, start: int) -> int:
        """Where the expression ends that a cast before `start` applies to."""
        end = start
        while step := (_POSTFIX if end > start else _OPERAND).match(self.masked, end):
            end = self.closing(step.end() - 1) + 1 if step[0][-1] in "([" else step.end()
        return end

    def arguments(self, opening: int) -> list[Span]:
        """Those of the call whose bracket is at `opening`, without their surrounding spaces."""
        spans, position, end = [], opening + 1, self.closing(opening)
        start = position
        while position <= end:
            if position == end or self.masked[position] == ",":
                text = self.masked[start:position]
                if text.strip():
                    spans.append(Span(position - len(text.lstrip()), start + len(text.rstrip())))
                start = position + 1
            elif self.masked[position] in "([{":
                position = min(self.closing(position), end - 1)
            elif template := _TEMPLATE_ARGUMENTS.match(self.masked, position, end):
                position = template.end() - 1
            position += 1
        return spans

    def receiver_start(self, dot: int) -> int:
        """Where the expression begins whose member is taken at `dot`, as in `a[i]->b<T>().c`."""
        start = dot
        while True:
            end = self._skip_back(start)
            last = self.masked[end - 1 : end]
            if last and last in ")]}":
                opening = self._opening(end - 1, "([{", ")]}")
                before = self._skip_back(opening)
                word = self._word_before(before)
                is_condition = start != dot and self.masked[start] in "([" and word in _KEYWORDS
                if is_condition or (last == "}" and (start != dot or not word)):
                    return start
                start = self._template_start(before) or opening
                continue
            word = self._word_before(end)
            is_macro_name = re.search(r"define\s+\Z", self.masked[:end].removesuffix(word)[-40:])
            if is_macro_name and start == end:  # What looked like a call is its parameters.
                return self._skip_on(self.closing(start) + 1)
            if not word or word in _KEYWORDS or is_macro_name:
                return start
            start = end - len(word)
            before = self._skip_back(start)
            if self._word_before(before) == "template":
                before = self._skip_back(before - len("template"))
            link = next((s for s in (".", "->", "::") if self.masked.endswith(s, 0, before)), None)
            if link is None:
                return start
            start = before - len(link)

    def _template_start(self, end: int) -> int | None:
        """The "<" of template arguments that end at `end`, unless that is a comparison's ">"."""
        if self.masked[end - 1 : end] != ">":
            return None
        start = self._opening(end - 1, "<", ">")
        return start if start and _CASTS_AND_CALLS.fullmatch(self.masked, start, end) else None

    def _opening(self, closing: int, openers: str, closers: str) -> int:
        depth = 0
        for position in range(closing, -1, -1):
            depth += (self.masked[position] in closers) - (self.masked[position] in openers)
            if depth == 0:
                return position
        return 0

    def _skip_back(self, position: int) -> int:
        """Stays out of a directive on an earlier line."""
        end = position
        while end and self.masked[end - 1].isspace():
            end -= 1
        line = self.masked[self.masked.rfind("\n", 0, end) + 1 : end]
        leaves = "\n" in self.masked[end:position] and line.lstrip().startswith("#")
        return position if leaves else end

    def _skip_on(self, position: int) -> int:
        return len(self.masked) - len(self.masked[position:].lstrip())

    def _word_before(self, end: int) -> str:
        match = re.search(r"\w*\Z", self.masked[max(0, end - 200) : end])
        return match[0] if match else ""


def _mask(match: re.Match[str]) -> str:
    text = match[0]
    if match["blank"]:
        return " " * len(text)
    if literal := match["raw"] or match["literal"]:
        return text[: len(text) - len(literal) + 1] + "_" * (len(literal) - 2) + text[-1]
    return text
