"""References to std::string that are bound to a tensor's element, which is now a tstring.

Such code still compiles, but the reference is to a temporary copy. Wherever something could outlive
that copy, an assertion finds out whether the value is a tstring, and the reference becomes one.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..assertions import Assertion, Subject
from ..fixes import Fix
from ..reading.code import Code, Span
from ..reading.expressions import arguments, operand_end
from ..reading.project import Project
from .string_tensors import ELEMENTS, STRING, TSTRING, as_tstring

_REFERENCE = rf"({STRING})\s*(?:const\s*)?&(?!&)"
VIEW = r"\b(?:StringPiece|string_view)\b"
_REFERS = rf"{VIEW}|\bchar\s*(?:const\s*)?\*|iterator\b"
_INSIDE = r"\s*\.\s*(?:data|c_str|c?begin|c?end)\b"
_BEFORE_BODY = re.compile(r"[\s\w]*(?:->[^;{}]*)?\{")
_INITIALISER = re.compile(r"[\s\w]*[:,][\s\w:,<>]+[({]")
_TYPE_NAME = r"[A-Z]\w*|\w+_t|u?int\d*|bool|char|short|long|unsigned|float|double|void"
_Place = tuple[Code, tuple[int, int]]


class _Reference(NamedTuple):
    """A variable, a result or a parameter that must not be bound to a copy."""

    name: str
    types: list[_Place]  # Where its type is spelled. Empty if the type cannot be changed.
    values: list[_Place]  # The expressions that it is bound to.
    of: Subject = "Itself"


def is_kept_by_callee(code: Code, position: int, project: Project) -> bool:
    """Whether the argument at `position` goes to a `const string&` that the function keeps."""
    values = [value for item in _parameters(project) for value in item.values]
    return any(holder is code and start == position for holder, (start, _) in values)


@functools.lru_cache(maxsize=4)
def _all_fixes(project: Project) -> list[Fix]:
    """A function's declaration and its calls may be in different files, so all are read at once."""
    found = [item for code in project.files for item in (*_variables(code), *_casts(code))]
    return [
        fix for item in [*found, *_results(project), *_parameters(project)] for fix in _fixes(item)
    ]


def _fixes(item: _Reference) -> Iterator[Fix]:
    retype = f"{item.name} at {item.types[0][0].path}:{item.types[0][1]}" if item.types else ""
    advice = (
        f"{item.name} would refer to a short-lived copy, since the elements of string tensors are "
        "now tstring and no longer std::string. Declare it as absl::string_view, which takes both"
    )
    for code, span in item.types:
        yield Fix(ELEMENTS, code, span[0], [as_tstring(code, span)], group=retype, triggers=retype)
    for code, span in item.values:
        if _may_be_expression(code[span].strip()):
            fix = functools.partial(Fix, ELEMENTS, code, span[0], [], advice=advice)
            no_element = Assertion(span, "IsNot", TSTRING, item.of)
            yield fix(assertions=[no_element], group=ELEMENTS, fallback=retype)
            if retype:  # Once the reference is to a tstring, a std::string would be copied.
                yield fix(assertions=[no_element._replace(wanted="::std::string")], group=retype)


def _may_be_expression(text: str) -> bool:
    """False for a literal, and for a parameter in the declaration of another overload."""
    return bool(re.fullmatch(r"[\w(*&:][^{#]*(?<=[\w)\]])", text, re.S)) and not re.fullmatch(
        rf"{_TYPE_NAME}|\d.*|[\w:<>,\s]*[\w>][\s&*]+\w+(\s*=.*)?", text, re.S
    )


def _variables(code: Code) -> Iterator[_Reference]:
    for match in code.find(rf"{_REFERENCE}\s*(\w+)\s*(?:=(?!=)|(:)(?!:)|([({{]))\s*", "string"):
        name, is_loop, start = match[2], bool(match[3]), match.end()
        opening = code.enclosing(match.start())
        in_brackets = code.masked[opening] == "("
        if is_loop and in_brackets:
            end = code.closing(opening)
        elif match[4]:
            end = code.closing(match.start(4))
        else:
            end = code.statement_at(start).end - 1
        if in_brackets != is_loop or (match[4] and not code.is_in_function(match.start())):
            continue  # This declares a parameter with a default, or a function.
        rest = code.masked[end : code.closing(code.enclosing(opening) if is_loop else opening)]
        source = re.match(r"\w*", code.masked[start:end])
        is_overwritten = source and source[0] and rf"|\b{source[0]}\b[^;=]*\)\s*\+?=(?!=)"
        escapes = rf"\b{name}{_INSIDE}|&\s*{name}\b|return\s+{name}\s*;{is_overwritten or ''}"
        # A copy that nothing outlives is harmless, and has all of std::string's members.
        if re.search(escapes, rest) or _may_be_viewed(name, rest, code):
            of: Subject = "Element" if is_loop else "Itself"
            yield _Reference(f"`{name}`", [(code, match.span(1))], [(code, (start, end))], of)


def _may_be_viewed(name: str, scope: str, code: Code) -> bool:
    """True if the file uses views at all, or the variable is passed on in code with pointers."""
    is_passed = re.search(rf"\w\s*\((?:[^;()]*,)?\s*{name}\s*[,)]", scope)
    return bool(re.search(VIEW, code.masked) or (is_passed and "*" in scope))


def _casts(code: Code) -> Iterator[_Reference]:
    """A cast to `string*` would read a tstring's bytes as a std::string."""
    pointer = rf"(?:const\s+)?({STRING})\s*(?:const\s*)?\*\s*"
    pattern = rf"reinterpret_cast\s*<\s*{pointer}>\s*(?=\()|\(\s*{pointer}\)\s*"
    for match in code.find(pattern, "string"):
        if match[1] or not code.before(match.start(), r"[\w>)](?<!return)\s*"):
            end = code.closing(match.end()) + 1 if match[1] else operand_end(code, match.end())
            spelled, value = match.span(1 if match[1] else 2), (match.end(), end)
            yield _Reference("This pointer", [(code, spelled)], [(code, value)], "Pointee")


def _body(code: Code, opening: int) -> Span | None:
    """From the end of a function's parameters to the end of its body, if it has one."""
    start = end = code.closing(opening) + 1
    while member := _INITIALISER.match(code.statements, end):
        end = code.closing(member.end() - 1) + 1
    head = _BEFORE_BODY.match(code.statements, end)
    return Span(start, code.closing(head.end() - 1)) if head else None


def _results(project: Project) -> list[_Reference]:
    found: dict[str, _Reference] = {}
    for code in project.files:
        for match in code.find(rf"{_REFERENCE}\s*(?:\w+(?:<[^<>]*>)?::)*(\w+)\s*\(", "string"):
            if code.is_in_function(match.start()):
                continue
            item = found.setdefault(match[2], _Reference(f"The result of {match[2]}", [], []))
            item.types.append((code, match.span(1)))
            if body := _body(code, match.end() - 1):
                returns = re.compile(r"\breturn\b\s*([^;]+);").finditer(code.masked, *body)
                item.values.extend((code, each.span(1)) for each in returns)
    return list(found.values())


class _Parameter(NamedTuple):
    code: Code
    type: tuple[int, int]
    name: str
    head: str  # The code before the function's name.
    opening: int  # The bracket that opens the function's parameters.

    @property
    def body(self) -> str:
        span = _body(self.code, self.opening)
        return self.code[span] if span else ""

    def is_kept_as_view(self) -> bool:
        """Whether a view of the parameter, or a pointer into it, may outlast the call."""
        signature = self.code[self.opening, self.code.closing(self.opening)]
        result = self.head + self.body.partition("{")[0]
        if re.search(_REFERS, result) or re.search(rf"(?:{_REFERS})[\s>]*[*&]", signature):
            return True
        return self._is_stored(rf"{self.name}{_INSIDE}|&\s*{self.name}\s*\[") or self._is_stored(
            rf"{self.name}\s*[;)}}]", rf"{VIEW}[>\s]+"
        )

    def is_kept_as_string(self) -> bool:
        """Whether a `string&` to it outlasts the call. Retyping the parameter would not help."""
        returned = rf"(?:\breturn|[?:])\s*&?\s*{self.name}\s*[;:]"
        return bool(
            re.search(r"\bstring\s*(const\s*)?[&*]", self.head) and re.search(returned, self.body)
        ) or self._is_stored(rf"&?\s*{self.name}\s*[;)}}]", r"\bstring\s*(?:const\s*)?[&*][>\s]*")

    def _is_stored(self, value: str, declared_as: str = r"[*>\w]\s*") -> bool:
        """Whether `value` is assigned to a variable that is declared outside the function."""
        member = r"(?:[:,]\s*(\w+)\s*[({]|(\w+)\s*(?:=|\.\s*(?:push|emplace)_back\s*\())"
        targets = [m[1] or m[2] for m in re.finditer(rf"{member}\s*(?:{value})", self.body)]
        return bool(self.name) and any(
            re.search(rf"{declared_as}\b{target}\s*[;={{]", self.code.masked)
            and not re.search(rf"[\w>][\s*&]+{target}\s*[;={{]", self.body)
            for target in targets
        )


def _parameters(project: Project) -> Iterator[_Reference]:
    found: dict[tuple[str, int], list[_Parameter]] = {}
    for code in project.files:
        for match in code.find(rf"{_REFERENCE}\s*(\w*)\s*(?=[,)=])", "string"):
            opening = code.enclosing(match.start())
            head = code.head_before(opening)
            named = re.search(r"(\w+)\s*(?:=\s*\[[^\]]*\]\s*)?\Z", head)
            if code.masked[opening] == "(" and named:
                index = sum(span.end <= match.start() for span in arguments(code, opening))
                item = _Parameter(code, match.span(1), match[2], head[: named.start()], opening)
                found.setdefault((named[1], index), []).append(item)
    for (function, index), declared in found.items():
        kept_as_string = any(each.is_kept_as_string() for each in declared)
        if kept_as_string or any(each.is_kept_as_view() for each in declared):
            can_change = not kept_as_string and any(each.body for each in declared)
            types: list[_Place] = [(each.code, each.type) for each in declared if can_change]
            values: list[_Place] = [
                (code, span)
                for code in project.files
                for call in code.find(rf"\b{function}(?:\s+\w+)?\s*\(", function)
                for span in arguments(code, call.end() - 1)[index : index + 1]
                if not code.before(call.start(), r"define\s+")
            ]
            yield _Reference(f"Parameter {index + 1} of {function}", types, values)


def _references(code: Code, project: Project) -> Iterator[Fix]:
    return (fix for fix in _all_fixes(project) if fix.code is code)


RULES = (_references,)
