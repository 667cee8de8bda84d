"""The library of the point cloud ops, and the one gradient that it does not state itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ...runtime.library import Library
from ..common.libraries import FamilyLibrary
from .fallbacks import FALLBACKS

_CLOUDS = ("points", "points_splits", "queries", "queries_splits")


def _gradients(library: Library) -> dict[str, Callable[..., Any]]:
    def of_nearest(op: Any, _: Any, grad: tf.Tensor) -> Any:
        """The search has its distances at hand, but only measuring them again is differentiable."""
        if not op.get_attr("with_distances"):
            return {}
        clouds = dict(zip(_CLOUDS, op.inputs))
        # The two may be one tensor, whose gradient would then be counted twice.
        sources = {name: tf.identity(clouds[name]) for name in ("points", "queries")}
        with tf.GradientTape() as tape:
            tape.watch(sources)
            distances = library.TfOps_NeighbourDistances(**clouds | sources, indices=op.outputs[0])
        return tape.gradient(distances, sources, grad)

    return {"TfOps>NeighboursNearest": of_nearest}


LIBRARY = FamilyLibrary("points", _gradients, FALLBACKS)
