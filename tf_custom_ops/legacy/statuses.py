"""tensorflow::Status became absl::Status, with other members and another enum of codes."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .code import QUALIFIERS, Code
from .fixes import Fix, call_as_function, replace, wrap
from .project import Project

CODES = (
    "OK|CANCELLED|UNKNOWN|INVALID_ARGUMENT|DEADLINE_EXCEEDED|NOT_FOUND|ALREADY_EXISTS|"
    "PERMISSION_DENIED|UNAUTHENTICATED|RESOURCE_EXHAUSTED|FAILED_PRECONDITION|ABORTED|"
    "OUT_OF_RANGE|UNIMPLEMENTED|INTERNAL|UNAVAILABLE|DATA_LOSS"
)
_CODE = rf"{QUALIFIERS}(?<!\w)({CODES})\b(?!\s*\()"
_TENSORFLOWS = r"(::)?((tensorflow|tsl)::)?"
_STATUS = r"\babsl::(\w+::)?Status\b|\btensorflow::Status\b"
_VIEW = r"\b(?:StringPiece|string_view)"
_OLD_ENUM = r"\berrors?::Code\b"


def find_fixes(code: Code, project: Project) -> Iterator[Fix]:
    yield from _ok(code, project)
    yield from _codes(code, project)
    yield from _messages(code, project)


def camel_case(code: str) -> str:
    return code.title().replace("_", "")


def _squeezed(text: str) -> str:
    return re.sub(r"\s", "", text)


def _ok(code: Code, project: Project) -> Iterator[Fix]:
    for match in code.find(rf"{QUALIFIERS}(?<!\w)\w+\s*::\s*OK\b(?=(\s*\()?)", "OK"):
        spelled = _squeezed(match[0])
        if match[1] or spelled.endswith("Status::OK"):
            sure = bool(re.fullmatch(f"{_TENSORFLOWS}Status::OK", spelled)) and (
                "tensorflow" in spelled or not project.declares("Status")
            )
            name = "::absl::OkStatus" if spelled.startswith("::") else "absl::OkStatus"
            edits = (replace(code, match.span(), name),)
            yield Fix("Status::OK()", code, match.end() - 2, edits, (r"\bOK\b", _STATUS), sure)
    for match in code.find(r"(?:\.|->)\s*(OK)(?=\s*\()", "OK"):
        edit = replace(code, (code.receiver_start(match.start()), match.end()), "absl::OkStatus")
        yield Fix("Status::OK()", code, match.start(1), (edit,), (r"\bOK\b", _STATUS))


def _codes(code: Code, project: Project) -> Iterator[Fix]:
    label = "error codes"
    first_arguments = set()
    for call in code.find(rf"(?<!\w)({QUALIFIERS}Status|Create)\b\s*(?:\w+\s*)?[({{]"):
        arguments = code.arguments(call.end() - 1)
        if len(arguments) < 2:
            continue
        first = arguments[0]
        if not re.fullmatch(_CODE, code.masked[slice(*first)]):
            edits = wrap(first, "static_cast<absl::StatusCode>(")
            yield Fix(
                label, code, first.start, edits, (_OLD_ENUM, "Status::Status|construct|Create")
            )
        elif re.fullmatch(f"{_TENSORFLOWS}Status", _squeezed(call[1])):
            first_arguments.add(first.start)

    ours = not project.declares("Status") and not project.declares("error")
    for match in code.find(_CODE):
        spelled = _squeezed(match[0])
        if re.search(r"Status::OK$", spelled):
            continue
        name = "absl::StatusCode::k" + camel_case(match[1])
        is_old = re.fullmatch(rf"{_TENSORFLOWS}errors?::(Code::)?\w+", spelled)
        sure = bool(is_old and ours and match.start() in first_arguments)
        complaint = (rf"{_OLD_ENUM}|\b{match[1]}\b|initializer list", r"\bStatus|\berrors\b")
        yield Fix(
            label, code, match.start(1), (replace(code, match.span(), name),), complaint, sure
        )

    for match in code.find(r"(?:\.|->)\s*(code)\s*\(\s*\)", "code"):
        span = code.receiver_start(match.start()), match.end()
        edits = wrap(span, "static_cast<tensorflow::error::Code>(")
        yield Fix(
            label,
            code,
            match.start(1),
            edits,
            (r"\bStatusCode\b", r"\bCode(_Name)?\b|'(long )?int'"),
        )


def _messages(code: Code, project: Project) -> Iterator[Fix]:
    """The old member gave a reference. A pointer into a copy of the message would dangle."""
    pattern = r"(\.|->)\s*(error_message)\s*\(\s*\)(\s*\.\s*(?:c_str|data)\s*\(\s*\))?"
    for match in code.find(pattern, "error_message"):
        start = code.receiver_start(match.start())
        if match[3]:
            has = project.tensorflow_mentions("absl/status/status.h", "StatusMessageAsCStr")
            function = "absl::StatusMessageAsCStr(" if has else "tsl::NullTerminatedMessage("
            edits = call_as_function(code, match, function, ")")
        elif _goes_into_view(code, start):
            edits = (replace(code, match.span(2), "message"),)
        else:
            edits = (
                replace(code, match.span(2), "message"),
                *wrap((start, match.end()), "std::string("),
            )
            if _is_returned(code, start) and (result := code.result_type(start, r"string\s*(&)")):
                edits += (replace(code, result.span(1), " "),)
        yield Fix("error_message()", code, match.start(2), edits, ("error_message", _STATUS))


def _is_returned(code: Code, start: int) -> bool:
    return code.masked[:start].rstrip().endswith("return")


def _goes_into_view(code: Code, start: int) -> bool:
    before = code.masked[code.statement_at(start).start : start]
    target = re.search(r"(\w+)\s*(\[.*\]\s*)?(=|\.\s*(push|emplace)_back\s*\()\s*\Z", before)
    return bool(
        re.search(rf"{_VIEW}[\s\w]*[({{]\s*\Z", before)
        or (target and re.search(rf"{_VIEW}[>\s&]+{target[1]}\b", code.masked))
        or (_is_returned(code, start) and code.result_type(start, _VIEW))
    )
