"""Keeping traced functions and gradient tapes from mixing code from before and after a reload.

A `tf.function` is traced again. A concrete function or a tape cannot be, so it raises an error.
All times here are values of `tf_private.now`.
"""

from __future__ import annotations

import re
import secrets
from collections.abc import Iterable
from typing import Any, NamedTuple

import tensorflow as tf

from ..base.errors import Error
from . import interfaces, registry, tf_private

_MARKER = re.compile(r"tfops_gradient_[0-9a-f]{16}")

_edited_at: dict[str, int] = {}  # By op: when its library was last edited.
_replaced_at: dict[str, int] = {}  # By op: when an edit last replaced its kernels.
_old_markers: dict[str, str] = {}  # The op of each gradient that has been replaced, by its marker.
_last_change = 0


class _Status(NamedTuple):
    """What is known about a concrete function, as of one change."""

    change: int
    is_current: bool
    error: str | None = None


def new_marker() -> str:
    """A name for one gradient function, by which to find the graphs that it was traced into."""
    return f"tfops_gradient_{secrets.token_hex(8)}"


def leave_marker(marker: str) -> None:
    if tf.inside_function():
        tf.no_op(name=marker)


def note_edit(op_names: Iterable[str], replaced_names: Iterable[str]) -> None:
    """`replaced_names` are those of `op_names` that now have other kernels."""
    now = tf_private.now()
    _edited_at.update(dict.fromkeys(op_names, now))
    _replaced_at.update(dict.fromkeys(replaced_names, now))
    _note_change(now)


def note_new_gradient(op_name: str, old_marker: str) -> None:
    _old_markers[old_marker] = op_name
    _note_change(tf_private.now())


def check_recorded_op(op: Any) -> None:
    """Raises if a tape recorded the op before a reload replaced the kernels that ran it."""
    if op.type in _replaced_at and tf_private.ran_eagerly_before(op, _replaced_at[op.type]):
        raise _outdated_tape(op.type)


def _outdated_tape(op_name: str) -> Error:
    return Error(
        f"This GradientTape was recorded before {interfaces.declared_name(op_name)} was reloaded, "
        "so its gradient would mix the old code with the new. Run the forward pass again."
    )


def _note_change(now: int) -> None:
    global _last_change
    if not _last_change:
        tf_private.intercept_traces(_is_current, _check_call, lambda: _last_change)
        # The function of a `tf.custom_gradient` shows only by the ops that it calls.
        tf_private.intercept_tapes(registry.edited_since, _outdated_tape)
    _last_change = now
    tf_private.forget_forward_mode_traces()


def _is_current(concrete: Any) -> bool:
    return _status_of(concrete).is_current


def _check_call(concrete: Any) -> None:
    if error := _status_of(concrete).error:
        raise Error(error)


def _status_of(concrete: Any) -> _Status:
    status: _Status | None = vars(concrete).get("_tfops_status")
    if status is None or status.change != _last_change:
        status = concrete._tfops_status = _examine(concrete, _last_change)
    return status


def _examine(concrete: Any, change: int) -> _Status:
    traced = tf_private.trace_time(concrete)
    if traced > change:
        return _Status(change, is_current=True)
    nodes = tf_private.nodes_of(concrete.graph)
    used = {op for op, _ in nodes}
    markers = {marker for op, name in nodes if op == "NoOp" for marker in _MARKER.findall(name)}
    old_gradients = {_old_markers[marker] for marker in markers if marker in _old_markers}
    replaced = {op for op in used | old_gradients if _replaced_at.get(op, 0) > traced}
    is_current = not old_gradients and all(_edited_at.get(op, 0) <= traced for op in used)

    # Each change empties the caches of backward functions, so only a tape can still hold this one.
    if replaced and tf_private.is_backward_function(concrete):
        return _Status(change, is_current, str(_outdated_tape(min(replaced))))
    is_compiled = tf_private.uses_xla(concrete)
    if mixed := replaced if is_compiled else replaced & old_gradients:
        kept = "results that XLA computed with the old code" if is_compiled else "its old gradient"
        error = (
            f"This concrete function was traced before {interfaces.declared_name(min(mixed))} was "
            f"reloaded, and may hold {kept}. Call get_concrete_function again."
        )
        return _Status(change, is_current, error)
    return _Status(change, is_current)
