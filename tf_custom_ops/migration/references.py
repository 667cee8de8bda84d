"""References to std::string that are given a tensor's element, which is a tstring now.

Such code still compiles, but the reference is to a copy that soon ends. Wherever something could
outlive the copy, the compiler is asked whether the reference gets a tstring, and it becomes one.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from .code import Code, Span
from .fixes import Fix
from .project import Project
from .proofs import Proof, Subject
from .strings import ELEMENTS, STRING, TSTRING, as_tstring

_REFERENCE = rf"({STRING})\s*(?:const\s*)?&(?!&)"
_VIEW = r"\b(?:StringPiece|string_view)\b"
_REFERS = rf"{_VIEW}|\bchar\s*(?:const\s*)?\*|iterator\b"
_INSIDE = r"\s*\.\s*(?:data|c_str|c?begin|c?end)\b"
_BEFORE_BODY = re.compile(r"[\s\w]*(?:->[^;{}]*)?\{")
_INITIALISER = re.compile(r"[\s\w]*[:,][\s\w:,<>]+[({]")
_TYPE_NAME = r"[A-Z]\w*|\w+_t|u?int\d*|bool|char|short|long|unsigned|float|double|void"
_ADVICE = "Declare it as absl::string_view, which refers to either kind of string"


@dataclass
class _Reference:
    """A variable, a result or a parameter: where its type is spelled, and what it is given."""

    name: str
    types: list[tuple[Code, Span]] = field(default_factory=list)  # Empty if it cannot be changed.
    values: list[tuple[Code, Span]] = field(default_factory=list)
    of: Subject = "Itself"


def find_fixes(code: Code, project: Project) -> Iterator[Fix]:
    return (fix for fix in _all_fixes(project) if fix.code is code)


def is_kept_by_callee(code: Code, position: int, project: Project) -> bool:
    """Whether the argument there goes to a `const string&` that something may outlive."""
    return any(
        holder is code and span.start == position
        for item in _parameters(project.files, project)
        for holder, span in item.values
    )


@functools.lru_cache(maxsize=4)
def _all_fixes(project: Project) -> list[Fix]:
    files = [code for code in project.files if "string" in code.masked]
    found = [item for code in files for item in (*_variables(code), *_casts(code))]
    found += [*_results(files), *_parameters(files, project)]
    return [fix for item in found for fix in _fixes(item)]


def _fixes(item: _Reference) -> Iterator[Fix]:
    values = [(code, span) for code, span in item.values if _may_be_element(code, span)]
    change = f"{item.name} at {item.types[0][0].path}:{item.types[0][1]}" if item.types else ""
    danger = (
        f"{item.name} would refer to a short-lived copy, since the elements of string tensors are "
        f"tstring now and no longer std::string. {_ADVICE}"
    )
    for code, span in item.types:
        edits = (as_tstring(code, span),)
        yield Fix(ELEMENTS, code, span.start, edits, follows=change, leads=change)
    for code, span in values:
        check = functools.partial(Fix, ELEMENTS, code, span.start, (), refusal=danger)
        proof = Proof(span, "IsNot", TSTRING, item.of)
        yield check(proofs=(proof,), follows=ELEMENTS, otherwise=change)
        if change:
            yield check(proofs=(proof._replace(wanted="::std::string"),), follows=change)


def _may_be_element(code: Code, span: Span) -> bool:
    """Also false for what is no expression, such as a parameter of another overload."""
    text = code.masked[slice(*span)].strip()
    return bool(re.fullmatch(r"[\w(*&:][^{#]*(?<=[\w)\]])", text, re.S)) and not re.fullmatch(
        rf"{_TYPE_NAME}|\d.*|[\w:<>,\s]*[\w>][\s&*]+\w+(\s*=.*)?", text, re.S
    )


def _variables(code: Code) -> Iterator[_Reference]:
    pattern = rf"{_REFERENCE}\s*(\w+)\s*(?:=(?!=)|(:)(?!:)|([({{]))\s*"
    for match in code.find(pattern):
        name, start = match[2], match.end()
        opening = code.enclosing(match.start())
        in_brackets = code.masked[opening] == "("
        if match[3] and in_brackets:
            end = code.closing(opening)
        elif match[4]:
            end = code.closing(match.start(4))
        else:
            end = code.statement_at(start).end - 1
        if in_brackets != bool(match[3]) or (match[4] and not code.is_in_function(match.start())):
            continue  # It is a parameter with a default, or a function.
        rest = code.masked[end : code.closing(code.enclosing(opening) if match[3] else opening)]
        source = re.match(r"\w*", code.masked[start:end])
        is_overwritten = source and source[0] and rf"|\b{source[0]}\b[^;=]*\)\s*\+?=(?!=)"
        escapes = rf"\b{name}{_INSIDE}|&\s*{name}\b|return\s+{name}\s*;{is_overwritten or ''}"
        # Where nothing outlives the copy, it can stay one, with all of std::string's members.
        if re.search(escapes, rest) or _may_be_viewed(name, rest, code):
            places = [(code, Span(*match.span(1)))], [(code, Span(start, end))]
            yield _Reference(f"`{name}`", *places, "Element" if match[3] else "Itself")


def _may_be_viewed(name: str, scope: str, code: Code) -> bool:
    """A view may be taken anywhere, or inside a function that the variable is passed to."""
    is_passed = re.search(rf"\w\s*\((?:[^;()]*,)?\s*{name}\s*[,)]", scope)
    return bool(re.search(_VIEW, code.masked) or (is_passed and "*" in scope))


def _casts(code: Code) -> Iterator[_Reference]:
    """These would read a tstring's bytes as a std::string."""
    pointer = rf"(?:const\s+)?({STRING})\s*(?:const\s*)?\*\s*"
    for match in code.find(rf"reinterpret_cast\s*<\s*{pointer}>\s*(?=\()|\(\s*{pointer}\)\s*"):
        before = code.masked[: match.start()].rstrip()
        if match[1] or not re.search(r"[\w>)](?<!return)\Z", before[-7:]):
            end = code.closing(match.end()) + 1 if match[1] else code.operand_end(match.end())
            places = (
                [(code, Span(*match.span(1 if match[1] else 2)))],
                [(code, Span(match.end(), end))],
            )
            yield _Reference("This pointer", *places, "Pointee")


def _body(code: Code, opening: int) -> Span | None:
    """From the end of a function's parameters to the end of its body, if it has one."""
    start = end = code.closing(opening) + 1
    while member := _INITIALISER.match(code.statements, end):
        end = code.closing(member.end() - 1) + 1
    head = _BEFORE_BODY.match(code.statements, end)
    return Span(start, code.closing(head.end() - 1)) if head else None


def _results(files: list[Code]) -> list[_Reference]:
    found: dict[str, _Reference] = {}
    for code in files:
        for match in code.find(rf"{_REFERENCE}\s*(?:\w+(?:<[^<>]*>)?::)*(\w+)\s*\("):
            if code.is_in_function(match.start()):
                continue
            item = found.setdefault(match[2], _Reference(f"The result of {match[2]}"))
            item.types.append((code, Span(*match.span(1))))
            if body := _body(code, match.end() - 1):
                returns = re.compile(r"\breturn\b\s*([^;]+);").finditer(code.masked, *body)
                item.values += [(code, Span(*each.span(1))) for each in returns]
    return list(found.values())


@dataclass(frozen=True)
class _Parameter:
    code: Code
    type: Span
    name: str
    head: str  # What stands before the function's name.
    opening: int

    @property
    def body(self) -> str:
        span = _body(self.code, self.opening)
        return self.code.masked[slice(*span)] if span else ""

    def is_kept_as_view(self) -> bool:
        """Whether a view of it or a pointer into it may outlast the call."""
        signature = self.code.masked[self.opening : self.code.closing(self.opening)]
        result = self.head + self.body.partition("{")[0]
        if re.search(_REFERS, result) or re.search(rf"(?:{_REFERS})[\s>]*[*&]", signature):
            return True
        return self._is_stored(rf"{self.name}{_INSIDE}|&\s*{self.name}\s*\[") or self._is_stored(
            rf"{self.name}\s*[;)}}]", rf"{_VIEW}[>\s]+"
        )

    def is_kept_as_string(self) -> bool:
        """Such a reference would be to a copy even if the parameter were a tstring."""
        returned = rf"(?:\breturn|[?:])\s*&?\s*{self.name}\s*[;:]"
        return bool(
            re.search(r"\bstring\s*(const\s*)?[&*]", self.head) and re.search(returned, self.body)
        ) or self._is_stored(rf"&?\s*{self.name}\s*[;)}}]", r"\bstring\s*(?:const\s*)?[&*][>\s]*")

    def _is_stored(self, value: str, declared_as: str = r"[*>\w]\s*") -> bool:
        """Whether `value` goes to a variable of that type from outside the function."""
        member = r"(?:[:,]\s*(\w+)\s*[({]|(\w+)\s*(?:=|\.\s*(?:push|emplace)_back\s*\())"
        targets = [m[1] or m[2] for m in re.finditer(rf"{member}\s*(?:{value})", self.body)]
        return bool(self.name) and any(
            re.search(rf"{declared_as}\b{target}\s*[;={{]", self.code.masked)
            and not re.search(rf"[\w>][\s*&]+{target}\s*[;={{]", self.body)
            for target in targets
        )


def _parameters(files: list[Code], project: Project) -> Iterator[_Reference]:
    found: dict[tuple[str, int], list[_Parameter]] = {}
    for code in files:
        for match in code.find(rf"{_REFERENCE}\s*(\w*)\s*(?=[,)=])"):
            opening = code.enclosing(match.start())
            head = re.split(r"[;{}]", code.statements[max(0, opening - 300) : opening])[-1]
            named = re.search(r"(\w+)\s*(?:=\s*\[[^\]]*\]\s*)?\Z", head)
            if code.masked[opening] == "(" and named:
                index = sum(span.end <= match.start() for span in code.arguments(opening))
                spelled = Span(*match.span(1))
                parameter = _Parameter(code, spelled, match[2], head[: named.start()], opening)
                found.setdefault((named[1], index), []).append(parameter)
    for (function, index), declared in found.items():
        is_lost = any(each.is_kept_as_string() for each in declared)
        if is_lost or any(each.is_kept_as_view() for each in declared):
            can_change = not is_lost and any(each.body for each in declared)
            yield _Reference(
                f"Parameter {index + 1} of {function}",
                [(each.code, each.type) for each in declared if can_change],
                [
                    (code, span)
                    for code in project.files
                    for call in code.find(rf"\b{function}(?:\s+\w+)?\s*\(", function)
                    for span in code.arguments(call.end() - 1)[index : index + 1]
                    if not re.search(r"define\s+\Z", code.masked[: call.start()][-20:])
                ],
            )
