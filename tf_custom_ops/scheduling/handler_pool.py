"""The settings of TensorFlow's RunHandlerPool, of which a process has one, and its gate."""

from __future__ import annotations

import bisect
import contextlib
import itertools
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from ..base.errors import Error
from ..toolchain import machine

# With one spare thread, an urgent request often finds it busy with a long block. More than two only
# compete for the cores.
_SPARE_THREADS = 2

_lock = threading.Lock()
# The "inter" and "intra" thread counts, once the first runner sets them.
_sizes: dict[str, int] = {}
_gate: Gate | None = None
_process: int | None = None


@dataclass(order=True)
class _Ticket:
    rank: int  # Minus the priority, so that the first in order is the most urgent.
    number: int
    admitted: threading.Event = field(default_factory=threading.Event, compare=False)


class Gate:
    """Lets at most one request per core run at a given priority or higher. Further ones wait.

    The pool cannot interrupt a request, which holds an inter-op thread from its first op to its
    last. If batch work took all those threads, an urgent request would wait for one to end.
    """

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


def join_pool(given: Any) -> tuple[Any, Gate]:
    """A session's ConfigProto that keeps all work on the pool, and the pool's gate."""
    global _gate, _process
    refuse_after_fork()
    config = tf.compat.v1.ConfigProto()
    if given is not None:
        if not isinstance(given, type(config)):
            raise TypeError(f"config must be a tf.compat.v1.ConfigProto, not {given!r}")
        config.CopyFrom(given)
    if conflict := _conflicting_setting(config):
        raise Error(f"{conflict}, so priorities would have no effect. Remove that setting.")

    with _lock:
        _sizes.update(_choose_sizes(config))
        _process = os.getpid()
        _gate = _gate or Gate(max(1, _sizes["inter"] - _SPARE_THREADS))
    config.inter_op_parallelism_threads = _sizes["inter"]
    config.intra_op_parallelism_threads = _sizes["intra"]
    config.device_count["GPU"] = 0
    config.allow_soft_placement = True
    # The kernels of a function that is not inlined get the device's ordinary pool.
    config.graph_options.optimizer_options.do_function_inlining = True
    config.graph_options.rewrite_options.min_graph_nodes = -1
    return config, _gate


def refuse_after_fork() -> None:
    if _process not in (None, os.getpid()):
        raise Error("The RunHandlerPool has no threads after a fork: use the spawn method")


def _conflicting_setting(config: Any) -> str | None:
    if config.use_per_session_threads:
        return "use_per_session_threads turns the RunHandlerPool off"
    if config.inter_op_parallelism_threads < 0:
        return "A negative inter_op_parallelism_threads runs ops on the caller's thread"
    if config.session_inter_op_thread_pool:
        return "session_inter_op_thread_pool puts other pools in the RunHandlerPool's place"
    if config.experimental.executor_type not in ("", "DEFAULT") or config.experimental.use_tfrt:
        return "With executor_type or use_tfrt, ops bypass the RunHandlerPool"
    if os.environ.get("TF_RUN_HANDLER_USE_SUB_THREAD_POOL", "").lower() == "true":
        return "TF_RUN_HANDLER_USE_SUB_THREAD_POOL has threads serve the requests in turn"
    return None


def _choose_sizes(config: Any) -> dict[str, int]:
    cores = machine.usable_cores()
    # Inter-op threads also run Shard's blocks, so the spare ones replace intra-op threads.
    defaults = {"inter": cores + _SPARE_THREADS, "intra": max(1, cores - _SPARE_THREADS)}
    chosen = {}
    for kind, default in defaults.items():
        field, variable = f"{kind}_op_parallelism_threads", f"TF_NUM_{kind.upper()}OP_THREADS"
        # In TensorFlow, the variable overrides the config.
        forced = machine.threads_in_environment(variable)
        asked = getattr(config, field)
        if asked < 0:
            raise Error(f"{field} cannot be negative")
        chosen[kind] = _sizes.get(kind) or forced or asked or default
        if asked and asked != chosen[kind]:
            decider = "the first PriorityRunner" if _sizes else variable
            raise Error(
                f"{field} is {asked}, but the process has one RunHandlerPool, and {decider} has "
                f"set it to {chosen[kind]}"
            )
    return chosen
