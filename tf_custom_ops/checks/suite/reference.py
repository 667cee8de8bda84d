"""The reference check: values and gradients against a function in NumPy or TensorFlow."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from ...workers import NotSent
from ...workers.arrays import Array, cast, describe_error, is_float, to_array, to_tensor
from ...workers.compare import Difference, rounding_noise, wrong_answer
from ...workers.subject import parameters_of
from ..differences import Function, Linearization, SlopeMeter, judge_gradient
from ..worker import Step, WorkerSession

_WRONG_GRADIENT = (
    "a slip in the gradient's formula, or a gradient that belongs to another function."
)


def run(session: WorkerSession) -> None:
    inputs = session.subject.inputs
    session.step(Step("while it was compared with the reference"))
    try:
        answers = _answers(session, inputs)
    except NotSent:
        raise
    except Exception as error:
        cause = "it must take the op's inputs, and any of its attributes by name."
        return session.fail(f"The reference raised {describe_error(error)}", cause)
    expected = [*map(_as_array, answers)]
    if session.varies:
        return session.skip("the results vary from call to call")

    outputs = session.apply([*map(to_tensor, inputs)])
    names, actual = list(outputs)[: len(expected)], [*map(to_array, outputs.values())]
    if not expected or len(expected) > len(actual):
        message = f"The reference gives {len(expected)} outputs, and the op {len(actual)}."
        return session.fail(message, "it must return the op's outputs, or the first of them.")
    # NumPy often answers in float64, where the op's own type would overflow or underflow.
    expected = [
        cast(e, a.dtype) if is_float(a) and is_float(e) else e for e, a in zip(expected, actual)
    ]
    noise = rounding_noise(lambda x: session.run(x)[: len(names)], inputs, session.rng)
    rtol, atol = session.settings.rtol, session.settings.atol
    if difference := wrong_answer(
        names, expected, actual[: len(names)], noise, rtol, atol, session.coarsest_epsilon
    ):
        cause = "a wrong index or formula, or another convention for layout, edges or rounding."
        return session.fail(
            f"{difference.against('in the reference')}.", cause, **difference.fields()
        )
    session.covered(f"values of {', '.join(names)}")
    _compare_gradients(session, names, has_tape=all(map(tf.is_tensor, answers)))


def _call(session: WorkerSession, inputs: Sequence[Any]) -> list[Any]:
    """Calls the reference, and leaves out the keyword arguments that it does not take."""
    session.reset_timer(is_slow=True)
    positional, named = session.subject.with_inputs(inputs)
    try:
        inspect.signature(session.reference).bind(*positional, **named)
    except (TypeError, ValueError):
        wanted = parameters_of(session.reference)
        named = {name: value for name, value in named.items() if name in wanted}
    result = session.reference(*positional, **named)
    is_one_array = isinstance(result, list) and not any(
        tf.is_tensor(item) or isinstance(item, np.ndarray) for item in tf.nest.flatten(result)
    )
    flat = [result] if is_one_array else tf.nest.flatten(result, expand_composites=True)
    return [value for value in flat if value is not None]


def _answers(session: WorkerSession, inputs: Sequence[Array]) -> list[Any]:
    try:
        return _call(session, [array.copy() for array in inputs])
    except Exception as error:
        try:
            return _call(session, [*map(to_tensor, inputs)])
        except Exception:
            raise error from None


def _as_array(answer: Any) -> Array:
    return to_array(answer) if tf.is_tensor(answer) else np.asarray(answer)


def _compare_gradients(session: WorkerSession, names: list[str], has_tape: bool) -> None:
    """`has_tape` says that the reference returns tensors, so a tape can see all of its work."""

    def own(tensors: Sequence[tf.Tensor]) -> dict[str, tf.Tensor]:
        return dict(list(session.apply(tensors).items())[: len(names)])

    def taped(tensors: Sequence[tf.Tensor]) -> dict[str, tf.Tensor]:
        return dict(zip(names, _call(session, tensors)))

    def values(arrays: Sequence[Array]) -> list[Array]:
        return [*map(_as_array, _answers(session, arrays))]

    if session.settings.no_gradient:
        return session.skip(f"gradients, since {session.settings.no_gradient}")
    inputs = session.subject.inputs
    function = Function(own, session.subject.input_names, session.reset_timer, session.seed)
    at = Linearization(*function.in_real_numbers(inputs))
    if not (at.sources and at.values.size):
        return
    try:
        offered = [i for i, gradient in enumerate(at.gradients(at.weights)) if gradient is not None]
    except Exception:  # The gradient check reports the error.
        offered = []
    if not offered:
        return session.skip("gradients, since the op's are missing or fail")

    on_tape = replace(function, apply=taped).in_real_numbers(inputs)[0]
    by_values = Linearization(*replace(function, reference_values=values).in_real_numbers(inputs))
    for index in offered:
        agrees = _agrees_with_tape(session, at, on_tape, index) if has_tape else None
        if agrees is None:
            agrees = _agrees_with_values(session, by_values, index)
        if agrees is None:
            session.skip(f"the gradient of {function.input_names[index]}, which cannot be measured")
        elif agrees:
            session.covered(f"gradient of {function.input_names[index]}")


def _agrees_with_tape(
    session: WorkerSession, at: Linearization, reference: Function, index: int
) -> bool | None:
    """Compares with the reference's own gradient. Returns None if that settles nothing."""

    def difference_at(point: Linearization) -> Difference | None:
        expected = Linearization(reference, point.point).gradients(point.weights)[index]
        dtype, name = point.point[index].dtype, f"the gradient of {reference.input_names[index]}"
        actual = cast(point.gradients(point.weights)[index], dtype)
        return wrong_answer(
            [name], [expected.astype(dtype)], [actual], least_epsilon=session.coarsest_epsilon
        )

    try:
        if not (difference := difference_at(at)):
            return True
        # At a tie, two right gradients may differ, so compare again at a point nearby.
        nearby = SlopeMeter(at, index, session.rng).jittered()
        if not (nearby and difference_at(nearby)):
            return True if nearby else None
    except Exception:  # The reference has no gradient.
        return None
    message = f"For a random dy, {difference.against('in the reference')}."
    session.fail(message, _WRONG_GRADIENT, kind="gradient", **difference.fields())
    return False


def _agrees_with_values(session: WorkerSession, at: Linearization, index: int) -> bool | None:
    verdict = judge_gradient(at.widest([index]), index, session.rng)
    if verdict.mismatch:
        message, fields = verdict.mismatch.describe("the reference", "the op's gradient")
        session.fail(message, _WRONG_GRADIENT, kind="gradient", **fields)
        return False
    return True if verdict.is_judged else None
