"""Running one check to its end. Each crash or hang becomes a finding, and a new worker goes on."""

from __future__ import annotations

import functools
from collections import Counter
from dataclasses import dataclass, field, replace

from ...base.fork_server import Death, ForkServer
from ...runtime.registry import OpLibrary
from ...workers import Payload, describe_death, sanitizers
from ...workers.sanitizers import SanitizerError
from .. import messages, tasks
from ..messages import Advice, Cause, Part, SavedCall, Settings, Skipped, Step, in_style, record
from ..report import Finding, Result
from ..suite import SAMPLE, SANITIZERS
from .scripts import write_script

# A check gives up on an op call after this many crashes, and a hang counts as several. An op that
# validates nothing would otherwise take minutes to check.
_MOST_DEATHS = 12
_COST_OF_A_HANG = 6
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


@dataclass
class _Progress:
    """What the current worker last said that it was doing."""

    step: Step = field(default_factory=lambda: Step("while it was being loaded"))
    part: Part = ()
    is_declared: bool = False


@dataclass
class Supervisor:
    server: ForkServer
    payload: Payload
    settings: Settings
    libraries: list[OpLibrary] = field(default_factory=list)  # Those that workers have loaded.
    sample: messages.SampleRan | None = None

    def run(self, name: str) -> Result:
        result, finished, slow, deaths = Result(name), set[Part](), set[Part](), Counter[Part]()
        while True:
            now = _Progress()
            settings = replace(self.settings, finished=frozenset(finished), slow=frozenset(slow))
            task = functools.partial(tasks.run_check, name, self.payload, settings)
            receive = functools.partial(self._receive, result, finished, now)
            death = self.server.run(task, receive, memory_limit=settings.memory_limit)
            if death is None:
                return result
            if now.step.short_limit and death.kind != "died":
                finished.remove(now.part)
                slow.add(now.part)
                continue
            if finding := self._finding(result, death, now):
                receive(finding)
            if not now.part:
                if name != SAMPLE:
                    record(result, Skipped("the rest, which that failure stands in the way of"))
                return result
            call = now.part[:2]
            deaths[call] += 1 if death.kind == "died" else _COST_OF_A_HANG
            if deaths[call] >= _MOST_DEATHS:
                finished.add(call)
                record(result, Skipped(f"the remaining cases of {call[0]}, after so many failures"))

    def _receive(self, result: Result, begun: set[Part], now: _Progress, message: object) -> None:
        if isinstance(message, messages.NeedsScript):
            script = self._script([message.call], "check", "memory")
            message = replace(message.finding, script=script)
        if isinstance(message, Finding):
            record(result, replace(message, op=message.op or next(iter(now.part), None) or None))
        elif isinstance(message, (messages.Covered, Skipped)):
            record(result, message)
        elif isinstance(message, Step):
            now.step = message
        elif isinstance(message, messages.PartBegun):
            now.part = message.part
            begun.add(message.part)
        elif isinstance(message, messages.OpStyle):
            now.is_declared = message.is_declared
        elif isinstance(message, messages.LibrariesLoaded):
            self.libraries += [new for new in message.libraries if new not in self.libraries]
        else:
            assert isinstance(message, messages.SampleRan)
            self.sample = message

    def _finding(self, result: Result, death: Death, now: _Progress) -> Finding | None:
        error = sanitizers.read_error(death.log, self.libraries)
        known_lines = {finding.where for finding in result.findings if finding.where}
        if error and error.line in known_lines:
            return None
        calls, needs, check = death.note or [], now.step.needs, result.name
        if error:
            needs = "check"
        elif needs == "call" and death.kind == "died" and not self._crashes_unguarded(calls):
            # Only the guard pages made the call crash, so the script runs a check that has them.
            needs, check = "check", check if check == SANITIZERS else "memory"
        limit = self.settings.memory_limit
        finding = _finding_for(result.name, death, now.step, now.is_declared, limit, error)
        return replace(finding, script=self._script(calls, needs, check))

    def _script(self, calls: list[SavedCall], needs: str, check: str) -> str | None:
        ending = {
            "call": "call(*inputs)",
            "trace": "tf.function(lambda: call(*inputs), autograph=False).get_concrete_function()",
            "check": f"tfops.check(call, *inputs, checks={check!r}, seed={self.settings.seed})",
        }[needs]
        return write_script(calls, self.libraries, ending)

    def _crashes_unguarded(self, calls: list[SavedCall]) -> bool:
        if not calls or calls[0].inputs is None:
            return True
        task = functools.partial(
            tasks.replay, calls[0], self.payload, self.libraries, self.settings
        )
        return bool(self.server.run(task, lambda _: None, memory_limit=self.settings.memory_limit))


def _finding_for(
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
