"""What a profile's workers run: the subject, over and over, on a pool of one size."""

from __future__ import annotations

import contextlib
import functools
import pickle
import time
import warnings
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from ..base.errors import Error
from ..checks.arrays import describe_error, is_inexact, to_tensor
from ..checks.subject import Subject
from ..runtime import interfaces
from ..workers import worker
from ..workers.recorder import Recorder, Records
from ..workers.unpacking import Parcel, unpack
from . import tuning
from .results import covered

_WARM_UP_SECONDS = 0.05
_MEASURING_SECONDS = 0.2
_FEWEST_RUNS = 3


@dataclass(frozen=True)
class Job:
    threads: int
    gradient: bool
    timeout: float
    is_last: bool = False  # Its run is the one that is shown.
    recommend: bool = False


@dataclass(frozen=True)
class Run:
    began: int
    ended: int
    records: Records
    op_names: dict[int, str]  # Without those of TensorFlow's own plumbing, such as _Arg.

    @functools.cached_property
    def kernel_seconds(self) -> float:
        spans = [each[["op", "began", "ended"]].tolist() for each in self.records[:2]]
        return covered((a, b) for each in spans for op, a, b in each if op in self.op_names) / 1e9


def measure(parcel: Parcel, job: Job) -> None:
    tf.config.threading.set_intra_op_parallelism_threads(job.threads)
    warnings.simplefilter("ignore")
    link, recorder = worker.link(), Recorder()
    step = _Step(unpack(parcel), job.gradient)
    try:
        runs = _timed_runs(recorder, step, job.timeout)
    except Exception as error:
        return link.send("error", _sendable(error))
    link.send("seconds", [run.kernel_seconds for run in runs])
    if not job.is_last:
        return
    typical = sorted(runs, key=lambda run: run.kernel_seconds)[len(runs) // 2]
    link.send("run", typical)
    if job.recommend:
        try:
            tuning.Tuner(recorder, step, job.timeout).run(typical.records, typical.op_names)
        except Exception as error:
            link.send("note", f"It failed while other costs were tried: {describe_error(error)}")


def _timed_runs(recorder: Recorder, step: _Step, timeout: float) -> list[Run]:
    def run_for(seconds: float, fewest: int) -> list[Run]:
        runs: list[Run] = []
        end = time.monotonic() + seconds
        while len(runs) < fewest or time.monotonic() < end:
            worker.link().allow_quietly(timeout)
            runs.append(_timed_run(recorder, step))
        return runs

    run_for(_WARM_UP_SECONDS, 1)
    return run_for(_MEASURING_SECONDS, _FEWEST_RUNS)


def _timed_run(recorder: Recorder, step: _Step) -> Run:
    moments = []

    def timed() -> None:
        moments.append(time.monotonic_ns())
        step()
        moments.append(time.monotonic_ns())

    records = recorder.record(timed)
    ops = {*records.kernels["op"].tolist(), *records.calls["op"].tolist()}
    names = {op: interfaces.declared_name(recorder.op_name(op)) for op in ops}
    shown = {op: n for op, n in names.items() if n[:1] != "_" or op in records.calls["op"]}
    return Run(moments[0], moments[1], records, shown)


class _Step:
    """One run of the subject, and perhaps of its gradient."""

    def __init__(self, subject: Subject, with_gradient: bool) -> None:
        self._subject, self._with_gradient = subject, with_gradient
        self._tensors = [to_tensor(array) for array in subject.inputs]
        self._sources = [t for t, array in zip(self._tensors, subject.inputs) if is_inexact(array)]
        self._weights: list[tf.Tensor] = []
        tf.identity(0.0)  # Starts the runtime before the clock does.

    def __call__(self) -> list[Any]:
        if not self._with_gradient:
            return list(self._subject.apply(self._tensors).values())
        with tf.GradientTape() as tape:
            tape.watch(self._sources)
            outputs = list(self._subject.apply(self._tensors).values())
        targets = [y for y in outputs if y.dtype.is_floating or y.dtype.is_complex]
        if [w.shape for w in self._weights] != [y.shape for y in targets]:
            self._weights = [tf.ones_like(target) for target in targets]
        sources = [*self._sources, *tape.watched_variables()]
        gradients = tape.gradient(targets, sources, self._weights) if targets and sources else []
        if all(gradient is None for gradient in gradients):
            raise Error(f"gradient=True was given, but {self._subject.name} has no gradient here")
        return outputs + [gradient for gradient in gradients if gradient is not None]


def _sendable(error: Exception) -> Exception:
    """Bad input raises in the caller what it would have raised there."""
    if isinstance(error, tf.errors.OpError):
        error = type(error)(None, None, error.message)  # Without its graph.
    if type(error).__module__.startswith(("builtins", "tensorflow.", "tf_custom_ops.")):
        with contextlib.suppress(Exception):
            pickle.loads(pickle.dumps(error))
            return error
    return Error(describe_error(error))
