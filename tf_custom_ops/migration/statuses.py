"""tensorflow::Status became absl::Status, with other members and another enum of codes."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator

from .code import PLAIN_NAME, QUALIFIERS, Code
from .fixes import Edit, Fix, call_as_function, receiver_is, replace, wrap
from .project import Project
from .proofs import Proof
from .references import is_kept_by_callee

CODES = (
    "OK|CANCELLED|UNKNOWN|INVALID_ARGUMENT|DEADLINE_EXCEEDED|NOT_FOUND|ALREADY_EXISTS|"
    "PERMISSION_DENIED|UNAUTHENTICATED|RESOURCE_EXHAUSTED|FAILED_PRECONDITION|ABORTED|"
    "OUT_OF_RANGE|UNIMPLEMENTED|INTERNAL|UNAVAILABLE|DATA_LOSS"
)
_CODE = rf"{QUALIFIERS}(?<!\w)({CODES})\b(?!\s*\()"
_TENSORFLOWS = r"(::)?((tensorflow|tsl)::)?"
_STATUS = r"\babsl::(\w+::)?Status\b|\btensorflow::Status\b"
_VIEW = r"\b(?:StringPiece|string_view)"
_POINTS_INSIDE = re.compile(r"\s*(\[|\.\s*(c?r?(begin|end)|front|back|at)\b)")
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
        start = code.receiver_start(match.start())
        if re.fullmatch(PLAIN_NAME, code.masked[start : match.start()]):  # A call must not be lost.
            edit = replace(code, (start, match.end()), "absl::OkStatus")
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
            complaint = _OLD_ENUM, "Status::Status|construct|Create"
            proofs = (Proof(first, "Is", "::tensorflow::error::Code"),)
            yield Fix(label, code, first.start, edits, complaint, proofs=proofs)
        elif re.fullmatch(f"{_TENSORFLOWS}Status", _squeezed(call[1])):
            first_arguments.add(first.start)

    ours = not project.declares("Status") and not project.declares("error")
    for match in code.find(_CODE):
        spelled = _squeezed(match[0])
        if not _names_tensorflows_code(spelled, match[1], project):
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
            proofs=(Proof(span, "Is", "::absl::StatusCode"),),
        )


def _names_tensorflows_code(spelled: str, word: str, project: Project) -> bool:
    """The user's own UNKNOWN or INTERNAL has another number, and perhaps another meaning."""
    scope = re.fullmatch(r"(.*?)(errors?::)?(Code::)?\w+", spelled)
    if not scope or not project.is_tensorflows_scope(scope[1]):
        return False
    return bool(scope[1] and scope[2]) or not (
        project.has_enumerator(word) and (not scope[2] or project.has_scope(scope[2][:-2]))
    )


def _messages(code: Code, project: Project) -> Iterator[Fix]:
    """The old member gave a reference. A pointer into a copy of the message would dangle."""
    pattern = r"(\.|->)\s*(error_message)\s*\(\s*\)(\s*\.\s*(?:c_str|data)\s*\(\s*\))?"
    for match in code.find(pattern, "error_message"):
        start, is_status = (
            code.receiver_start(match.start()),
            receiver_is(code, match, "::absl::Status"),
        )
        fix = functools.partial(Fix, "error_message()", code, match.start(2), proofs=(is_status,))
        complaint, view = ("error_message", _STATUS), (replace(code, match.span(2), "message"),)
        if match[3]:
            has = project.tensorflow_mentions("absl/status/status.h", "StatusMessageAsCStr")
            function = "absl::StatusMessageAsCStr(" if has else "tsl::NullTerminatedMessage("
            yield fix(call_as_function(code, match, function, ")"), complaint)
        elif _goes_into_view(code, start) or _POINTS_INSIDE.match(code.masked, match.end()):
            yield fix(view, complaint)
        elif not is_kept_by_callee(code, start, project):
            copy: tuple[Edit, ...] = (*view, *wrap((start, match.end()), "std::string("))
            before = code.masked[code.statement_at(start).start : start]
            if "return" in before and (result := code.result_type(start, r"string\s*(&)")):
                copy += (replace(code, result.span(1), " "),)
            if _is_copied_anyway(code, before):
                yield fix(copy, complaint)
                continue
            as_view = f"a view at {code.path}:{start}"
            proofs = is_status, Proof((start, match.end()), "NoView")
            yield fix(copy, complaint, proofs=proofs, otherwise=as_view)
            yield fix(view, follows=as_view)


def _is_copied_anyway(code: Code, before: str) -> bool:
    """`before` is the statement up to the message. These places cannot take a proof's own type."""
    if re.search(r"\bauto\b[\s&]*\w+\s*=\s*\Z", before):
        return True
    is_branch = "?" in before and before.rstrip().endswith(("?", ":"))
    makes_string = re.search(r"\bstring\s+\w+\s*[=({]", before)
    return is_branch and bool(makes_string or not re.search(_VIEW, code.masked))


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
