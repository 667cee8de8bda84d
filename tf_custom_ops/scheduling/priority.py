"""`tfops.PriorityRunner`, which keeps a session for each traced form of its model."""

from __future__ import annotations

import numbers
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from concurrent import futures
from typing import Any, NamedTuple, NoReturn

import tensorflow as tf

from ..base.errors import Error
from ..runtime import registry, tf_private
from .handler_pool import join_pool, refuse_after_fork
from .models import as_function, load_if_path, optional_parameters, trace_and_bind
from .program import Program

_MOST_PROGRAMS = 32
_PRIORITIES = range(-(2**31), 2**31)  # The pool compares them as C ints.
# A longer timeout would overflow TensorFlow's nanoseconds, and counts as none.
_LONGEST_TIMEOUT = 1e8


class _Default(int):
    """Distinguishes a priority that was left out from an explicit 0."""


_DEFAULT_PRIORITY = _Default(0)


class _Call(NamedTuple):
    function: Any
    inputs: list[tf.Tensor]
    outputs: list[tf.Tensor]


class PriorityRunner:
    """Runs a model on TensorFlow's RunHandlerPool, where urgent requests overtake the others.

    It can be called from many threads. It works on the model's own variables and tables, so it
    sees later updates. As a context manager, it closes itself.

    Args:
        model: A `tf.function`, a concrete function, a Keras model, another callable, a loaded
            SavedModel, or the folder of one.
        signature: The name of the SavedModel's signature to run. By default the model itself is
            called, or "serving_default" if it cannot be.
        config: A `tf.compat.v1.ConfigProto`. The first runner's thread counts size the pool.

    Raises:
        tfops.Error: A setting would keep work off the pool.
    """

    def __init__(self, model: Any, *, signature: str | None = None, config: Any = None) -> None:
        _require_eager()
        self._model = load_if_path(model)  # The model keeps its signatures' variables alive.
        self._function = as_function(self._model, signature)
        self._optional = optional_parameters(self._function)
        self._config, self._gate = join_pool(config)
        self._programs: OrderedDict[tuple[int, ...], Program] = OrderedDict()
        self._seeding = tf_private.seeding()
        self._lock, self._building = threading.Lock(), threading.Lock()

    def __call__(
        self,
        /,
        *inputs: Any,
        priority: int = _DEFAULT_PRIORITY,
        timeout: float | None = None,
        **named: Any,
    ) -> Any:
        """Returns what the model returns, as tensors.

        Args:
            inputs: The model's positional arguments.
            priority: Higher runs first.
            timeout: Seconds for the whole call, with any waiting and tracing.
            named: The model's keyword arguments.

        Raises:
            tf.errors.DeadlineExceededError: The time ran out. A request that had started may
                still run to its end.
            tfops.Error: `priority` or `timeout` could be meant for the model's own parameter.
        """
        _require_eager()
        if not isinstance(priority, numbers.Integral) or int(priority) not in _PRIORITIES:
            raise Error(f"priority must be a whole number that fits 32 bits, not {priority!r}")
        if timeout is not None and not (isinstance(timeout, numbers.Real) and float(timeout) >= 0):
            raise Error(f"timeout must be None or a number of seconds from 0 up, not {timeout!r}")
        given = {"priority": priority is not _DEFAULT_PRIORITY, "timeout": timeout is not None}
        for name, is_given in given.items():
            if is_given and self._optional.get(name, -1) >= len(inputs):
                raise Error(
                    f"Both the model and the PriorityRunner have a parameter named {name}. Pass "
                    "the model's by position, or wrap the model in a function that renames it."
                )
        refuse_after_fork()
        function = self._function
        if function is None:
            raise Error("This PriorityRunner is closed")
        if timeout is None or timeout > _LONGEST_TIMEOUT:
            call = self._run(function, inputs, named, int(priority), _Deadline(None))
        else:
            deadline = _Deadline(float(timeout))
            call = deadline.wait_for(
                lambda: self._run(function, inputs, named, int(priority), deadline)
            )
        # Record the call on this thread's tapes, which would otherwise treat the results as
        # constants.
        tf_private.record_call(*call, _refuse_gradient)
        return tf_private.pack_outputs(call.function, call.outputs)

    def close(self) -> None:
        """Frees the sessions and lets go of the model. Calls under way finish first."""
        with self._lock:
            self._model = self._function = None
            self._programs.clear()

    def __enter__(self) -> PriorityRunner:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, function: Any, inputs: Any, named: Any, priority: int, end: _Deadline) -> _Call:
        traced, arguments, captured = trace_and_bind(function, inputs, named)
        tensors = [*arguments, *captured]
        shared = {
            position: tensor
            for position, tensor in enumerate(tensors)
            if position >= len(arguments) or tensor.dtype == tf.resource
        }
        self._follow_set_seed()
        program = self._program(traced, shared)
        with self._gate.turn(priority, end.remaining()) as is_admitted:
            if not is_admitted:
                raise end.error()
            outputs = program.run(tensors, priority, end.remaining())
        return _Call(traced, tensors, outputs)

    def _follow_set_seed(self) -> None:
        """Restarts random numbers after `set_seed`, by dropping the sessions that hold them."""
        with self._lock:
            if self._seeding is not (seeding := tf_private.seeding()):
                self._seeding = seeding
                for key in [key for key, program in self._programs.items() if program.is_seeded]:
                    del self._programs[key]

    def _program(self, traced: Any, shared: dict[int, tf.Tensor]) -> Program:
        # A session keeps its kernels, so a reloaded op needs a new one.
        key = (registry.replaced_count(), id(traced), *map(id, shared.values()))
        if program := self._find(key):
            return program
        with self._building:  # `_lock` stays free meanwhile, for calls whose program exists.
            program = self._find(key) or self._add(key, Program(traced, shared, self._config))
        return program

    def _add(self, key: tuple[int, ...], program: Program) -> Program:
        """A second session for a seeded function would repeat the first one's random numbers."""
        with self._lock:
            earlier = [other for other in self._programs if other[1] == key[1]]
            for stale in [other for other in earlier if other[0] != key[0]]:
                del self._programs[stale]  # An op has been reloaded since it was made.
            if program.is_seeded and any(other[0] == key[0] for other in earlier):
                raise Error(
                    "The function has seeded random ops and is now given other variables or "
                    "tables, for which it would repeat its random numbers. Draw them from a "
                    "tf.random.Generator, or use a runner for each set of variables."
                )
            if self._function is not None:
                self._programs[key] = program
            unseeded = [other for other, each in self._programs.items() if not each.is_seeded]
            for oldest in unseeded[:-_MOST_PROGRAMS]:
                del self._programs[oldest]
        return program

    def _find(self, key: tuple[int, ...]) -> Program | None:
        with self._lock:
            if key in self._programs:
                self._programs.move_to_end(key)
            return self._programs.get(key)


class _Deadline:
    def __init__(self, seconds: float | None) -> None:
        self._seconds, self._start = seconds, time.monotonic()

    def remaining(self) -> float | None:
        """The seconds left. Raises DeadlineExceededError if there are none."""
        if self._seconds is None:
            return None
        left = self._start + self._seconds - time.monotonic()
        if left <= 0:
            raise self.error()
        return left

    def error(self) -> Any:
        message = f"The request did not finish within its timeout of {self._seconds:g} s"
        return tf.errors.DeadlineExceededError(None, None, message)

    def wait_for(self, work: Callable[[], Any]) -> Any:
        """Runs `work` on another thread, since a session that times out still awaits its ops."""
        outcome: futures.Future[Any] = futures.Future()

        def run() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

        # A daemon thread that returns from TensorFlow while Python exits would abort the process.
        threading.Thread(target=run, name="tfops request", daemon=False).start()
        if not futures.wait([outcome], self.remaining()).done:
            raise self.error()
        return outcome.result()


def _refuse_gradient(*_: Any) -> NoReturn:
    raise Error(
        "A PriorityRunner has no gradient. Call the model itself under the tape, or put the "
        "runner's results through tf.stop_gradient if they are meant to be constants."
    )


def _require_eager() -> None:
    if not tf.executing_eagerly():
        raise Error("A PriorityRunner needs eager execution: use it outside functions and graphs")
