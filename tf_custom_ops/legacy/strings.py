"""StringPiece became std::string_view, and the elements of string tensors became tstring."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .code import QUALIFIERS, Code
from .fixes import ANYWHERE, Edit, Fix, add_include, call_as_function, insert, replace, wrap
from .project import Project

_ELEMENTS = "string tensors"
_NO_DATA_TYPE = r"DataTypeToEnum<.*basic_string|(?s:basic_string.*Data Type not supported)"
_VIEW = r"string_view|StringPiece"
# The function that stands for each member, and its header.
_VIEW_MEMBERS = {
    "contains": ("absl::StrContains(", "absl/strings/match.h"),
    "starts_with": ("absl::StartsWith(", "absl/strings/match.h"),
    "ends_with": ("absl::EndsWith(", "absl/strings/match.h"),
    "Consume": ("absl::ConsumePrefix(&", "absl/strings/strip.h"),
    "ToString": ("std::string(", ""),
    "as_string": ("std::string(", ""),
}
# What std::string has and tstring lacks, of the members that change nothing.
_READERS = r"substr|r?find|find_(?:first|last)(?:_not)?_of|at|front|copy|c?r(?:begin|end)|compare"
_STRING = rf"(?<![\w:]){QUALIFIERS}(?<!\w)string\b(?!\s*(?:::|[({{]))"
_TAKES_ELEMENT_TYPE = re.compile(
    r"(?:(?:\.|->|\btemplate)\s*(?:flat|scalar|vec|matrix|tensor|shaped|flat_\w+_dims|"
    r"unaligned_flat|unaligned_shaped|TypeConstraint)|\b(?:TTypes|DataTypeToEnum))"
    r"\s*<\s*(?:const\s+)?\Z"
)


def find_fixes(code: Code, project: Project) -> Iterator[Fix]:
    yield from _view_members(code)
    yield from _tensor_elements(code, project)
    yield from _element_members(code)
    yield from _results_by_pointer(code)
    yield from _parsed_splits(code)


def _view_members(code: Code) -> Iterator[Fix]:
    label = "StringPiece members"
    for match in code.find(rf"(?:\.|->)\s*({'|'.join(_VIEW_MEMBERS)}|set|clear)\s*\("):
        member = match[1]
        if member in _VIEW_MEMBERS:
            function, header = _VIEW_MEMBERS[member]
            between = ", " if code.arguments(match.end() - 1) else ""
            edits = call_as_function(code, match, function, between)
        else:
            edits, header = call_as_function(code, match, "", " = absl::string_view("), ""
        yield Fix(label, code, match.start(1), edits, (rf"\b{member}\b", _VIEW), header=header)
    for match in code.find(rf"{QUALIFIERS}\bStringPiece\s*(?:::\s*)?(Hasher)\b", "Hasher"):
        edits = (replace(code, match.span(), "absl::Hash<absl::string_view>"),)
        yield Fix(label, code, match.start(1), edits, ("Hasher",), header="absl/hash/hash.h")


def _tensor_elements(code: Code, project: Project) -> Iterator[Fix]:
    opened = re.search(r"^using\s+namespace\s+tensorflow\s*;", code.masked, re.M)
    for match in code.find(_STRING, "string"):
        start, end = match.span()
        before, after = code.masked[max(0, start - 80) : start], code.masked[end : end + 80]
        # A bare `string` may be std's, in which case a bare `tstring` would be unknown.
        is_bare = match[0] == "string" and opened is not None and opened.start() < start
        edits = (replace(code, match.span(), "tstring" if is_bare else "tensorflow::tstring"),)
        if _TAKES_ELEMENT_TYPE.search(before):
            own = re.search(r"(\w+)\s*<\s*(const\s+)?\Z", before)
            # The user's own class may have a member of that name.
            sure = not (own and project.declares_template(own[1]))
            yield Fix(_ELEMENTS, code, start, edits, ("basic_string",), sure)
        elif re.match(r"\s*(const\s*)?[&*]", after):
            yield Fix(_ELEMENTS, code, start, edits, ("tstring|bind non-const", "basic_string"))
        elif re.search(r"[<(,]\s*\Z", before) and re.match(r"\s*[>),]", after):
            complaint = f"{_NO_DATA_TYPE}|tstring.*basic_string"
            yield Fix(_ELEMENTS, code, start, edits, (complaint,))
            # g++ does not say where the class of a virtual function was instantiated.
            user = re.search(r"(\w+)\s*([<(])[^<>()]*\Z", before)
            if user and user[2] == "<" and project.declares_template(user[1]):
                named = (_NO_DATA_TYPE, rf"\b{user[1]}<")
                yield Fix(_ELEMENTS, code, start, edits, named, scope=ANYWHERE)
            elif user and "REGISTER" in user[1]:
                yield Fix(_ELEMENTS, code, start, edits, (_NO_DATA_TYPE,), scope=ANYWHERE)


def _element_members(code: Code) -> Iterator[Fix]:
    edits: tuple[Edit, ...]
    for match in code.find(rf"(\.|->)\s*({_READERS})\s*\("):
        span = code.receiver_start(match.start()), match.start()
        if match[1] == ".":
            edits = wrap(span, "std::string(")
        else:
            edits = call_as_function(code, match, "std::string(", ").", match.start(2))
        yield Fix(_ELEMENTS, code, match.start(2), edits, (rf"\b{match[2]}\b", "tstring"))
    for match in code.find(r"(?<![\s+])\s*(\+=)\s*(?=([^;{}]*);)", "+="):
        start, end = code.receiver_start(match.start()), match.end(2)
        if match[2].count("(") != match[2].count(")"):
            continue
        member = ".push_back(" if re.fullmatch(r"'_+'\s*", match[2]) else ".append("
        edits = (replace(code, match.span(), member), insert(end, ")"))
        if code.masked[start - 1 : start] == "*":
            edits += wrap((start - 1, match.start()), "(")
        # clang++ does not name the type.
        complaint = (r"\+='.*tstring|no viable overloaded '\+='",)
        yield Fix(_ELEMENTS, code, match.start(1), edits, complaint)


def _results_by_pointer(code: Code) -> Iterator[Fix]:
    """Readers such as ReadNBytes now fill a tstring, so the variable has to be one."""
    declared = {}
    for match in code.find(rf"({_STRING})\s+(\w+)\s*;|[(,]\s*&\s*(\w+)(?=\s*[,)])", "string"):
        if match[2]:
            declared[match[2]] = match.span(1)
        elif match[3] in declared:
            edits = (replace(code, declared[match[3]], "tensorflow::tstring"),)
            yield Fix(
                _ELEMENTS, code, match.start(3), edits, (r"string ?\*.* to '[\w:]*tstring ?\*",)
            )


def _parsed_splits(code: Code) -> Iterator[Fix]:
    for match in code.find(rf"{QUALIFIERS}\b(SplitAndParseAs(Ints|Floats))\b", "SplitAndParse"):
        parse = "SimpleAtoi" if match[2] == "Ints" else "SimpleAtof"
        text = (
            "([](absl::string_view text, char delimiter, auto* numbers) { numbers->clear(); "
            "if (!text.empty()) for (absl::string_view part : absl::StrSplit(text, delimiter)) "
            f"if (!absl::{parse}(part, &numbers->emplace_back())) "
            "return numbers->pop_back(), false; return true; })"
        )
        edits = replace(code, match.span(), text), add_include(code, "absl/strings/numbers.h")
        header = "absl/strings/str_split.h"
        yield Fix("changed APIs", code, match.start(1), edits, (match[1],), header=header)
