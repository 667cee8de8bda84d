"""Giving random `TFOPS_OP`s the same seeds in every run of the sample, eager or traced."""

from __future__ import annotations

import contextlib
import itertools
from typing import Any

import tensorflow as tf

from ...runtime import seeds


class FixedSeeds:
    def __init__(self, seed: int) -> None:
        self._seed = seed
        self.has_missed = False  # Whether an op has drawn a seed of its own.

    def for_one_run(self) -> contextlib.AbstractContextManager[None]:
        graph, numbers = _current_graph(), itertools.count()

        def source() -> tf.Tensor | None:
            # A nested function or a loop's body would keep the constant for all of its runs.
            if _current_graph() is not graph:
                self.has_missed = True
                return None
            return tf.constant([self._seed, next(numbers)], tf.int64)

        return seeds.taken_from(source)


def _current_graph() -> Any:
    return None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
