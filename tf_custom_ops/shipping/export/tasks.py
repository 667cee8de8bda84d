"""What the child processes of an export run."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ...base.caller import caller
from ...workers.arrays import (
    Array,
    describe_error,
    is_inexact,
    is_numeric,
    to_array,
    to_tensor,
    widen,
)
from ...workers.compare import nudged, rounding_noise, wrong_answer
from ...workers.unpacking import Payload, require, unpack
from . import samples
from .formats import Format
from .samples import Sample, Specs

_SECONDS_FOR_A_RUN = 300
_SECONDS_TO_CONVERT = 3600
_GROUPS_WANTED = 2
_NUDGE = 2.0**-16  # It is well beyond float32's rounding, and well within the tolerance.


class Case(NamedTuple):
    key: str
    inputs: Sample
    outputs: dict[str, Array]  # The model's.
    slack: dict[str, Array]  # How far rounding or chance can move each element of an output.
    varying: set[str]  # The outputs that differ from call to call.


class Refused(NamedTuple):
    reason: str


def with_ops(payload: Payload, custom_ops: Iterable[str], task: Callable[[], None]) -> None:
    caller().allow(_SECONDS_FOR_A_RUN)
    unpack(payload)
    for op in custom_ops:
        require(op)
    task()


def convert(format: Format, *arguments: Any) -> None:
    caller().allow(_SECONDS_TO_CONVERT)
    format.module("converting").convert(*arguments)


def run_model(
    folder: str,
    signatures: Mapping[str, Specs],
    given: Mapping[str, list[Sample]],
    epsilon: float,
) -> None:
    """Sends a `Case` for each sample that the model accepts, and a `Refused` for the others."""
    np.seterr(all="ignore")
    model = tf.saved_model.load(folder)
    for key, specs in signatures.items():
        accepted = functools.partial(_accepted, key, model.signatures[key], epsilon)
        cases = (
            accepted(given[key])
            if key in given
            else _chosen(map(accepted, samples.generated(specs)))
        )
        for case in cases:
            caller().send(case)


def run_export(format: Format, model: str, libraries: list[str], calls: list[Any]) -> None:
    """Sends the list of results, or a `Refused`."""
    caller().allow(_SECONDS_FOR_A_RUN * len(calls))
    try:
        caller().send(format.module("runner").run(model, libraries, calls))
    except Exception as error:
        caller().send(Refused(describe_error(error)))


def _chosen(groups: Iterable[Iterator[Case]]) -> Iterator[Case]:
    """Runtimes treat NaN differently, so samples that lead to one are a last resort."""
    used = 0
    spare: list[Case] = []
    for group in groups:
        cases = [*group]
        finite = [case for case in cases if all(map(_is_finite, case.outputs.values()))]
        spare = spare or cases
        yield from finite
        if (used := used + bool(finite)) == _GROUPS_WANTED:
            return
    yield from () if used else spare


def _is_finite(array: Array) -> bool:
    return not is_inexact(array) or bool(np.isfinite(widen(array)).all())


def _accepted(key: str, function: Any, epsilon: float, offered: Iterable[Sample]) -> Iterator[Case]:
    for sample in offered:
        try:
            yield _case(key, function, epsilon, sample)
        except (tf.errors.OpError, ValueError) as error:
            caller().send(Refused(describe_error(error)))


def _case(key: str, function: Any, epsilon: float, sample: Sample) -> Case:
    def run(values: Iterable[Array]) -> dict[str, Array]:
        caller().allow(_SECONDS_FOR_A_RUN)
        outputs = function(**dict(zip(sample, map(to_tensor, values))))
        return {name: to_array(outputs[name]) for name in sorted(outputs)}

    first, second = run(sample.values()), run(sample.values())
    varying = {name for name in first if wrong_answer([name], [first[name]], [second[name]])}
    rng, inputs = np.random.default_rng(0), [*sample.values()]
    noise = rounding_noise(lambda x: [*run(x).values()], inputs, rng, epsilon)
    slack = {n: np.max(s, initial=0) if n in varying else s for n, s in zip(first, noise())}

    # An element on the edge of a rounding or a comparison may jump. One of two opposite nudges
    # shows how far.
    directions = [rng.choice([-_NUDGE, _NUDGE], x.shape) for x in inputs]
    for sign in (1, -1):
        with contextlib.suppress(tf.errors.OpError):
            moved = run(nudged(x, sign * step) for x, step in zip(inputs, directions))
            for name, y in first.items():
                if is_numeric(y) and moved[name].shape == y.shape:
                    jump = np.nan_to_num(abs(widen(moved[name]) - widen(y)), posinf=0)
                    slack[name] = np.maximum(slack[name], jump)
    return Case(key, sample, first, slack, varying)
