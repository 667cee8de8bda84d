"""Finding calls, and where the expressions in and around them start and end."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .code import Code, Span

_KEYWORDS = "return|else|do|case|throw|if|while|for|switch|and|or|not"
# The namespaces before a name, such as "::tensorflow::".
QUALIFIERS = rf"(?:(?<![\w:>])::\s*)?(?:\b(?!(?:{_KEYWORDS})\b)\w+\s*::\s*)*"
# An expression whose evaluation has no effect, such as "this->status_".
PLAIN_NAME = r"(?:[\w\s.:]|->)*"

_OPERAND = r"[&*\s]*(?:[\w:]+|\()"
_POSTFIX = r"\s*(?:(?:\.|->)\s*(?:template\s+)?\w+|(?:<[\w:,\s]*>\s*)?\(|\[)"
# The commas between template arguments do not separate a call's arguments.
_TEMPLATE_ARGUMENTS = re.compile(r"(?<=\w)<(?:[\w:,*&\s]|<[\w:,*&\s]*>)*>(?=\s*(?:[({*&]|::))")


class Call:
    """A call such as `receiver.name(arguments)`. Its `prefix` is ".", "->" or its namespaces."""

    def __init__(self, code: Code, match: re.Match[str]) -> None:
        self.code, self.prefix, self.name = code, match[1], match[2]
        self.start, self.name_span = match.start(), Span(*match.span(2))
        self.at, self.opening = match.start(2), match.end() - 1
        self.arguments = arguments(code, self.opening)
        self.end = min(code.closing(self.opening) + 1, len(code.text))

    @property
    def receiver(self) -> Span:
        return Span(receiver_start(self.code, self.start), self.start)


def member_calls(code: Code, names: str) -> Iterator[Call]:
    return (Call(code, match) for match in code.find(rf"(\.|->)\s*({names})\s*\("))


def function_calls(code: Code, names: str, keyword: str = "") -> Iterator[Call]:
    return (Call(code, match) for match in code.find(rf"({QUALIFIERS})\b({names})\s*\(", keyword))


def arguments(code: Code, opening: int) -> list[Span]:
    """The arguments in the bracket at `opening`, without the spaces around them."""
    spans, position, end = [], opening + 1, code.closing(opening)
    start = position
    while position <= end:
        if position == end or code.masked[position] == ",":
            text = code[start, position]
            if text.strip():
                spans.append(Span(position - len(text.lstrip()), start + len(text.rstrip())))
            start = position + 1
        elif code.masked[position] in "([{":
            position = min(code.closing(position), end - 1)
        elif template := _TEMPLATE_ARGUMENTS.match(code.masked, position, end):
            position = template.end() - 1
        position += 1
    return spans


def operand_end(code: Code, start: int) -> int:
    """The end of the operand that follows a C-style cast."""
    end = start
    while step := code.after(end, _POSTFIX if end > start else _OPERAND):
        end = code.closing(step.end() - 1) + 1 if step[0][-1] in "([" else step.end()
    return end


def receiver_start(code: Code, dot: int) -> int:
    """The start of the expression before `dot`, such as the `a` of `a[i]->b<T>().c`."""
    start = dot
    while True:
        end = _skip_spaces_back(code, start)
        if (last := code[end - 1, end]) in (")", "]", "}"):
            opening = code.enclosing(end - 1)
            before = _skip_spaces_back(code, opening)
            word = _word_before(code, before)
            is_condition = start != dot and code.masked[start] in "([" and _is_keyword(word)
            if is_condition or (last == "}" and (start != dot or not word)):
                return start
            start = _template_start(code, before) or opening
            continue
        word = _word_before(code, end)
        is_macro_name = code.before(end, rf"define\s+{word}")
        if is_macro_name and start == end:  # What looked like a call is the macro's parameters.
            return len(code.masked) - len(code.masked[code.closing(start) + 1 :].lstrip())
        if not word or _is_keyword(word) or is_macro_name:
            return start
        start = end - len(word)
        before = _skip_spaces_back(code, start)
        if _word_before(code, before) == "template":
            before = _skip_spaces_back(code, before - len("template"))
        if not (link := code.before(before, r"\.|->|::|##")):
            return start
        start = link.start()


def _template_start(code: Code, end: int) -> int | None:
    """The "<" of the template arguments that end at `end`. None for a comparison's ">"."""
    start = code.enclosing(end - 1, "<", ">") if code[end - 1, end] == ">" else 0
    return start if start and re.fullmatch(r"[\w:<>,*&\s]*", code[start, end]) else None


def _skip_spaces_back(code: Code, position: int) -> int:
    """Does not move if that would enter a directive on an earlier line."""
    end = len(code[0, position].rstrip())
    line = code[code.masked.rfind("\n", 0, end) + 1, end]
    return position if "\n" in code[end, position] and line.lstrip().startswith("#") else end


def _word_before(code: Code, end: int) -> str:
    match = code.before(end, r"\b\w+")
    return match[0] if match else ""


def _is_keyword(word: str) -> bool:
    return word in _KEYWORDS.split("|")
