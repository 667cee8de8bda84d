"""Comparing an export, in its real runtime, with the model that it was made from."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from ...base.errors import ExportError
from ...workers.arrays import Array, epsilon, is_numeric
from ...workers.compare import Noise, wrong_answer
from . import children, samples, tasks
from .formats import Format
from .saved_graph import SavedGraph
from .tasks import Case, Refused

_GIVE_SAMPLES = "Give inputs that the model is meant for, as in samples=[(images, boxes)]."


class Verifier:
    """Runs the model as it is in `folder` now, and remembers its results."""

    def __init__(self, folder: Path, graph: SavedGraph, keys: Sequence[str], given: object) -> None:
        signatures = {key: graph.inputs_of(key) for key in keys}
        self._given = {} if given is None else samples.given(given, signatures)
        self._epsilon = _coarsest_epsilon(graph.needed_by(keys))
        task = functools.partial(
            tasks.run_model, str(folder), signatures, self._given, self._epsilon
        )
        advice = "" if self._given else f"The inputs were generated. {_GIVE_SAMPLES}"
        messages = children.run(task, graph.custom_ops(), "The model", "in TensorFlow", advice)

        self.cases = [message for message in messages if isinstance(message, Case)]
        reasons = [message.reason for message in messages if isinstance(message, Refused)]
        for key in keys:
            count = sum(case.key == key for case in self.cases)
            if count < len(self._given.get(key, ())):
                raise ExportError(f"The model itself fails on one of the samples: {reasons[-1]}")
            if not count:
                why = f"The model refused them: {reasons[0]}" if reasons else "A rank is unknown."
                raise ExportError(
                    f"An export is compared with the model, but no inputs could be generated for "
                    f"{key}. {_GIVE_SAMPLES} {why}"
                )
        if (empty := self._always_empty()) and not self._given:
            raise ExportError(
                f"An export is compared with the model, but {', '.join(empty)} was empty for all "
                f"generated inputs. {_GIVE_SAMPLES}"
            )

    def verify(self, format: Format, model: Path, libraries: Sequence[Path], advice: str) -> None:
        """`advice` names the likely cause of a difference."""
        calls = [(case.key, case.inputs) for case in self.cases]
        task = functools.partial(
            tasks.run_export, format, str(model), [*map(str, libraries)], calls
        )
        (results,) = children.run(task, (), "The exported model", f"in {format.title}", advice)
        if isinstance(results, Refused):
            problem = f"fails in {format.title}: {results.reason}"
        else:
            problem = next(filter(None, map(self._difference, self.cases, results)), "")
        if problem:
            inputs = "" if self._given else f" If generated inputs do not suit it: {_GIVE_SAMPLES}"
            raise ExportError(f"The exported model {problem.rstrip('.')}. {advice}{inputs}")

    def _difference(self, case: Case, outputs: dict[str, Array]) -> str | None:
        if sorted(outputs) != sorted(case.outputs):
            return f"has the outputs {sorted(outputs)}, but the model has {sorted(case.outputs)}"
        for name, expected in case.outputs.items():
            actual = outputs[name]
            if name in case.varying and not (is_numeric(actual) and actual.shape == expected.shape):
                continue  # A random text or a random size has nothing to be close to.
            slack = case.slack[name]
            if self._epsilon and _is_rarely_off_by_one(expected, actual):
                slack = slack + 1
            noise: Noise = functools.partial(list, [slack])
            if found := wrong_answer(
                [name], [expected], [actual], noise, None, None, self._epsilon
            ):
                shapes = ", ".join(f"{name} {list(x.shape)}" for name, x in case.inputs.items())
                return f"gives other results, for {shapes}: {found.against('in the model')}"
        return None

    def _always_empty(self) -> list[str]:
        """The outputs that had no element to compare."""
        sizes = [(name, y.size) for case in self.cases for name, y in case.outputs.items()]
        return sorted({name for name, _ in sizes} - {name for name, size in sizes if size})


def _is_rarely_off_by_one(expected: Array, actual: Array) -> bool:
    """That is how an image looks that was computed in floats, and then rounded to integers."""
    if expected.dtype.kind not in "iu" or expected.shape != actual.shape:
        return False
    return bool(1000 * (expected != actual).sum() <= expected.size)


def _coarsest_epsilon(functions: Iterable[Any]) -> float:
    """Under mixed precision, a float32 output is only as exact as the steps before it.

    bfloat16 counts as float16. Its own tolerance, with the slack, would excuse a wrong formula.
    """
    used = {v.type for function in functions for n in function.node_def for v in n.attr.values()}
    if used & {tf.bfloat16.as_datatype_enum, tf.float16.as_datatype_enum}:
        return epsilon("float16")
    return epsilon("float32") if tf.float32.as_datatype_enum in used else 0.0
