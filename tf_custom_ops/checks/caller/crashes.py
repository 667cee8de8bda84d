"""Turning a worker's death into a finding."""

from __future__ import annotations

import functools

from ...base.fork_server import Death
from ...workers import describe_death
from ...workers.sanitizers import SanitizerError
from ..messages import Advice, Cause, Step, in_style
from ..report import Finding

_SIGNAL_CAUSES: dict[str, Cause] = {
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


def finding_for(
    check: str,
    death: Death,
    step: Step,
    is_declared: bool,
    memory_limit: int,
    error: SanitizerError | None,
) -> Finding:
    ops = [*dict.fromkeys(call.name for call in death.note or [])]
    culprit, cause = " or ".join(ops) or "The function", in_style(step.cause, is_declared)
    found = functools.partial(Finding, check, op=ops[0] if len(ops) == 1 else None, kind=step.kind)
    if error:
        place = f" at {error.line}" if error.line else ""
        message = f"{culprit} was stopped{place}, {step.what}: {error.problem}."
        cause = cause or _SANITIZER_CAUSE
        return found("failed", message, cause, error.line)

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
    message = describe_death(death, culprit, step.what, memory_limit)
    return found(step.level, message, cause, step.where, signal=death.signal)
