"""The vectorization check: each op under `tf.vectorized_map`, against a call for each example."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from ...runtime import batching, signatures, tf_private
from ...workers.arrays import (
    Array,
    cast,
    describe_error,
    is_inexact,
    is_numeric,
    to_array,
    to_tensor,
    widen,
)
from ...workers.compare import rounding_noise, wrong_answer
from ..worker import Advice, Call, Step, WorkerSession

_CAUSE = (
    "the op is .Batched(), but the result for one index of ... depends on other indices, or on "
    "how many there are. Remove .Batched(), or give that dimension a name."
)
_LOOP_CAUSE = Advice(
    "the shape function is wrong, or the kernel keeps something from call to call.",
    "the function keeps something from call to call.",
)
_MOST_INDICES = 8


def run(session: WorkerSession) -> None:
    for part, call in session.each_call():
        if not session.begin(*part):
            continue
        if call.definition.is_stateful or not (call.inputs and call.has_only_arrays):
            session.skip(f"{call.name}, which has state or no input to map over")
        elif session.varies:
            session.skip("the values, which vary from call to call")
        else:
            _check(session, call)


def _check(session: WorkerSession, call: Call) -> None:
    mapped = batching.batched_inputs(call.op, call.attrs.__getitem__)
    is_batched = any(mapped or [])
    cause = _CAUSE if is_batched else _LOOP_CAUSE
    indices = [index for index, is_mapped in enumerate(mapped or []) if is_mapped] or [0]
    session.step(Step("on the sample"))
    examples = [call, *_other_examples(call, indices)]
    expected = [np.stack(outputs) for outputs in zip(*(example.run() for example in examples))]

    def body(rows: list[tf.Tensor]) -> list[tf.Tensor]:
        by_index = dict(zip(indices, rows))
        inputs = [by_index[i] if i in by_index else to_tensor(x) for i, x in enumerate(call.inputs)]
        return tf_private.add_op_to_graph(call.op, {**call.grouped(inputs), **call.own_attrs()})

    stacked = [to_tensor(np.stack([example.inputs[i] for example in examples])) for i in indices]
    session.step(Step("in tf.vectorized_map", cause, needs="check"))
    session.reset_timer(is_slow=True)
    try:
        with session.attributing_crashes_to([call]):
            run_all = tf.function(lambda x: tf.vectorized_map(body, x, warn=False), autograph=False)
            actual = [*map(to_array, run_all(stacked))]
    except (tf.errors.OpError, ValueError) as error:
        message = f"In tf.vectorized_map, {call.name} raised {describe_error(error)}"
        return session.fail(message, cause)

    # The noise of one call is applied to every example.
    noise = rounding_noise(call.run, call.inputs, session.rng)
    if difference := wrong_answer(call.output_names, expected, actual, noise):
        message = f"In tf.vectorized_map, {call.name}'s {difference.against('one by one')}."
        return session.fail(message, cause, **difference.fields())
    if is_batched and not call.is_derivative and not _agrees_index_by_index(session, call, indices):
        return None
    session.covered(f"{call.name} ({'in one call' if is_batched else 'in a loop'})")


def _agrees_index_by_index(session: WorkerSession, call: Call, indices: list[int]) -> bool:
    """`.Batched()` also promises that the indices of the sample's own `...` are independent."""
    signature = signatures.signature_of(call.op)
    assert signature
    first = call.inputs[indices[0]]
    named = len(signature.inputs[call.input_arguments()[indices[0]].name]) - 1
    batch, whole = first.shape[: first.ndim - named], call.run()
    count = math.prod(batch)
    noise = rounding_noise(call.run, call.inputs, session.rng)
    for position in np.unique(np.linspace(0, count - 1, min(count, _MOST_INDICES), dtype=int)):
        place = (*map(int, np.unravel_index(position, batch)), ...) if batch else (...,)
        session.step(Step("on one index of ...", _CAUSE, needs="check"))
        try:
            alone = call.with_inputs({i: call.inputs[i][place] for i in indices}).run()
        except tf.errors.OpError as error:
            session.fail(f"On one index of ..., {call.name} raised {describe_error(error)}", _CAUSE)
            return False
        expected = [output.copy() for output in whole]
        for output, part in zip(expected, alone):
            output[place] = part
        if difference := wrong_answer(call.output_names, expected, whole, noise):
            seen = difference.against("when that index of ... comes alone")
            session.fail(f"In {call.name}, {seen}.", _CAUSE, **difference.fields())
            return False
    return True


def _other_examples(call: Call, indices: list[int]) -> list[Call]:
    """Two calls with other values, or the same call where the op refuses or changes shapes."""

    def shapes(example: Call) -> list[tuple[int, ...]] | None:
        try:
            return [np.shape(output) for output in example.run()]
        except tf.errors.OpError:
            return None

    def scaled(factor: float, is_chosen: Callable[[Array], bool]) -> Call:
        chosen = {i: call.inputs[i] for i in indices if is_chosen(call.inputs[i])}
        return call.with_inputs({i: cast(widen(x) * factor, x.dtype) for i, x in chosen.items()})

    # Integers are only made smaller, since they may be indices. They change only for a batched op,
    # since no other can mix up examples.
    is_batched = batching.batched_inputs(call.op, call.attrs.__getitem__)
    others = [scaled(0.75, is_inexact), scaled(0.25, is_numeric) if is_batched else call]
    wanted = shapes(call)
    return [other if shapes(other) == wanted else call for other in others]
