"""The caller's side of one check: it starts workers until the check is through."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from ..runtime.registry import OpLibrary
from ..workers import sanitizers
from ..workers.runner import Death, Runner
from ..workers.unpacking import Parcel
from . import tasks
from .crashes import finding_for
from .report import Finding, Result
from .scripts import Memo, write_script
from .session import Step
from .worker_session import Part, Settings

# Of one call in one check. An op that tests nothing would otherwise take minutes to say so.
_MOST_DEATHS = 12
_COST_OF_A_HANG = 6


@dataclass
class Supervisor:
    runner: Runner
    parcel: Parcel
    settings: Settings
    libraries: list[OpLibrary] = field(default_factory=list)  # Those that workers have loaded.

    def run(self, name: str, on_other: Callable[[str, Any], None] | None = None) -> Result:
        result, finished, deaths = Result(name), set[Part](), Counter[Part]()
        step, part, is_declared = Step(""), Part(), False
        slow = set[Part]()

        def take(finding: Finding) -> None:
            result._take("finding", replace(finding, op=finding.op or (part and part[0]) or None))

        def on_message(kind: str, value: Any) -> None:
            nonlocal step, part, is_declared
            if kind == "step":
                step = value
            elif kind == "part":
                finished.add(part := value)
            elif kind == "is declared":
                is_declared = value
            elif kind == "libraries":
                self.libraries += [library for library in value if library not in self.libraries]
            elif kind == "needs script":
                script = self._script([value[1]], "check", "memory")
                take(replace(value[0], script=script))
            elif kind == "finding":
                take(value)
            elif kind in ("covered", "skipped"):
                result._take(kind, value)
            elif on_other:
                on_other(kind, value)

        while True:
            step, part, is_declared = Step("while it was being loaded"), (), False
            settings = replace(self.settings, finished=frozenset(finished), slow=frozenset(slow))
            task = functools.partial(tasks.run_check, name, self.parcel, settings)
            death = self.runner.run(task, on_message)
            if death is None:
                return result
            if step.patience and death.kind != "died":
                finished.remove(part)
                slow.add(part)
                continue
            if finding := self._finding(result, death, step, is_declared):
                take(finding)
            if not part:
                if name != tasks.SAMPLE:
                    result._take("skipped", "the rest, which that failure stands in the way of")
                return result
            call = part[:2]
            deaths[call] += 1 if death.kind == "died" else _COST_OF_A_HANG
            if deaths[call] >= _MOST_DEATHS:
                finished.add(call)
                result._take("skipped", f"the remaining cases of {call[0]}, after so many failures")

    def _finding(
        self, result: Result, death: Death, step: Step, is_declared: bool
    ) -> Finding | None:
        complaint = sanitizers.read_complaint(death.log, self.libraries)
        known_lines = {finding.where for finding in result.findings if finding.where}
        if complaint and complaint.line in known_lines:
            return None
        memos, needs, check = death.memo or [], step.needs, result.name
        if complaint:
            needs = "check"
        elif needs == "call" and death.kind == "died" and not self._crashes_unaided(memos):
            # Only the guards made it crash. The memory check has them too.
            needs, check = "check", check if check == "sanitizers" else "memory"
        script = self._script(memos, needs, check)
        limit = self.settings.memory_limit
        return finding_for(result.name, death, step, is_declared, limit, complaint, script)

    def _script(self, memos: list[Memo], needs: str, check: str) -> str | None:
        ending = {
            "call": "call(*inputs)",
            "trace": "tf.function(lambda: call(*inputs), autograph=False).get_concrete_function()",
            "check": f"tfops.check(call, *inputs, checks={check!r}, seed={self.settings.seed})",
        }[needs]
        return write_script(memos, self.libraries, ending)

    def _crashes_unaided(self, memos: list[Memo]) -> bool:
        if not memos or memos[0].inputs is None:
            return True
        task = functools.partial(tasks.replay, memos[0], self.parcel, self.libraries, self.settings)
        return self.runner.run(task, lambda *_: None) is not None
