"""What the child processes of an export run."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ...base.caller import caller
from ...workers.arrays import Array, describe_error, is_inexact, to_array, to_tensor, widen
from ...workers.compare import rounding_noise, wrong_answer
from ...workers.unpacking import Payload, require, unpack
from . import samples
from .formats import Format
from .samples import Sample, Specs

_SECONDS_FOR_A_RUN = 300
_SECONDS_TO_CONVERT = 3600
_SIZES_WANTED = _KINDS_WANTED = 2


class Case(NamedTuple):
    key: str
    inputs: Sample
    outputs: dict[str, Array]  # The model's.
    noise: Sequence[Array]  # How far rounding can move each output.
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


def _chosen(by_size: Iterable[Iterator[Case]]) -> Iterator[Case]:
    """Runtimes treat NaN differently, so samples that lead to one are a last resort."""
    sizes = 0
    spare: list[Case] = []
    for cases in by_size:
        finite: list[Case] = []
        for case in cases:
            values = filter(is_inexact, case.outputs.values())
            (finite if all(np.isfinite(widen(y)).all() for y in values) else spare).append(case)
            if len(finite) == _KINDS_WANTED:
                break
        yield from finite
        if (sizes := sizes + bool(finite)) == _SIZES_WANTED:
            return
    yield from itertools.islice(spare, 0 if sizes else _KINDS_WANTED)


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
    rng = np.random.default_rng(0)
    noise = rounding_noise(lambda x: [*run(x).values()], [*sample.values()], rng, epsilon)()
    return Case(key, sample, first, noise, varying)
