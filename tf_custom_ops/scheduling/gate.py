"""Decides when a request goes to the RunHandlerPool.

The pool cannot interrupt a request, which holds an inter-op thread from its first op to its last.
If batch work took them all, an urgent request would wait for one of those to end. So at most one
request per core runs at a given priority or higher, and the pool has threads to spare.
"""

from __future__ import annotations

import bisect
import contextlib
import itertools
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass(order=True)
class _Ticket:
    rank: int  # Minus the priority, so that the first in order is the most urgent.
    number: int
    admitted: threading.Event = field(default_factory=threading.Event, compare=False)


class Gate:
    def __init__(self, width: int) -> None:
        self._width = width
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._waiting: list[_Ticket] = []
        self._running: list[_Ticket] = []

    @contextlib.contextmanager
    def turn(self, priority: int, seconds: float | None) -> Iterator[bool]:
        """Waits until a request may run. Yields False if the time ran out first."""
        ticket = _Ticket(-priority, next(self._numbers))
        try:
            with self._lock:
                bisect.insort(self._waiting, ticket)
                self._admit()
            yield ticket.admitted.wait(seconds)
        finally:
            with self._lock:
                for tickets in (self._running, self._waiting):
                    if ticket in tickets:
                        tickets.remove(ticket)
                self._admit()

    def _admit(self) -> None:
        while self._waiting:
            first = self._waiting[0]
            if sum(ticket.rank <= first.rank for ticket in self._running) >= self._width:
                return
            self._running.append(self._waiting.pop(0))
            first.admitted.set()
