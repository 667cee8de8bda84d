"""Telling a call that hangs from one that was given a great deal of work.

A call with a huge count or size first gets a short time limit. If it runs out, the next worker
repeats the call with ever larger numbers. Where the time grows with them, the op is only slow.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from dataclasses import replace

from ..worker import Call, Part, Step, WorkerSession
from .basic import Mutation

_SHARE_OF_TIMEOUT = 0.1
_CLEARLY_SLOW_SECONDS = 0.03
# Any loop whose length depends on a number is slow well before this.
_LARGEST_FACTOR = 2.0**40


class Pacer:
    """Sets the time limits for one part of a check, which mutates `original` in one way."""

    def __init__(
        self, session: WorkerSession, part: Part, original: Call, step: Callable[[Mutation], Step]
    ) -> None:
        self._session, self._original, self._step = session, original, step
        self._has_run_out = part in session.settings.slow
        self._usual_seconds: float | None = None
        self._slow_from: dict[str, float] = {}

    def begin(self, mutation: Mutation) -> bool:
        """Announces the step. Returns False for a call that is too slow, but does not hang."""
        step, growth = self._step(mutation), mutation.growth
        if growth and self._has_run_out:
            if growth.factor >= self._find_slow_factor(mutation):
                return False
        elif growth:
            seconds = max(_SHARE_OF_TIMEOUT * self._session.settings.timeout, 10 * self._usual())
            step = replace(step, short_limit=min(seconds, self._session.settings.timeout))
        self._session.step(step)
        return True

    def _usual(self) -> float:
        if self._usual_seconds is None:
            self._session.step(Step("on the sample"))
            self._usual_seconds = self._seconds(self._original)
        return self._usual_seconds

    def _find_slow_factor(self, mutation: Mutation) -> float:
        growth = mutation.growth
        assert growth
        slow, factor = max(_CLEARLY_SLOW_SECONDS, 3 * self._usual()), 2.0
        while growth.series not in self._slow_from and factor < min(growth.factor, _LARGEST_FACTOR):
            if smaller := growth.at(factor):
                self._session.step(self._step(smaller))
                # The second run shows that the first was not merely interrupted.
                if all(self._seconds(smaller.call) > slow for _ in range(2)):
                    self._slow_from[growth.series] = factor
                    self._session.skip(
                        f"{smaller.call.name} on very large values of {growth.subject}, since "
                        "its work grows with them"
                    )
            factor *= 1.25 if factor < 64 else 2  # The work may grow exponentially.
        return self._slow_from.get(growth.series, float("inf"))

    def _seconds(self, call: Call) -> float:
        """The smaller of wall and CPU time.

        Other programs inflate the first, spinning the second.
        """
        self._session.reset_timer()
        tensors = call.tensors()
        with self._session.attributing_crashes_to([call]), contextlib.suppress(Exception):
            clock, processor = time.perf_counter(), time.process_time()
            call.apply(tensors)
            return min(time.perf_counter() - clock, time.process_time() - processor)
        return 0.0
