"""What a profile's workers run: the sample call, repeatedly, on a pool of one size."""

from __future__ import annotations

import contextlib
import functools
import pickle
import time
import warnings
from typing import Any

import tensorflow as tf

from ..base.caller import caller
from ..base.errors import Error
from ..base.fork_server import Failed
from ..runtime import interfaces
from ..workers import Payload, Subject, unpack
from ..workers.arrays import describe_error, is_inexact, to_tensor
from ..workers.variables import Copy
from . import tuning
from .messages import Job, Note, Run, Timed
from .recorder import Recorder

_WARM_UP_SECONDS = 0.05
_MEASURING_SECONDS = 0.2
_FEWEST_RUNS = 3


def measure(payload: Payload, job: Job) -> None:
    tf.config.threading.set_intra_op_parallelism_threads(job.threads)
    warnings.simplefilter("ignore")
    recorder = Recorder()
    allow = functools.partial(caller().allow_quietly, job.timeout)
    step = _Step(unpack(payload).with_read_variables_as_inputs(allow), job.gradient)
    try:
        runs = _timed_runs(recorder, step, job.timeout)
    except Exception as error:
        return caller().send(Failed(_sendable(error)))
    caller().send(Timed(job.threads, [run.kernel_seconds for run in runs]))
    if not job.is_last:
        return
    typical = sorted(runs, key=lambda run: run.kernel_seconds)[len(runs) // 2]
    caller().send(typical)
    if job.recommend:
        try:
            tuning.Tuner(recorder, step, job.timeout).run(typical.records, typical.op_names)
        except Exception as error:
            text = f"It failed while other costs were tried: {describe_error(error)}"
            caller().send(Note(text))


def _timed_runs(recorder: Recorder, step: _Step, timeout: float) -> list[Run]:
    def run_for(seconds: float, fewest: int) -> list[Run]:
        runs: list[Run] = []
        end = time.monotonic() + seconds
        while len(runs) < fewest or time.monotonic() < end:
            caller().allow_quietly(timeout)
            runs.append(_timed_run(recorder, step))
        return runs

    run_for(_WARM_UP_SECONDS, 1)
    return run_for(_MEASURING_SECONDS, _FEWEST_RUNS)


def _timed_run(recorder: Recorder, step: _Step) -> Run:
    moments, copies = [], step.subject.copies()

    def timed() -> None:
        moments.append(time.monotonic_ns())
        step.run(copies)
        moments.append(time.monotonic_ns())

    records = recorder.record(timed)
    ops = {*records.kernels["op"].tolist(), *records.calls["op"].tolist()}
    names = {op: interfaces.declared_name(recorder.op_name(op)) for op in ops}
    shown = {op: n for op, n in names.items() if n[:1] != "_" or op in records.calls["op"]}
    return Run(moments[0], moments[1], records, shown)


class _Step:
    """One run of the subject, and perhaps of its gradient."""

    def __init__(self, subject: Subject, with_gradient: bool) -> None:
        self.subject, self._with_gradient = subject, with_gradient
        self._tensors = [to_tensor(array) for array in subject.inputs]
        self._sources = [t for t, array in zip(self._tensors, subject.inputs) if is_inexact(array)]
        self._weights: list[tf.Tensor] = []
        tf.identity(0.0)  # Starts TensorFlow's runtime before anything is timed.

    def __call__(self) -> list[Any]:
        """Returns all results, with the new values of variables."""
        copies = self.subject.copies()
        return [*self.run(copies), *self.subject.values_of(copies).values()]

    def run(self, copies: list[Copy]) -> list[Any]:
        """The part that is timed, which does not include copying the variables."""
        if not self._with_gradient:
            return self._outputs(copies)
        with tf.GradientTape() as tape:
            tape.watch(self._sources)
            outputs = self._outputs(copies)
        targets = [y for y in outputs if y.dtype.is_floating or y.dtype.is_complex]
        if [w.shape for w in self._weights] != [y.shape for y in targets]:
            self._weights = [tf.ones_like(target) for target in targets]
        sources = [*self._sources, *tape.watched_variables()]
        gradients = tape.gradient(targets, sources, self._weights) if targets and sources else []
        if all(gradient is None for gradient in gradients):
            raise Error(f"gradient=True was given, but {self.subject.name} has no gradient here")
        return outputs + [gradient for gradient in gradients if gradient is not None]

    def _outputs(self, copies: list[Copy]) -> list[tf.Tensor]:
        return list(self.subject.outputs_in(self.subject.call(self._tensors, copies)).values())


def _sendable(error: Exception) -> Exception:
    """The same error if it can be pickled, so the caller sees what a direct call raises."""
    if isinstance(error, tf.errors.OpError):
        error = type(error)(None, None, error.message)  # Drops the graph, which cannot be pickled.
    if type(error).__module__.startswith(("builtins", "tensorflow.", "tf_custom_ops.")):
        with contextlib.suppress(Exception):
            pickle.loads(pickle.dumps(error))
            return error
    return Error(describe_error(error))
