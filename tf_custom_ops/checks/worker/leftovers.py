"""Undoing what a run of the sample leaves behind, outside the copies that it is given."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from ...runtime import tf_private
from ...workers import resources
from ...workers.arrays import Array
from .histories import destroy


class _Sighting(NamedTuple):
    handle: tf.Tensor
    value: Array | None  # None for a resource that the run made.


class Leftovers:
    """Finds captured variables that the function may update, named resources and seeded kernels.

    Attributes:
        seeded_calls: The calls in one run of custom ops whose kernels keep a generator.
        has_resources: Whether a custom op takes a resource.
        has_float_variables: Whether a custom op takes a floating-point variable.
    """

    def __init__(self, run: Callable[[], object], may_destroy: bool) -> None:
        self.seeded_calls: list[str] = []
        self.has_resources = self.has_float_variables = False
        self._may_destroy = may_destroy
        first = self._watch(run)
        # What two runs have in common outlives a run. A function that makes a handle only once
        # keeps that handle, so its resource must stay.
        second = self._watch(run) if first else {}
        common = [first[identity] for identity in first if identity in second]
        self._remade = [seen.handle for seen in common if seen.value is None]
        self._updated = [seen for seen in common if seen.value is not None]

    def clear(self) -> None:
        with tf.init_scope():
            for handle, value in self._updated:
                resources.assign(handle, value)
            if self._remade:
                destroy(self._remade)
            elif self.seeded_calls:
                tf_private.restart_kernels()

    def _watch(self, run: Callable[[], object]) -> dict[str, _Sighting]:
        seen: dict[str, _Sighting] = {}
        self.seeded_calls.clear()

        def around(proceed: Callable[[], Any], name: str, inputs: Any, attrs: Any, _: int) -> Any:
            is_custom = not (name.startswith("_") or hasattr(tf.raw_ops, name))
            if is_custom and resources.has_seed_attributes(name):
                self.seeded_calls.append(repr((name, attrs)))
            taken = _handles_among(inputs)
            self.has_resources |= is_custom and bool(taken)
            for handle in taken if name != "ReadVariableOp" else []:
                identity, dtype = resources.identity_of(handle), resources.variable_dtype(handle)
                self.has_float_variables |= bool(is_custom and dtype and dtype.is_floating)
                if dtype and identity not in seen and (now := _snapshot(handle, dtype)) is not None:
                    seen[identity] = _Sighting(handle, now)
            outputs = proceed()
            for handle in _handles_among(outputs) if self._may_destroy and not taken else []:
                if resources.variable_dtype(handle) is None:
                    seen[resources.identity_of(handle)] = _Sighting(handle, None)
            return outputs

        # The checks report any error.
        with tf_private.intercepting_ops(around), contextlib.suppress(Exception):
            run()
        return seen


def _handles_among(tensors: Sequence[Any] | None) -> list[tf.Tensor]:
    return [t for t in tensors or [] if isinstance(t, tf.Tensor) and t.dtype == tf.resource]


def _snapshot(handle: tf.Tensor, dtype: tf.DType) -> Array | None:
    """A state stays the object that it is, since its Serialize method may be at fault."""
    if dtype == tf.variant and tf.raw_ops.VarIsInitializedOp(resource=handle):
        return resources.read(handle, dtype)
    return resources.value_of(handle, dtype)
