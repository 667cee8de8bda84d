"""StringPiece became std::string_view, and lost its own members and some helpers."""

from __future__ import annotations

from collections.abc import Iterator

from .code import QUALIFIERS, Code
from .fixes import Fix, add_include, call_as_function, receiver_is, replace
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


def find_fixes(code: Code, project: Project) -> Iterator[Fix]:
    yield from _view_members(code)
    yield from _parsed_splits(code, project)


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
        complaint = rf"\b{member}\b", _VIEW
        proofs = (receiver_is(code, match, "::std::string_view"),)
        yield Fix(label, code, match.start(1), edits, complaint, header=header, proofs=proofs)
    for match in code.find(rf"{QUALIFIERS}\bStringPiece\s*(?:::\s*)?(Hasher)\b", "Hasher"):
        # It gives the old numbers. Abseil's hash gives other ones in every process.
        edits = (replace(code, match.span(), "tensorflow::StringPieceHasher"),)
        header = "tensorflow/core/platform/hash.h"
        yield Fix(label, code, match.start(1), edits, ("Hasher",), header=header)


def _parsed_splits(code: Code, project: Project) -> Iterator[Fix]:
    pattern = rf"({QUALIFIERS})\b(SplitAndParseAs(?:Ints|Floats))\b"
    for match in code.find(pattern, "SplitAndParse"):
        if project.has_own(match[2]) or not project.is_tensorflows_scope(match[1]):
            continue
        text = (
            "([](absl::string_view text, char delimiter, auto* numbers) { numbers->clear(); "
            "if (!text.empty()) for (absl::string_view part : absl::StrSplit(text, delimiter)) "
            "if (!tensorflow::strings::SafeStringToNumeric(part, &numbers->emplace_back())) "
            "return numbers->pop_back(), false; return true; })"
        )
        parser = add_include(code, "tensorflow/core/platform/numbers.h")
        edits, header = (replace(code, match.span(), text), parser), "absl/strings/str_split.h"
        yield Fix("changed APIs", code, match.start(2), edits, (match[2],), header=header)
