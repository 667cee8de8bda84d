"""Turning a worker's death into a finding."""

from __future__ import annotations

import re
import signal

from ..isolation.runner import Death
from ..isolation.sanitizers import Complaint
from .report import Finding
from .session import Step

_LINES_QUOTED = 3
_LONGEST_QUOTE = 300
_SIGNAL_CAUSES = {
    "SIGSEGV": "an index outside a tensor; a null pointer, which is what an empty tensor has; or "
    "a C++ exception that leaves Compute.",
    "SIGFPE": "an integer division by zero.",
    "SIGABRT": "a failed CHECK, such as flat<T>() with another type or matrix<T>() with another "
    "rank; an uncaught exception; or a damaged heap.",
}
_SANITIZER_CAUSE = "an index, size or conversion that is not checked on the way to that line."
_TIMESTAMP = re.compile(r"^(F\d{4}[\d :.]+|[\d :.-]+: F )")
_TELLING_LINE = re.compile(
    r"^(F\d{4} |tfops: )|: F |Check failed|what\(\)|terminate|free\(\)|corrupt"
)


def finding_for(
    check: str,
    death: Death,
    step: Step,
    memory_limit: int,
    complaint: Complaint | None,
    script: str | None,
) -> Finding:
    culprit = " or ".join(dict.fromkeys(memo.name for memo in death.memo or [])) or "The function"
    cause = step.cause
    if complaint:
        place = f" at {complaint.line}" if complaint.line else ""
        message = f"{culprit} was stopped{place}, {step.what}: {complaint.problem}."
        cause = cause or _SANITIZER_CAUSE
        return Finding(check, "failed", message, cause, complaint.line, script=script)

    if death.kind == "time":
        cause = cause or "a loop that never ends, or a wait for a task that cannot start."
        cause += " If it is only slow, raise timeout."
    elif death.kind == "memory":
        cause = (cause or "a size that is not bounded.") + " If it needs that, raise memory_limit."
    elif death.signal:
        cause = cause or _SIGNAL_CAUSES.get(death.signal, "damaged memory, or another process.")
    else:
        cause = cause or "exit() where OP_REQUIRES should report an error."
    message = describe(death, culprit, step.what, memory_limit)
    return Finding(
        check, step.level, message, cause, step.where, signal=death.signal, script=script
    )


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
