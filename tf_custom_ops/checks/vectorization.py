"""The vectorization check: each op under `tf.vectorized_map`, against a call for each example."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from ..runtime import batching, tf_private
from .arrays import Array, describe_error, is_float, to_array, to_tensor
from .calls import Call
from .compare import rounding_noise, wrong_answer
from .session import Step
from .worker_session import WorkerSession

_CAUSE = (
    "the signature starts with ..., but the result for one index there depends on other indices, "
    "or on how many there are. Name that dimension instead."
)
_LOOP_CAUSE = "the shape function is wrong, or the kernel keeps something from call to call."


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
    examples = [call, _other_example(call, indices), call]
    expected = [np.stack(outputs) for outputs in zip(*(example.run() for example in examples))]

    def body(rows: list[tf.Tensor]) -> list[tf.Tensor]:
        by_index = dict(zip(indices, rows))
        inputs = [by_index[i] if i in by_index else to_tensor(x) for i, x in enumerate(call.inputs)]
        return tf_private.add_op_to_graph(call.op, {**call.grouped(inputs), **call.own_attrs()})

    stacked = [to_tensor(np.stack([example.inputs[i] for example in examples])) for i in indices]
    session.step(Step("in tf.vectorized_map", cause, needs="check"))
    session.tick(is_slow=True)
    try:
        with session.blaming([call]):
            run_all = tf.function(lambda x: tf.vectorized_map(body, x, warn=False), autograph=False)
            actual = [*map(to_array, run_all(stacked))]
    except (tf.errors.OpError, ValueError) as error:
        message = f"In tf.vectorized_map, {call.name} raised {describe_error(error)}"
        return session.fail(message, cause)

    noise = rounding_noise(call.run, call.inputs, session.rng)  # It broadcasts over the examples.
    if difference := wrong_answer(call.output_names, expected, actual, noise):
        message = f"In tf.vectorized_map, {call.name}'s {difference.against('one by one')}."
        return session.fail(message, cause, **difference.fields())
    session.covered(f"{call.name} ({'in one call' if is_batched else 'in a loop'})")


def _other_example(call: Call, indices: list[int]) -> Call:
    """With other numbers, if the op takes them and gives the same shapes."""

    def shapes(outputs: list[Array]) -> list[tuple[int, ...]]:
        return [np.shape(output) for output in outputs]

    floats = {i: call.inputs[i] for i in indices if is_float(call.inputs[i])}
    other = call.with_inputs({i: np.asarray(x * 0.75, x.dtype) for i, x in floats.items()})
    try:
        return other if shapes(other.run()) == shapes(call.run()) else call
    except tf.errors.OpError:
        return call
