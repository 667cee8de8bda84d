"""The fallback check: each op against its `@tfops.fallback`, traced as an export traces it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from ...runtime import fallbacks, interfaces, signatures, tf_private
from ...workers import NotSent
from ...workers.arrays import Array, describe_error, dtype_of, to_array, to_tensor
from ...workers.compare import Difference, rounding_noise, wrong_answer
from ...workers.unpacking import fallback_of
from ..mutations import longer_calls
from ..worker import Call, Step, WorkerSession

_MISFIT = (
    "it must take the arguments of the op's function, and return what that returns, using only "
    "TensorFlow ops that work in a tf.function."
)
_STATIC_SIZE = "it reads x.shape[0], which is None in most models. Use tf.shape(x)[0]."
_OTHER_VALUES = "the op or the fallback has a wrong formula, or only one of them was edited."


def run(session: WorkerSession) -> None:
    for part, call in session.each_call():
        function = None if call.in_gradient else fallback_of(call.op)
        if function and session.begin(*part) and _agrees(session, call, function):
            session.covered(call.name)


def _agrees(session: WorkerSession, call: Call, function: fallbacks.Fallback) -> bool:
    for sized, expected, knows_batch in _cases(session, call):
        where = f"The fallback of {call.name}"
        if sized is not call:
            shapes = zip(sized.input_names, sized.inputs)
            where += f", given {', '.join(f'{name} {list(x.shape)}' for name, x in shapes)},"
        elif not knows_batch:
            where += ", traced for any batch size,"
        session.step(Step(f"in the fallback of {call.name}"))
        session.reset_timer(is_slow=True)
        try:
            actual = _run_traced(sized, function, knows_batch)
        except NotSent:
            raise
        except Exception as error:
            message = f"{where} raised {describe_error(error)}"
            if knows_batch:
                session.fail(message, _MISFIT)
                return False
            session.warn(message, _STATIC_SIZE)  # It still serves models of one batch size.
            continue
        if difference := _difference(session, sized, expected, actual):
            message = f"{where} differs: {difference.against('from the op')}."
            session.fail(message, _OTHER_VALUES, **difference.fields())
            return False
    return True


def _cases(session: WorkerSession, call: Call) -> Iterator[tuple[Call, list[Array], bool]]:
    """Calls, the op's results, and whether the trace is told the size of the first axis."""
    session.step(Step("on the sample"))
    expected = call.run()
    yield call, expected, True
    yield call, expected, False
    for axis, grown in longer_calls(call):
        session.step(Step(f"on inputs three times as long in axis {axis}", "it assumes a size."))
        try:
            expected = grown.run()
        except Exception:  # The op may accept only the sample's size.
            continue
        yield grown, expected, True


def _run_traced(call: Call, function: fallbacks.Fallback, knows_batch: bool) -> list[Array]:
    def spec_of(array: Array) -> tf.TensorSpec:
        is_known = knows_batch or not array.shape
        return tf.TensorSpec(array.shape if is_known else [None, *array.shape[1:]], dtype_of(array))

    attrs = {**interfaces.attribute_values(call.definition, {}), **call.attrs}
    traced = fallbacks.trace(call.op, function, [*map(spec_of, call.inputs)], attrs)
    if any(op == call.op for op, _ in tf_private.nodes_of(traced.graph)):
        raise TypeError("it calls the op that it is to replace")
    return [*map(to_array, traced(*map(to_tensor, call.inputs)))]


def _difference(
    session: WorkerSession, call: Call, expected: list[Array], actual: list[Any]
) -> Difference | None:
    # A fallback may leave an output out, and draws other random numbers than the op does.
    actual = [ours if theirs is None else theirs for ours, theirs in zip(expected, actual)]
    if call.is_seeded or signatures.tensors_of_kind(call.op, "random"):
        session.skip(f"the values of {call.name}, which are random")
        actual = [a if a.shape == b.shape else b for a, b in zip(expected, actual)]
    noise = rounding_noise(call.run, call.inputs, session.rng)
    rtol, atol = session.settings.rtol, session.settings.atol
    names, epsilon = call.output_names, session.coarsest_epsilon
    return wrong_answer(names, expected, actual, noise, rtol, atol, epsilon)
