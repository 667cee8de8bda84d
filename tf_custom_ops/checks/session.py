"""What a check is given: the subject, a seeded generator, and a way to say what it sees."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import tensorflow as tf

from .advice import Advice, in_style
from .arrays import Array, to_array, to_tensor
from .compare import wrong_answer
from .report import Finding, Level
from .subject import Subject


@dataclass(frozen=True)
class Step:
    """What is under way, for the finding that a crash or a hang would make."""

    what: str  # Completes "The op crashed ...".
    cause: str | Advice = ""
    where: str | None = None
    # What reproduces it: a plain call of the op, tracing it, or this check.
    needs: Literal["call", "trace", "check"] = "call"
    level: Level = "failed"
    kind: str | None = None
    # A shorter time limit. Running out of it, or of memory, is no finding: see pacing.py.
    patience: float | None = None


class Session:
    def __init__(
        self, check: str, subject: Subject, seed: int, send: Callable[[str, Any], None]
    ) -> None:
        self.check, self.subject, self.seed, self._send = check, subject, seed, send
        self.rng = self.generator(check)
        self.is_declared = False  # Whether the op under way is a TFOPS_OP.

    def generator(self, *purpose: str) -> np.random.Generator:
        """Its numbers do not depend on what else has run."""
        return np.random.default_rng([self.seed, zlib.crc32(repr(purpose).encode())])

    def fail(self, message: str, cause: str | Advice, **fields: Any) -> None:
        cause = in_style(cause, self.is_declared)
        self._send("finding", Finding(self.check, "failed", message, cause, **fields))

    def warn(self, message: str, cause: str | Advice, **fields: Any) -> None:
        cause = in_style(cause, self.is_declared)
        self._send("finding", Finding(self.check, "warning", message, cause, **fields))

    def covered(self, what: str) -> None:
        """A check that never says this is shown as skipped."""
        self._send("covered", what)

    def skip(self, reason: str) -> None:
        self._send("skipped", reason)

    def step(self, step: Step) -> None:
        """Matters only in a worker, like `tick`."""

    def tick(self, is_slow: bool = False) -> None:
        """Starts the time limit anew."""

    def apply(self, tensors: Sequence[tf.Tensor]) -> dict[str, tf.Tensor]:
        self.tick()
        return self.subject.apply(tensors)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        return [to_array(output) for output in self.apply([*map(to_tensor, inputs)]).values()]

    @functools.cached_property
    def varies(self) -> bool:
        """Whether the subject gives other results each time, so that none can be compared."""
        first, second = self.run(self.subject.inputs), self.run(self.subject.inputs)
        return wrong_answer([""] * len(first), first, second) is not None
