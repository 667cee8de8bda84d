"""A C++ file, with its comments and literals hidden so that patterns match only code."""

from __future__ import annotations

import bisect
import enum
import functools
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ...base.text import read_text

_HIDDEN = re.compile(
    r"""(?P<blank> //(?:\\\r?\n|[^\r\n])* | /\*.*?(?:\*/|\Z) | \\[ \t]*\r?\n )
      | (?<!\w)(?:u8|[uUL])?R(?P<raw>"(?P<tag>[^\s()\\]{0,16})\(.*?\)(?P=tag)")
      | (?<![\w.])\d[\w.]*'[\w.']*  # The quotes in 1'000'000 do not start a literal.
      | (?P<literal> "(?:\\\r?\n|\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' )""",
    re.S | re.X,
)
_DIRECTIVE = re.compile(r"^[^\S\n]*#[^\S\n]*(?P<verb>\w*)(?P<rest>[^\n]*)", re.M)
_INCLUDE_GUARD = re.compile(
    r"\s*#\s*(?:pragma\s+once\s*#\s*)?(?:ifndef|if\s*!\s*defined)[\s(]+(\w+)[\s)]*#\s*define\s+\1\b"
)
_CUDA_CONDITION = re.compile(r"\b(GOOGLE_CUDA|TENSORFLOW_USE_ROCM|__CUDACC__|__NVCC__)\b")
_BRACKET = re.compile(r"[()\[\]{}]")


class Compiled(enum.IntEnum):
    """Which builds compile a piece of code, to judge by the #if lines around it."""

    ALWAYS = 0
    WITH_CUDA = 1
    PERHAPS = 2


class Span(NamedTuple):
    start: int
    end: int

    def holds(self, position: int) -> bool:
        return self.start <= position < self.end


class Code:
    """`masked` is `text` with spaces for comments and line continuations, and underscores inside
    literals. A position means the same in both, and `code[span]` is a slice of `masked`.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.file = path, read_text(path)
        self.text = self.file.text
        self.masked = _HIDDEN.sub(_mask, self.text)
        self.directives = list(_DIRECTIVE.finditer(self.masked))
        self.line_end = "\r\n" if "\r\n" in self.text else "\n"

    def __getitem__(self, span: tuple[int, int]) -> str:
        return self.masked[slice(*span)]

    def find(self, pattern: str, keyword: str = "") -> Iterator[re.Match[str]]:
        """A file that lacks `keyword` is skipped, which spares most files a slow search."""
        return re.finditer(pattern, self.masked) if keyword in self.masked else iter(())

    def before(self, position: int, pattern: str) -> re.Match[str] | None:
        """Matches `pattern` to the code that ends at `position`."""
        return re.compile(rf"(?:{pattern})\Z").search(self.masked, position - 500, position)

    def after(self, position: int, pattern: str) -> re.Match[str] | None:
        return re.compile(pattern).match(self.masked, position)

    @functools.cached_property
    def statements(self) -> str:
        """`masked` with spaces for the preprocessor's lines."""
        return _DIRECTIVE.sub(lambda line: " " * len(line[0]), self.masked)

    @functools.cached_property
    def line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def line_of(self, position: int) -> int:
        return bisect.bisect_right(self.line_starts, position)

    def compiled(self, position: int) -> Compiled:
        return self._conditions[bisect.bisect_left(self._conditions, (position + 1,)) - 1][1]

    @functools.cached_property
    def _conditions(self) -> list[tuple[int, Compiled]]:
        """The condition that holds from the end of each directive on."""
        conditions = [(0, Compiled.ALWAYS)]
        nested: list[Compiled] = []
        guard = _INCLUDE_GUARD.match(self.masked)
        for line in self.directives:
            verb, rest = line["verb"], line["rest"]
            if verb.startswith(("el", "endif")) and nested:
                nested.pop()
            if guard and verb.startswith("if") and line.start() < guard.end():
                nested.append(Compiled.ALWAYS)
            elif verb.startswith(("if", "el")):
                cuda = _CUDA_CONDITION.search(rest) and "!" not in rest and "ndef" not in verb
                nested.append(Compiled.WITH_CUDA if cuda else Compiled.PERHAPS)
            conditions.append((line.end(), max(nested, default=Compiled.ALWAYS)))
        return conditions

    def statement_at(self, position: int) -> Span:
        end = self.masked.find(";", position)
        return Span(self.masked.rfind(";", 0, position) + 1, end + 1 or len(self.masked))

    def statement_before(self, position: int) -> str:
        return self[self.statement_at(position).start, position]

    def head_before(self, opening: int) -> str:
        """The part of a declaration before its bracket, such as "class A : B" or "int Sum"."""
        return re.split(r"[;{}]", self.statements[max(0, opening - 500) : opening])[-1]

    def result_type(self, position: int, pattern: str) -> re.Match[str] | None:
        """Matches `pattern` to the result type of the function that contains `position`."""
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

    def enclosing(self, position: int, openers: str = "([{", closers: str = ")]}") -> int:
        """The position of the innermost bracket that is open at `position`, or 0."""
        depth = 0
        for at in range(position - 1, -1, -1):
            depth += (self.masked[at] in closers) - (self.masked[at] in openers)
            if depth < 0:
                return at
        return 0

    def is_in_function(self, position: int) -> bool:
        """False for a position directly in a class, a namespace or the file."""
        opening = self.enclosing(position)
        head = self.head_before(opening)
        return bool(opening) and not re.search(r"\b(class|struct|namespace|extern)\b[^()]*\Z", head)


def _mask(match: re.Match[str]) -> str:
    text = match[0]
    if match["blank"]:
        return " " * len(text)
    if literal := match["raw"] or match["literal"]:
        return text[: len(text) - len(literal) + 1] + "_" * (len(literal) - 2) + text[-1]
    return text


def words(*texts: str) -> set[str]:
    return set(re.findall(r"\w+", " ".join(texts)))


def reachable(names: Iterable[str], text_of: Callable[[str], str]) -> set[str]:
    """`names`, the names that their texts mention, the names that those mention, and so on."""
    found = newest = set(names)
    while newest := words(*map(text_of, newest)) - found:
        found = found | newest
    return found
