"""`tfops.check` and `tfops.check_gradient`, from their arguments to a report."""

from __future__ import annotations

import functools
import numbers
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from ..base.errors import BuildError, CheckError, Error
from ..base.progress import progress_bar
from ..loading.enabling_xla import find_bridge
from ..toolchain import machine
from ..workers import (
    Subject,
    build_probe,
    make_subject,
    number_option,
    pack,
    refuse_nesting,
    sanitizers,
    start_workers,
)
from ..workers.arrays import total_bytes
from . import tasks
from .caller import duplicates
from .caller.supervisor import Supervisor
from .messages import SampleRan, Settings, record
from .report import Report, Result
from .suite import CHECKS, GPU, SAMPLE, SANITIZERS, XLA, gradient
from .worker import Session

# pytest then shows the report alone, without this module's frames.
__tracebackhide__ = operator.methodcaller("errisinstance", CheckError)

_DEFAULT_TIMEOUT = 10.0
_DEFAULT_MEMORY = 4 << 30
_LEAST_MEMORY = 64 << 20
_SANITIZER_SLOWDOWN = 4
_ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "-1",
    # These two would reuse tensors' memory, so the probe could not guard each tensor.
    "TF_ENABLE_ONEDNN_OPTS": "0",
    "TF_CPU_ALLOCATOR_USE_BFC": "0",
}
# The caller's TensorFlow may hold most of the GPU's memory.
_GPU_ENVIRONMENT = {"TF_FORCE_GPU_ALLOW_GROWTH": "true"}


def check(
    op: Any, inputs: Sequence[Any], attrs: Mapping[str, Any], options: dict[str, Any]
) -> Report:
    refuse_nesting("tfops.check")
    subject = make_subject(op, inputs, attrs, [k for k, v in options.items() if v is not None])
    names, settings = _choose(options), _settings(options)
    reference = options["reference"]
    if reference is not None and not callable(reference):
        raise TypeError(f"reference must be a function, not {type(reference).__name__}")
    try:
        preload = [str(build_probe())]
    except BuildError as error:
        preload = []
        reason = f"the probe could not be built: {str(error).splitlines()[0]}"
        settings = replace(settings, no_probe=reason)

    with (
        progress_bar(f"checking {subject.name}", len(names) + 1, None) as bar,
        start_workers(tasks.__name__, preload, _ENVIRONMENT, settings.memory_limit) as workers,
    ):
        supervisor = Supervisor(workers, pack((subject, reference)), settings)
        found = {}
        for result in _run(supervisor, subject, names, has_reference=reference is not None):
            found[result.name] = result
            bar.update()

    listed = [found.get(name) or Result(name, skipped=["not chosen"]) for name in CHECKS]
    listed = [result for result in listed if result.name != SANITIZERS or SANITIZERS in names]
    if found[SAMPLE].findings:
        listed.insert(0, found[SAMPLE])
    if "gradient" in found and "reference" in found:
        duplicates.defer_to_reference(found["gradient"], found["reference"])
    duplicates.merge(listed)
    return _conclude(subject, settings.seed, listed)


def check_gradient(op: Any, inputs: Sequence[Any], attrs: Mapping[str, Any], seed: Any) -> Report:
    if not tf.executing_eagerly():
        raise Error("tfops.check_gradient needs eager execution; tfops.check works without it")
    subject = make_subject(op, inputs, attrs, [] if seed is None else ["seed"])
    result, seed = Result("gradient"), _seed(seed)
    session = Session(result.name, subject, seed, functools.partial(record, result))
    with np.errstate(all="ignore"):
        gradient.run(session, is_required=True)
    # Only the gradient was asked for, so a gradient that could not be checked must fail.
    if not result.covered and result.status != "failed":
        message = f"The gradient could not be checked: {'; '.join(result.skipped)}."
        session.fail(message, "the sample or the function is not what was meant.")
    return _conclude(subject, seed, [result])


def _conclude(subject: Subject, seed: int, results: list[Result]) -> Report:
    report = Report(subject.name, seed, results)
    if not report.passed:
        raise CheckError(report)
    return report


def _run(
    supervisor: Supervisor, subject: Subject, names: list[str], has_reference: bool
) -> Iterator[Result]:
    yield supervisor.run(SAMPLE)
    sample = supervisor.sample or SampleRan(has_gradient_run=False)
    supervisor.parcel.libraries += [
        library for library in supervisor.libraries if library not in supervisor.parcel.libraries
    ]
    settings = supervisor.settings = replace(
        supervisor.settings,
        sample_bytes=sample.size + total_bytes(subject.inputs),
        no_gradient=None if sample.has_gradient_run else "the gradient fails on the sample",
    )

    for name in names:
        if name == SANITIZERS:  # The sanitizers can tell why the sample fails.
            yield _sanitize(supervisor)
        elif supervisor.sample is None:
            yield Result(name, skipped=["the sample fails"])
        elif name == "reference" and not has_reference:
            yield Result(name, skipped=["no reference was given"])
        elif name == "gradient" and settings.no_gradient:
            yield Result(name, skipped=[settings.no_gradient])
        elif name == GPU:
            yield _on_gpu(replace(supervisor, settings=settings))
        elif name == XLA and supervisor.libraries:
            supervisor.settings = _with_bridge(settings)
            yield supervisor.run(name)
        else:
            supervisor.settings = replace(
                settings, on_one_thread=sample.results if name == "sharding" else None
            )
            yield supervisor.run(name)


def _with_bridge(settings: Settings) -> Settings:
    """The XLA bridge is built in this process, where a worker's time limit does not apply."""
    try:
        return replace(settings, bridge=str(find_bridge().path))
    except BuildError as error:
        return replace(settings, no_bridge=" ".join(str(error).splitlines()[:2]))


def _on_gpu(plain: Supervisor) -> Result:
    """The GPU needs its own workers: the others hide it, and their guard pages hinder CUDA."""
    if not tf.config.get_visible_devices("GPU"):
        return Result(GPU, skipped=["TensorFlow sees no GPU"])
    settings = replace(plain.settings, no_probe="the guards are for the CPU's memory")
    with start_workers(tasks.__name__, [], _GPU_ENVIRONMENT, settings.memory_limit) as workers:
        return Supervisor(workers, plain.parcel, settings, plain.libraries).run(GPU)


def _sanitize(plain: Supervisor) -> Result:
    prebuilt = [lib.built.path.name for lib in plain.libraries if not lib.built.recipe]
    left_out = [f"{name}, whose sources are unknown: use tfops.load" for name in prebuilt]
    if len(prebuilt) == len(plain.libraries):
        return Result(SANITIZERS, skipped=left_out or ["the sample runs no custom op"])
    rebuilt = {old: sanitizers.rebuild(old) for old in plain.libraries if old.built.recipe}
    parcel = replace(
        plain.parcel, libraries=[rebuilt.get(old, old) for old in plain.parcel.libraries]
    )
    settings = replace(
        plain.settings,
        timeout=plain.settings.timeout * _SANITIZER_SLOWDOWN,
        no_gradient=None,
        is_sanitized=True,
    )
    preload = [*sanitizers.runtime_libraries(), *plain.workers.server.setup.preload]
    environment = {**_ENVIRONMENT, **sanitizers.environment(settings.largest_for_bad_input)}
    with start_workers(tasks.__name__, preload, environment, settings.memory_limit) as workers:
        result = Supervisor(workers, parcel, settings).run(SANITIZERS)
    result.skipped += left_out
    return result


def _choose(options: dict[str, Any]) -> list[str]:
    default = [name for name in CHECKS if name != SANITIZERS]
    chosen = default if options["checks"] is None else _names(options["checks"], "checks")
    chosen += [SANITIZERS] * bool(options["sanitize"])
    skipped = _names(options["skip"] or [], "skip")
    if not (names := [name for name in CHECKS if name in chosen and name not in skipped]):
        raise Error("checks and skip leave no check to run")
    return names


def _names(given: Any, option: str) -> list[str]:
    listed = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    for name in listed:
        if str(name).replace("_", " ") not in CHECKS:
            raise Error(f"{option} has {name!r}, but the checks are: {', '.join(CHECKS)}")
    return [name.replace("_", " ") for name in listed]


def _settings(options: dict[str, Any]) -> Settings:
    number = functools.partial(number_option, options)
    memory = max(_LEAST_MEMORY, min(_DEFAULT_MEMORY, machine.usable_memory() // 2))
    return Settings(
        _seed(options["seed"]),
        float(number("timeout", 0.1, _DEFAULT_TIMEOUT)),
        int(number("memory_limit", _LEAST_MEMORY, memory)),
        number("rtol", 0),
        number("atol", 0),
    )


def _seed(seed: Any) -> int:
    if seed is not None and not (isinstance(seed, numbers.Integral) and 0 <= int(seed) < 2**32):
        raise Error(f"seed must be a whole number from 0 to 2**32 - 1, not {seed!r}")
    return int(seed or 0)
