"""Turning a worker's death into a finding."""

from __future__ import annotations

import functools
import re
import signal

from ..workers.runner import Death
from ..workers.sanitizers import Complaint
from .advice import Advice, in_style
from .report import Finding
from .session import Step

_LINES_QUOTED = 3
_LONGEST_QUOTE = 300
_SIGNAL_CAUSES: dict[str, str | Advice] = {
    "SIGSEGV": Advice(
        "an index outside a tensor; a null pointer, which is what an empty tensor has; or a C++ "
        "exception that leaves Compute.",
        "an index outside a tensor, a list or a buffer of your own. With debug=True, an index "
        "outside a tensor is an error that names it.",
    ),
    "SIGFPE": "an integer division by zero.",
    "SIGABRT": Advice(
        "a failed CHECK, such as flat<T>() with another type or matrix<T>() with another rank; an "
        "uncaught exception; or a damaged heap.",
        "a failed assert, an exception inside a noexcept function, or a damaged stack or heap.",
    ),
}
_EXIT_CAUSE = Advice(
    "exit() where OP_REQUIRES should report an error.",
    "exit() where ctx.Require should report an error.",
)
_SANITIZER_CAUSE = "an index, size or conversion that is not checked on the way to that line."
_TIMESTAMP = re.compile(r"^(F\d{4}[\d :.]+|[\d :.-]+: F )")
_TELLING_LINE = re.compile(
    r"^(F\d{4} |tfops: )|: F |Check failed|what\(\)|terminate|free\(\)|corrupt"
)


def finding_for(
    check: str,
    death: Death,
    step: Step,
    is_declared: bool,
    memory_limit: int,
    complaint: Complaint | None,
    script: str | None,
) -> Finding:
    ops = [*dict.fromkeys(memo.name for memo in death.memo or [])]
    culprit, cause = " or ".join(ops) or "The function", in_style(step.cause, is_declared)
    found = functools.partial(
        Finding, check, script=script, op=ops[0] if len(ops) == 1 else None, kind=step.kind
    )
    if complaint:
        place = f" at {complaint.line}" if complaint.line else ""
        message = f"{culprit} was stopped{place}, {step.what}: {complaint.problem}."
        cause = cause or _SANITIZER_CAUSE
        return found("failed", message, cause, complaint.line)

    if death.kind == "time":
        cause = cause or "a loop that never ends, or a wait for a task that cannot start."
        cause += " If it is only slow, raise timeout."
    elif death.kind == "memory":
        cause = (cause or "a size that is not bounded.") + " If it needs that, raise memory_limit."
    elif death.signal:
        usual = _SIGNAL_CAUSES.get(death.signal, "damaged memory, or another process.")
        cause = cause or in_style(usual, is_declared)
    else:
        cause = cause or in_style(_EXIT_CAUSE, is_declared)
    message = describe(death, culprit, step.what, memory_limit)
    return found(step.level, message, cause, step.where, signal=death.signal)


def describe(death: Death, culprit: str, when: str, memory_limit: int) -> str:
    if death.kind == "time":
        seen = f"did not return in {death.seconds:g} s"
    elif death.kind == "memory":
        seen = f"took over {memory_limit >> 20} MiB of memory"
    elif death.signal:
        seen = f"crashed with {death.signal} ({signal.strsignal(-death.status)})"
    else:
        seen = f"ended the process with status {death.status}"
    return "\n".join([f"{culprit} {seen} {when}.", *_quoted(death)])


def _quoted(death: Death) -> list[str]:
    lines = [line.strip() for line in death.log.splitlines() if line.strip()]
    telling = [line for line in lines if _TELLING_LINE.search(line)]
    if not telling and death.kind == "died" and not death.signal:
        telling = lines[-_LINES_QUOTED:]
    quotes = [
        f"I{line[len('tfops: i') :]}."
        if line.startswith("tfops: it ")
        else f"It printed: {_TIMESTAMP.sub('', line)[:_LONGEST_QUOTE]}"
        for line in telling
    ]
    return list(dict.fromkeys(quotes))[:_LINES_QUOTED]  # Each thread may have said the same.
