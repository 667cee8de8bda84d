"""The elements of string tensors became tstring, which has few of std::string's members."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator

from .code import QUALIFIERS, Code, Span
from .fixes import ANYWHERE, Edit, Fix, call_as_function, insert, receiver_is, replace, wrap
from .project import Project
from .proofs import Proof

ELEMENTS = "string tensors"
TSTRING = "::tensorflow::tstring"
_NO_DATA_TYPE = r"DataTypeToEnum<.*basic_string|(?s:basic_string.*Data Type not supported)"
# What std::string_view has and tstring lacks. Through a view, a write does not compile.
_READERS = r"r?find|find_(?:first|last)(?:_not)?_of|copy|c?r(?:begin|end)|cbegin|cend|compare"
STRING = rf"(?<![\w:]){QUALIFIERS}(?<!\w)string\b(?!\s*(?:::|[({{]))"
_ABSLS_STRCAT = "absl", "absl/strings/str_cat.h"
_TENSORFLOWS_STRCAT = "tensorflow::strings", "tensorflow/core/platform/strcat.h"
_CHECKED_INDEX = (
    "([](auto&& text, size_t index) -> auto& { "
    "static_cast<void>(absl::string_view(text).at(index)); return text[index]; })("
)
_TAKES_ELEMENT_TYPE = re.compile(
    r"(?:(?:\.|->|\btemplate)\s*(?:flat|scalar|vec|matrix|tensor|shaped|flat_\w+_dims|"
    r"unaligned_flat|unaligned_shaped|TypeConstraint)|\b(?:TTypes|DataTypeToEnum))"
    r"\s*<\s*(?:const\s+)?\Z"
)
# Each of these fixes brings the checks for code that a tstring would silently break.
_fix = functools.partial(Fix, ELEMENTS, leads=ELEMENTS)


def find_fixes(code: Code, project: Project) -> Iterator[Fix]:
    yield from _tensor_elements(code, project)
    yield from _element_members(code)
    yield from _ranges(code)
    yield from _results_by_pointer(code)
    yield from _writers(code, project)


def _tensor_elements(code: Code, project: Project) -> Iterator[Fix]:
    for match in code.find(STRING, "string"):
        start, end = match.span()
        before, after = code.masked[max(0, start - 80) : start], code.masked[end : end + 80]
        edits = (as_tstring(code, match.span()),)
        if _TAKES_ELEMENT_TYPE.search(before):
            own = re.search(r"(\w+)\s*<\s*(const\s+)?\Z", before)
            # The user's own class may have a member of that name.
            sure = not (own and project.declares_template(own[1]))
            yield _fix(code, start, edits, ("basic_string",), sure)
        elif re.match(r"\s*const\s*&", after) or (
            re.match(r"\s*&", after) and re.search(r"\bconst\s*\Z", before)
        ):
            # It takes either kind of string, so only a signature that must match needs the edit.
            signature = r"overrid|hides|abstract|no declaration matches|does not match"
            yield _fix(code, start, edits, (signature, "tstring|basic_string"))
        elif re.match(r"\s*(const\s*)?[&*]", after):
            yield _fix(code, start, edits, ("tstring|bind non-const", "basic_string"))
        elif re.search(r"[<(,]\s*\Z", before) and re.match(r"\s*[>),]", after):
            complaint = f"{_NO_DATA_TYPE}|tstring.*basic_string"
            yield _fix(code, start, edits, (complaint,))
            # g++ does not say where the class of a virtual function was instantiated.
            user = re.search(r"(\w+)\s*([<(])[^<>()]*\Z", before)
            if user and user[2] == "<" and project.declares_template(user[1]):
                named = (_NO_DATA_TYPE, rf"\b{user[1]}<")
                yield _fix(code, start, edits, named, scope=ANYWHERE)
            elif user and "REGISTER" in user[1]:
                yield _fix(code, start, edits, (_NO_DATA_TYPE,), scope=ANYWHERE)


def as_tstring(code: Code, span: tuple[int, int]) -> Edit:
    # A bare `string` may be std's, in which case a bare `tstring` would be unknown.
    opened = re.search(r"^using\s+namespace\s+tensorflow\s*;", code.masked[: span[0]], re.M)
    is_bare = opened and code.masked[slice(*span)] == "string"
    return replace(code, span, "tstring" if is_bare else "tensorflow::tstring")


def _element_members(code: Code) -> Iterator[Fix]:
    edits: tuple[Edit, ...]
    for match in code.find(rf"(?:\.|->)\s*(substr|at|front|{_READERS})\s*\("):
        if match[1] == "front":
            edits = (replace(code, (match.start(1), match.end()), "operator[](0"),)
        elif match[1] == "at":
            edits = call_as_function(code, match, _CHECKED_INDEX, ", ")
        else:
            kind = "std::string(" if match[1] == "substr" else "absl::string_view("
            edits = call_as_function(code, match, kind, ").", match.start(1))
        complaint, proofs = (rf"\b{match[1]}\b", "tstring"), (receiver_is(code, match, TSTRING),)
        yield _fix(code, match.start(1), edits, complaint, proofs=proofs)
    for match in code.find(r"(?<![\s+])\s*(\+=)\s*(?=([^;{}]*);)", "+="):
        start, end = code.receiver_start(match.start()), match.end(2)
        if match[2].count("(") != match[2].count(")"):
            continue
        # A std::string takes a character too, which append does not.
        is_text = re.fullmatch(r'"_*"\s*', match[2])
        member = ".append(" if is_text else ".append(std::string() += "
        edits = (replace(code, match.span(), member), insert(end, ")"))
        if code.masked[start - 1 : start] == "*":
            start -= 1
            edits += wrap((start, match.start()), "(")
        # clang++ does not name the type.
        no_operator = (r"\+='.*tstring|no viable overloaded '\+='",)
        proofs = (Proof((start, match.start()), "Is", TSTRING),)
        yield _fix(code, match.start(1), edits, no_operator, proofs=proofs)


def _ranges(code: Code) -> Iterator[Fix]:
    """std::string cuts a length that is too large, such as npos. tstring goes past its end."""
    for match in code.find(r"(?:\.|->)\s*(erase|insert)\s*\("):
        if len(code.arguments(match.end() - 1)) != (2 if match[1] == "erase" else 4):
            continue
        group, is_element = (
            f"a range at {code.path}:{match.start()}",
            receiver_is(code, match, TSTRING),
        )
        function = (
            "([](tensorflow::tstring& text, const auto&... range) -> auto& { "
            f"return text = std::string(text).{match[1]}(range...); }})("
        )
        edits = call_as_function(code, match, function, ", ")
        proofs = (is_element._replace(claim="IsNot"),)
        yield _fix(code, match.start(1), (), proofs=proofs, follows=ELEMENTS, otherwise=group)
        yield _fix(code, match.start(1), edits, follows=group, leads=group)
        mixed = f"This {match[1]} is used on tstring and on other types. Give each its own code"
        yield _fix(code, match.start(1), (), proofs=(is_element,), refusal=mixed, follows=group)


def _results_by_pointer(code: Code) -> Iterator[Fix]:
    """Readers such as ReadNBytes now fill a tstring, so the variable has to be one."""
    declared = {}
    for match in code.find(rf"({STRING})\s+(\w+)\s*;|[(,]\s*&\s*(\w+)(?=\s*[,)])", "string"):
        if match[2]:
            declared[match[2]] = match.span(1)
        elif match[3] in declared:
            edits = (as_tstring(code, declared[match[3]]),)
            yield _fix(code, match.start(3), edits, (r"string ?\*.* to '[\w:]*tstring ?\*",))


def _writers(code: Code, project: Project) -> Iterator[Fix]:
    """Functions that write to a std::string, given an element's address."""
    complaint = (r"tstring ?\*",)
    for match in code.find(r"(?:\.|->)\s*(SerializeToString)\s*\(", "SerializeToString"):
        edits = call_as_function(code, match, "tensorflow::SerializeToTString(", ", ")
        header = "tensorflow/core/platform/protobuf.h"
        yield _fix(code, match.start(1), edits, complaint, header=header)
    for match in code.find(rf"({QUALIFIERS})\b(StrAppend)\s*\(", "StrAppend"):
        target, *parts = code.arguments(match.end() - 1) or [Span(0, 0)]
        if parts and not project.has_own("StrAppend"):
            # TensorFlow's and Abseil's StrCat may write a float with different digits.
            opens_absl = re.search(r"using\s+(namespace\s+absl|absl::StrAppend)\s*;", code.masked)
            is_absl = "absl" in match[1] or (not match[1] and opens_absl)
            scope, header = _ABSLS_STRCAT if is_absl else _TENSORFLOWS_STRCAT
            edits = (
                replace(code, match.span(), "("),
                replace(code, (target.end, parts[0].start), f")->append({scope}::StrCat("),
                insert(parts[-1].end, ")"),
            )
            if is_absl or project.is_tensorflows_scope(match[1]):
                yield _fix(code, match.start(2), edits, complaint, header=header)
