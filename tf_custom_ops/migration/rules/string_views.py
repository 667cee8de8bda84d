"""StringPiece became std::string_view, and lost its own members and some helpers."""

from __future__ import annotations

from collections.abc import Iterator

from ..fixes import (
    Fix,
    add_include,
    as_function,
    receiver_is,
    replace,
)
from ..reading.code import Code
from ..reading.expressions import (
    QUALIFIERS,
    member_calls,
)
from ..reading.project import Project

_LABEL = "StringPiece members"
# The text that replaces each member, ahead of the receiver, and the header that the text needs.
_MEMBERS = {
    "contains": ("absl::StrContains(", "absl/strings/match.h"),
    "starts_with": ("absl::StartsWith(", "absl/strings/match.h"),
    "ends_with": ("absl::EndsWith(", "absl/strings/match.h"),
    "Consume": ("absl::ConsumePrefix(&", "absl/strings/strip.h"),
    "ToString": ("std::string(", ""),
    "as_string": ("std::string(", ""),
    "set": ("", ""),
    "clear": ("", ""),
}
_SPLIT_AND_PARSE = (
    "([](absl::string_view text, char delimiter, auto* numbers) { numbers->clear(); "
    "if (!text.empty()) for (absl::string_view part : absl::StrSplit(text, delimiter)) "
    "if (!tensorflow::strings::SafeStringToNumeric(part, &numbers->emplace_back())) "
    "return numbers->pop_back(), false; return true; })"
)


def _members(code: Code, project: Project) -> Iterator[Fix]:
    for call in member_calls(code, "|".join(_MEMBERS)):
        function, header = _MEMBERS[call.name]
        comma = ", " if call.arguments else ""
        edits = as_function(call, function, comma if function else " = absl::string_view(")
        errors = rf"\b{call.name}\b", "string_view|StringPiece"
        is_view = receiver_is(call, "::std::string_view")
        yield Fix(_LABEL, code, call.at, edits, errors, header=header, assertions=[is_view])
    for match in code.find(rf"{QUALIFIERS}\bStringPiece\s*(?:::\s*)?(Hasher)\b", "Hasher"):
        # This hasher gives the old numbers, while Abseil's differ from one process to the next.
        edit = replace(code, match.span(), "tensorflow::StringPieceHasher")
        header = "tensorflow/core/platform/hash.h"
        yield Fix(_LABEL, code, match.start(1), [edit], ["Hasher"], header=header)


def _split_and_parse(code: Code, project: Project) -> Iterator[Fix]:
    for match in code.find(rf"({QUALIFIERS})\b(SplitAndParseAs(?:Ints|Floats))\b", "SplitAndParse"):
        if not project.declares(match[2]) and project.is_tensorflows_scope(match[1]):
            edits = [replace(code, match.span(), _SPLIT_AND_PARSE)]
            edits.append(add_include(code, "tensorflow/core/platform/numbers.h"))
            header = "absl/strings/str_split.h"
            yield Fix("changed APIs", code, match.start(2), edits, [match[2]], header=header)


RULES = _members, _split_and_parse
