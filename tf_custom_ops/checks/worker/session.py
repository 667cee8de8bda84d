"""What every check is given: the sample call, random numbers, and ways to report."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ...workers import Subject
from ...workers.arrays import Array, to_array, to_tensor
from ...workers.compare import wrong_answer
from ..messages import Cause, Covered, Skipped, Step, in_style
from ..report import Finding, Level


class Session:
    """This base class also works in the user's own process, where `check_gradient` runs."""

    def __init__(
        self, check: str, subject: Subject, seed: int, send: Callable[[Any], None]
    ) -> None:
        self.check, self.subject, self.seed, self.send = check, subject, seed, send
        self.rng = self.generator(check)
        self.is_declared = False  # Whether the op that is running is a TFOPS_OP.

    def generator(self, *purpose: str) -> np.random.Generator:
        """A generator whose numbers depend only on the seed and `purpose`, not on earlier draws."""
        return np.random.default_rng([self.seed, zlib.crc32(repr(purpose).encode())])

    def fail(self, message: str, cause: Cause, level: Level = "failed", **fields: Any) -> None:
        self.send(Finding(self.check, level, message, in_style(cause, self.is_declared), **fields))

    def warn(self, message: str, cause: Cause, **fields: Any) -> None:
        self.fail(message, cause, "warning", **fields)

    def covered(self, what: str) -> None:
        """Records what passed. A check that records nothing is shown as skipped."""
        self.send(Covered(what))

    def skip(self, reason: str) -> None:
        self.send(Skipped(reason))

    def step(self, step: Step) -> None:
        """Says what runs next, in case it crashes. Outside a worker this does nothing."""

    def reset_timer(self, is_slow: bool = False) -> None:
        """Starts the time limit anew. Outside a worker this does nothing."""

    def apply(self, tensors: Sequence[tf.Tensor]) -> dict[str, tf.Tensor]:
        self.reset_timer()
        return self.subject.apply(tensors)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        return [to_array(output) for output in self.apply([*map(to_tensor, inputs)]).values()]

    @functools.cached_property
    def varies(self) -> bool:
        """Whether the subject gives other results each time, so that none can be compared."""
        first, second = self.run(self.subject.inputs), self.run(self.subject.inputs)
        return wrong_answer([""] * len(first), first, second) is not None
