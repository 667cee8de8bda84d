"""tensorflow::Status became absl::Status, which has other members and another enum of codes."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator

from ..assertions import Assertion
from ..fixes import (
    Fix,
    as_function,
    receiver_is,
    replace,
    wrap,
)
from ..reading.code import Code
from ..reading.expressions import (
    PLAIN_NAME,
    QUALIFIERS,
    arguments,
    member_calls,
)
from ..reading.project import Project
from .references import VIEW, is_kept_by_callee

CODES = (
    "OK|CANCELLED|UNKNOWN|INVALID_ARGUMENT|DEADLINE_EXCEEDED|NOT_FOUND|ALREADY_EXISTS|"
    "PERMISSION_DENIED|UNAUTHENTICATED|RESOURCE_EXHAUSTED|FAILED_PRECONDITION|ABORTED|"
    "OUT_OF_RANGE|UNIMPLEMENTED|INTERNAL|UNAVAILABLE|DATA_LOSS"
)
_CODE = rf"{QUALIFIERS}(?<!\w)({CODES})\b(?!\s*\()"
_TENSORFLOWS = r"(::)?((tensorflow|tsl)::)?"
_STATUS = r"\babsl::(\w+::)?Status\b|\btensorflow::Status\b"
_OLD_ENUM = r"\berrors?::Code\b"
_POINTS_INSIDE = r"\s*(\[|\.\s*(c?r?(begin|end)|front|back|at)\b)"


def camel_case(code: str) -> str:
    return code.title().replace("_", "")


def _ok(code: Code, project: Project) -> Iterator[Fix]:
    fix = functools.partial(Fix, "Status::OK()", code, errors=(r"\bOK\b", _STATUS))
    for match in code.find(rf"{QUALIFIERS}(?<!\w)\w+\s*::\s*OK\b(?=(\s*\()?)", "OK"):
        spelled = "".join(match[0].split())
        if match[1] or spelled.endswith("Status::OK"):
            is_certain = bool(re.fullmatch(f"{_TENSORFLOWS}Status::OK", spelled)) and (
                "tensorflow" in spelled or not project.may_shadow("Status")
            )
            name = "::absl::OkStatus" if spelled.startswith("::") else "absl::OkStatus"
            yield fix(match.end() - 2, [replace(code, match.span(), name)], is_certain=is_certain)
    for call in member_calls(code, "OK"):
        if re.fullmatch(PLAIN_NAME, code[call.receiver]):  # The edit deletes the receiver.
            span = call.receiver.start, call.name_span.end
            yield fix(call.at, [replace(code, span, "absl::OkStatus")])


def _codes(code: Code, project: Project) -> Iterator[Fix]:
    fix = functools.partial(Fix, "error codes", code)
    first_arguments = set()
    for match in code.find(rf"(?<!\w)({QUALIFIERS}Status|Create)\b\s*(?:\w+\s*)?[({{]"):
        if len(given := arguments(code, match.end() - 1)) < 2:
            continue
        if not re.fullmatch(_CODE, code[(first := given[0])]):
            edits = wrap(first, "static_cast<absl::StatusCode>(")
            errors = _OLD_ENUM, "Status::Status|construct|Create"
            is_old = Assertion(first, "Is", "::tensorflow::error::Code")
            yield fix(first.start, edits, errors, assertions=[is_old])
        elif re.fullmatch(f"{_TENSORFLOWS}Status", "".join(match[1].split())):
            first_arguments.add(first.start)

    is_shadowed = project.may_shadow("Status") or project.may_shadow("error")
    for match in code.find(_CODE):
        spelled = "".join(match[0].split())
        if _is_tensorflows_code(spelled, match[1], project):
            edit = replace(code, match.span(), f"absl::StatusCode::k{camel_case(match[1])}")
            errors = rf"{_OLD_ENUM}|\b{match[1]}\b|initializer list", r"\bStatus|\berrors\b"
            is_usual = re.fullmatch(rf"{_TENSORFLOWS}errors?::(Code::)?\w+", spelled)
            is_certain = bool(is_usual and not is_shadowed and match.start() in first_arguments)
            yield fix(match.start(1), [edit], errors, is_certain)

    for call in member_calls(code, r"code(?=\s*\(\s*\))"):
        span = call.receiver.start, call.end
        edits = wrap(span, "static_cast<tensorflow::error::Code>(")
        errors = r"\bStatusCode\b", r"\bCode(_Name)?\b|'(long )?int'"
        yield fix(call.at, edits, errors, assertions=[Assertion(span, "Is", "::absl::StatusCode")])


def _is_tensorflows_code(spelled: str, word: str, project: Project) -> bool:
    """The user's own UNKNOWN or INTERNAL has another number, and perhaps another meaning."""
    scope = re.fullmatch(r"(.*?)(errors?::)?(Code::)?\w+", spelled)
    if not scope or not project.is_tensorflows_scope(scope[1]):
        return False
    own = rf"\benum\b[^;{{]*\{{[^}}]*\b{word}\b|\w\s+{word}\s*=|define\s+{word}\b"
    return bool(scope[1] and scope[2]) or not (
        project.contains(own) and (not scope[2] or project.declares_scope(scope[2][:-2]))
    )


def _messages(code: Code, project: Project) -> Iterator[Fix]:
    """error_message() returned a reference to a string, and message() returns a view.

    Most uses need a string, but a pointer or a view into that temporary copy would dangle.
    """
    for call in member_calls(code, r"error_message(?=\s*\(\s*\))"):
        start, is_status = call.receiver.start, receiver_is(call, "::absl::Status")
        fix = functools.partial(Fix, "error_message()", code, call.at, assertions=[is_status])
        errors, view = ("error_message", _STATUS), [replace(code, call.name_span, "message")]
        if pointer := code.after(call.end, r"\s*\.\s*(?:c_str|data)\s*\(\s*\)"):
            has = project.tensorflow_mentions("absl/status/status.h", "StatusMessageAsCStr")
            function = "absl::StatusMessageAsCStr(" if has else "tsl::NullTerminatedMessage("
            yield fix(as_function(call, function, ")", pointer.end()), errors)
        elif _goes_into_view(code, start) or code.after(call.end, _POINTS_INSIDE):
            yield fix(view, errors)
        elif not is_kept_by_callee(code, start, project):
            copy = view + wrap((start, call.end), "std::string(")
            before = code.statement_before(start)
            if "return" in before and (result := code.result_type(start, r"string\s*(&)")):
                copy.append(replace(code, result.span(1), " "))
            if _is_copied_anyway(code, before):
                yield fix(copy, errors)
                continue
            as_view = f"a view at {code.path}:{start}"
            no_view = Assertion((start, call.end), "NoView")
            yield fix(copy, errors, assertions=[is_status, no_view], fallback=as_view)
            yield fix(view, group=as_view)


def _is_copied_anyway(code: Code, before: str) -> bool:
    """`auto` and `?:` would see the type of a NoView assertion, so they are judged by the text."""
    if re.search(r"\bauto\b[\s&]*\w+\s*=\s*\Z", before):
        return True
    is_branch = "?" in before and before.rstrip().endswith(("?", ":"))
    makes_string = re.search(r"\bstring\s+\w+\s*[=({]", before)
    return is_branch and bool(makes_string or not re.search(VIEW, code.masked))


def _goes_into_view(code: Code, start: int) -> bool:
    before = code.statement_before(start)
    target = re.search(r"(\w+)\s*(\[.*\]\s*)?(=|\.\s*(push|emplace)_back\s*\()\s*\Z", before)
    return bool(
        re.search(rf"{VIEW}[\s\w]*[({{]\s*\Z", before)
        or (target and re.search(rf"{VIEW}[>\s&]+{target[1]}\b", code.masked))
        or (before.rstrip().endswith("return") and code.result_type(start, VIEW))
    )


RULES = _ok, _codes, _messages
