"""The elements of string tensors became tstring, which has few of std::string's members."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator

from ..assertions import Assertion
from ..fixes import (
    ANYWHERE,
    Edit,
    Fix,
    as_function,
    insert,
    receiver_is,
    replace,
    wrap,
)
from ..reading.code import Code
from ..reading.expressions import (
    QUALIFIERS,
    function_calls,
    member_calls,
    receiver_start,
)
from ..reading.project import Project

ELEMENTS = "string tensors"
TSTRING = "::tensorflow::tstring"
STRING = rf"(?<![\w:]){QUALIFIERS}(?<!\w)string\b(?!\s*(?:::|[({{]))"

_NO_DATA_TYPE = r"DataTypeToEnum<.*basic_string|(?s:basic_string.*Data Type not supported)"
# These members are called on a string_view, which is safe because a write to a view fails.
_READERS = r"r?find|find_(?:first|last)(?:_not)?_of|copy|c?r(?:begin|end)|cbegin|cend|compare"
_ABSLS_STRCAT = "absl", "absl/strings/str_cat.h"
_TENSORFLOWS_STRCAT = "tensorflow::strings", "tensorflow/core/platform/strcat.h"
_CHECKED_INDEX = (
    "([](auto&& text, size_t index) -> auto& { "
    "static_cast<void>(absl::string_view(text).at(index)); return text[index]; })("
)
_TAKES_ELEMENT_TYPE = (
    r"(?:(?:\.|->|\btemplate)\s*(flat|scalar|vec|matrix|tensor|shaped|flat_\w+_dims|"
    r"unaligned_flat|unaligned_shaped|TypeConstraint)|\b(TTypes|DataTypeToEnum))"
    r"\s*<\s*(?:const\s+)?"
)
# Every fix here triggers the assertions that find code which a tstring would silently break.
_fix = functools.partial(Fix, ELEMENTS, triggers=ELEMENTS)


def as_tstring(code: Code, span: tuple[int, int]) -> Edit:
    # A bare `string` may come from namespace std, and then a bare `tstring` is unknown.
    opened = re.search(r"^using\s+namespace\s+tensorflow\s*;", code[0, span[0]], re.M)
    is_bare = opened and code[span] == "string"
    return replace(code, span, "tstring" if is_bare else "tensorflow::tstring")


def _element_types(code: Code, project: Project) -> Iterator[Fix]:
    for match in code.find(STRING, "string"):
        start, end = match.span()
        fix = functools.partial(_fix, code, start, [as_tstring(code, match.span())])
        if accessor := code.before(start, _TAKES_ELEMENT_TYPE):
            # The user's own class may have a member with that name.
            yield fix(["basic_string"], not project.declares_template(accessor[1] or accessor[2]))
        elif code.after(end, r"\s*&" if code.before(start, r"\bconst\s*") else r"\s*const\s*&"):
            # A const reference takes both kinds of string, unless a signature has to match.
            signature = r"overrid|hides|abstract|no declaration matches|does not match"
            yield fix([signature, "tstring|basic_string"])
        elif code.after(end, r"\s*(const\s*)?[&*]"):
            yield fix(["tstring|bind non-const", "basic_string"])
        elif code.before(start, r"[<(,]\s*") and code.after(end, r"\s*[>),]"):
            yield fix([f"{_NO_DATA_TYPE}|tstring.*basic_string"])
            # g++ does not say where the class of a virtual function was instantiated.
            user = code.before(start, r"(\w+)\s*([<(])[^<>()]*")
            if user and user[2] == "<" and project.declares_template(user[1]):
                yield fix([_NO_DATA_TYPE, rf"\b{user[1]}<"], scope=ANYWHERE)
            elif user and "REGISTER" in user[1]:
                yield fix([_NO_DATA_TYPE], scope=ANYWHERE)


def _members(code: Code, project: Project) -> Iterator[Fix]:
    for call in member_calls(code, f"substr|at|front|{_READERS}"):
        if call.name == "front":
            edits = [replace(code, (call.at, call.opening + 1), "operator[](0")]
        elif call.name == "at":
            edits = as_function(call, _CHECKED_INDEX, ", ")
        else:
            kind = "std::string(" if call.name == "substr" else "absl::string_view("
            edits = as_function(call, kind, ").", call.at)
        errors = rf"\b{call.name}\b", "tstring"
        yield _fix(code, call.at, edits, errors, assertions=[receiver_is(call, TSTRING)])
    for match in code.find(r"(?<![\s+])\s*(\+=)\s*(?=([^;{}]*);)", "+="):
        if match[2].count("(") != match[2].count(")"):
            continue
        # append() does not take a single character, so other values go through a std::string.
        member = ".append(" if re.fullmatch(r'"_*"\s*', match[2]) else ".append(std::string() += "
        edits = [replace(code, match.span(), member), insert(match.end(2), ")")]
        start = receiver_start(code, match.start())
        if code[start - 1, start] == "*":
            start -= 1
            edits += wrap((start, match.start()), "(")
        no_operator = r"\+='.*tstring|no viable overloaded '\+='"  # clang++ names no type.
        is_element = Assertion((start, match.start()), "Is", TSTRING)
        yield _fix(code, match.start(1), edits, [no_operator], assertions=[is_element])


def _ranges(code: Code, project: Project) -> Iterator[Fix]:
    """std::string clamps a length that is too large, such as npos, but tstring overruns."""
    for call in member_calls(code, "erase|insert"):
        if len(call.arguments) != (2 if call.name == "erase" else 4):
            continue
        clamped, is_element = f"a range at {code.path}:{call.at}", receiver_is(call, TSTRING)
        function = (
            "([](tensorflow::tstring& text, const auto&... range) -> auto& { "
            f"return text = std::string(text).{call.name}(range...); }})("
        )
        is_other = is_element._replace(claim="IsNot")
        yield _fix(code, call.at, [], assertions=[is_other], group=ELEMENTS, fallback=clamped)
        yield _fix(
            code, call.at, as_function(call, function, ", "), group=clamped, triggers=clamped
        )
        advice = f"This {call.name} is used on tstring and on other types. Give each its own code"
        yield _fix(code, call.at, [], assertions=[is_element], advice=advice, group=clamped)


def _output_parameters(code: Code, project: Project) -> Iterator[Fix]:
    """Readers such as ReadNBytes now fill a tstring, so the variable has to be one."""
    declared = {}
    for match in code.find(rf"({STRING})\s+(\w+)\s*;|[(,]\s*&\s*(\w+)(?=\s*[,)])", "string"):
        if match[2]:
            declared[match[2]] = match.span(1)
        elif match[3] in declared:
            edit = as_tstring(code, declared[match[3]])
            yield _fix(code, match.start(3), [edit], [r"string ?\*.* to '[\w:]*tstring ?\*"])


def _writers(code: Code, project: Project) -> Iterator[Fix]:
    """These functions write to a std::string, so they no longer take an element's address."""
    fix = functools.partial(_fix, code, errors=[r"tstring ?\*"])
    for call in member_calls(code, "SerializeToString"):
        edits = as_function(call, "tensorflow::SerializeToTString(", ", ")
        yield fix(call.at, edits, header="tensorflow/core/platform/protobuf.h")
    for call in function_calls(code, "StrAppend", "StrAppend"):
        if len(call.arguments) < 2 or project.declares("StrAppend"):
            continue
        # TensorFlow's and Abseil's StrCat may write a float with different digits.
        opens_absl = re.search(r"using\s+(namespace\s+absl|absl::StrAppend)\s*;", code.masked)
        is_absl = "absl" in call.prefix or (not call.prefix and opens_absl)
        scope, header = _ABSLS_STRCAT if is_absl else _TENSORFLOWS_STRCAT
        target, *parts = call.arguments
        edits = [
            replace(code, (call.start, call.opening + 1), "("),
            replace(code, (target.end, parts[0].start), f")->append({scope}::StrCat("),
            insert(parts[-1].end, ")"),
        ]
        if is_absl or project.is_tensorflows_scope(call.prefix):
            yield fix(call.at, edits, header=header)


RULES = _element_types, _members, _ranges, _output_parameters, _writers
