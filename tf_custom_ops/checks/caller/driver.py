"""Running the chosen checks in order, each in workers that suit it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import tensorflow as tf

from ...base.errors import BuildError
from ...base.progress import progress_bar
from ...loading.enabling_xla import find_bridge, has_bridge
from ...runtime import compiled_functions
from ...workers import (
    Subject,
    build_probe,
    pack,
    sanitizers,
    start_workers,
)
from ...workers.arrays import total_bytes
from .. import tasks
from ..messages import SampleRan, Settings
from ..report import Result
from ..suite import CHECKS, FALLBACK, GPU, SAMPLE, SANITIZERS, XLA
from . import duplicates
from .supervisor import Supervisor

_SANITIZER_SLOWDOWN = 4
_BRIDGE_NOT_BUILT = 'XLA has not been used here; checks="xla" builds its bridge, in about a minute'
_ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "-1",
    # These two would reuse tensors' memory, so the probe could not guard each tensor.
    "TF_ENABLE_ONEDNN_OPTS": "0",
    "TF_CPU_ALLOCATOR_USE_BFC": "0",
}
# The caller's TensorFlow may hold most of the GPU's memory.
_GPU_ENVIRONMENT = {"TF_FORCE_GPU_ALLOW_GROWTH": "true"}


def run_checks(
    subject: Subject, reference: Any, names: list[str], settings: Settings, may_build_bridge: bool
) -> list[Result]:
    """Returns a result for each row of the report, also for the checks that were not chosen."""
    try:
        preload = [str(build_probe())]
    except BuildError as error:
        preload = []
        reason = f"the probe could not be built: {str(error).splitlines()[0]}"
        settings = replace(settings, no_probe=reason)

    if XLA in names and not (may_build_bridge or has_bridge()):
        settings = replace(settings, no_bridge=_BRIDGE_NOT_BUILT)

    with (
        progress_bar(f"checking {subject.name}", len(names) + 1, None) as bar,
        start_workers(tasks.__name__, preload, _ENVIRONMENT) as server,
    ):
        supervisor = Supervisor(server, pack((subject, reference)), settings)
        found = {}
        for result in _run(supervisor, subject, names, has_reference=reference is not None):
            found[result.name] = result
            bar.update()

    listed = [found.get(name) or Result(name, skipped=["not chosen"]) for name in CHECKS]
    listed = [r for r in listed if r.name in names or r.name not in (FALLBACK, SANITIZERS)]
    if found[SAMPLE].findings:
        listed.insert(0, found[SAMPLE])
    if "gradient" in found and "reference" in found:
        duplicates.defer_to_reference(found["gradient"], found["reference"])
    duplicates.merge(listed)
    return listed


def _run(
    supervisor: Supervisor, subject: Subject, names: list[str], has_reference: bool
) -> Iterator[Result]:
    yield supervisor.run(SAMPLE)
    sample = supervisor.sample or SampleRan(has_gradient_run=False)
    supervisor.payload.libraries += [
        library for library in supervisor.libraries if library not in supervisor.payload.libraries
    ]
    values = [variable.value for variable in subject.variables]
    settings = supervisor.settings = replace(
        supervisor.settings,
        sample_bytes=sample.size + total_bytes([*subject.inputs, *values]),
        no_gradient=None if sample.has_gradient_run else "the gradient fails on the sample",
    )

    for name in names:
        if name == SANITIZERS:  # The sanitizers can tell why the sample fails.
            yield _sanitize(supervisor)
        elif supervisor.sample is None:
            yield Result(name, skipped=["the sample fails"])
        elif name == "reference" and not has_reference:
            yield Result(name, skipped=["no reference was given"])
        elif name == FALLBACK and not _has_fallback(supervisor):
            yield Result(name, skipped=["no fallback is registered"])
        elif name == "gradient" and settings.no_gradient:
            yield Result(name, skipped=[settings.no_gradient])
        elif name == GPU:
            yield _on_gpu(replace(supervisor, settings=settings))
        elif name == XLA and supervisor.libraries and not settings.no_bridge:
            supervisor.settings = _with_bridge(settings)
            yield supervisor.run(name)
        else:
            supervisor.settings = replace(
                settings, on_one_thread=sample.results if name == "sharding" else None
            )
            yield supervisor.run(name)


def _has_fallback(supervisor: Supervisor) -> bool:
    used = {name for library in supervisor.libraries for name in library.defined}
    return not used.isdisjoint(supervisor.payload.fallbacks)


def _with_bridge(settings: Settings) -> Settings:
    """The XLA bridge is built in this process, where a worker's time limit does not apply."""
    compiled_functions.watch()  # What passes must compile here too, even after tf.load_op_library.
    try:
        return replace(settings, bridge=str(find_bridge().path))
    except BuildError as error:
        return replace(settings, no_bridge=" ".join(str(error).splitlines()[:2]))


def _on_gpu(plain: Supervisor) -> Result:
    """The GPU needs its own workers: the others hide it, and their guard pages hinder CUDA."""
    if not tf.config.get_visible_devices("GPU"):
        return Result(GPU, skipped=["TensorFlow sees no GPU"])
    settings = replace(plain.settings, no_probe="the guards are for the CPU's memory")
    with start_workers(tasks.__name__, [], _GPU_ENVIRONMENT) as server:
        return Supervisor(server, plain.payload, settings, plain.libraries).run(GPU)


def _sanitize(plain: Supervisor) -> Result:
    prebuilt = [lib.built.path.name for lib in plain.libraries if not lib.built.recipe]
    left_out = [f"{name}, whose sources are unknown: use tfops.load" for name in prebuilt]
    if len(prebuilt) == len(plain.libraries):
        return Result(SANITIZERS, skipped=left_out or ["the sample runs no custom op"])
    rebuilt = {old: sanitizers.rebuild(old) for old in plain.libraries if old.built.recipe}
    payload = replace(
        plain.payload, libraries=[rebuilt.get(old, old) for old in plain.payload.libraries]
    )
    settings = replace(
        plain.settings,
        timeout=plain.settings.timeout * _SANITIZER_SLOWDOWN,
        no_gradient=None,
        is_sanitized=True,
    )
    preload = [*sanitizers.runtime_libraries(), *plain.server.setup.preload]
    environment = {**_ENVIRONMENT, **sanitizers.environment(settings.largest_for_bad_input)}
    with start_workers(tasks.__name__, preload, environment) as server:
        result = Supervisor(server, payload, settings).run(SANITIZERS)
    result.skipped += left_out
    return result
