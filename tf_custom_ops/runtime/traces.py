"""Keeping traced functions from running what a reload or a new gradient has outdated.

A `tf.function` is traced again. A concrete function cannot be, so it refuses to run where it would
mix old code with new.
"""

from __future__ import annotations

import re
import secrets
from collections.abc import Iterable
from typing import Any, NamedTuple

import tensorflow as tf

from ..base.errors import Error
from . import interfaces, tf_private

_MARK = re.compile(r"tfops_gradient_[0-9a-f]{16}")

# When each thing last happened to an op, on the clock of `tf_private.trace_time`.
_edited: dict[str, int] = {}
_kernels_replaced: dict[str, int] = {}
_gradient_replaced: dict[str, int] = {}
_old_marks: dict[str, str] = {}  # The op of each gradient that has been replaced.
_last_change = 0


class _Verdict(NamedTuple):
    time: int
    is_current: bool
    refusal: str | None


def new_mark() -> str:
    return f"tfops_gradient_{secrets.token_hex(8)}"


def leave_mark(mark: str) -> None:
    """Records in the graph being traced, if there is one, that it holds this gradient."""
    if tf.inside_function():
        tf.no_op(name=mark)


def note_edit(op_names: Iterable[str], replaced_names: Iterable[str]) -> None:
    """`replaced_names` are those of `op_names` that now have other kernels."""
    now = tf_private.trace_time()
    _edited.update(dict.fromkeys(op_names, now))
    _kernels_replaced.update(dict.fromkeys(replaced_names, now))
    _note_change(now)


def note_new_gradient(op_name: str, old_mark: str) -> None:
    now = tf_private.trace_time()
    _old_marks[old_mark], _gradient_replaced[op_name] = op_name, now
    _note_change(now)


def _note_change(now: int) -> None:
    global _last_change
    if not _last_change:
        tf_private.intercept_traces(_is_current, _check_call, _has_current_gradients)
    _last_change = now
    tf_private.forget_forward_mode_traces()


def _is_current(concrete: Any) -> bool:
    return _verdict_on(concrete).is_current


def _check_call(concrete: Any) -> None:
    if refusal := _verdict_on(concrete).refusal:
        raise Error(refusal)


def _verdict_on(concrete: Any) -> _Verdict:
    verdict: _Verdict | None = vars(concrete).get("_tfops_verdict")
    if verdict is None or verdict.time != _last_change:
        verdict = concrete._tfops_verdict = _judge(concrete, _last_change)
    return verdict


def _judge(concrete: Any, now: int) -> _Verdict:
    traced = tf_private.trace_time(concrete)
    if traced > now:
        return _Verdict(now, True, None)
    nodes, is_compiled = tf_private.nodes_of(concrete.graph), tf_private.uses_xla(concrete)
    used = {op for op, _ in nodes}
    marks = {mark for op, name in nodes if op == "NoOp" for mark in _MARK.findall(name)}
    old_gradients = {_old_marks[mark] for mark in marks if mark in _old_marks}
    replaced = {op for op in used | old_gradients if _kernels_replaced.get(op, 0) > traced}
    refusal = None
    if mixed := replaced if is_compiled else replaced & old_gradients:
        kept = "results that XLA computed with the old code" if is_compiled else "its old gradient"
        refusal = (
            f"This concrete function was traced before {interfaces.declared_name(min(mixed))} was "
            f"reloaded, and may hold {kept}. Call get_concrete_function again."
        )
    is_edited = any(_edited.get(op, 0) > traced for op in used)
    return _Verdict(now, not (is_edited or old_gradients), refusal)


def _has_current_gradients(holder: Any, graph: Any) -> bool:
    """Whether the backward functions that `holder` has cached for `graph` still hold."""
    since, holder._tfops_checked = vars(holder).get("_tfops_checked", 0), _last_change
    if since == _last_change:
        return True
    changes = [*_gradient_replaced.items(), *_kernels_replaced.items()]
    changed = {op for op, time in changes if time > since}
    return not changed or changed.isdisjoint(op for op, _ in tf_private.nodes_of(graph))
