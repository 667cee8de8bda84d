"""StringPiece became std::string_view, and the elements of string tensors became tstring."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .code import QUALIFIERS, Code
from .fixes import Edit, Fix, call_as_function, replace, wrap
from .project import Project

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
    label = "string tensors"
    edits: tuple[Edit, ...]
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
            sure = not (own and project.declares_function(own[1]))
            yield Fix(label, code, start, edits, ("basic_string",), sure)
        elif re.match(r"\s*(const\s*)?[&*]", after):
            yield Fix(label, code, start, edits, ("tstring|bind non-const", "basic_string"))
        elif re.search(r"[<(,]\s*\Z", before) and re.match(r"\s*[>),]", after):
            complaint = (
                "DataTypeToEnum<.*basic_string|Data Type not supported|tstring.*basic_string"
            )
            yield Fix(label, code, start, edits, (complaint,))
    for match in code.find(rf"(\.|->)\s*({_READERS})\s*\("):
        span = code.receiver_start(match.start()), match.start()
        if match[1] == ".":
            edits = wrap(span, "std::string(")
        else:
            edits = call_as_function(code, match, "std::string(", ").", match.start(2))
        yield Fix(label, code, match.start(2), edits, (rf"\b{match[2]}\b", "tstring"))
