"""The reference check: values and gradients against a function in NumPy or TensorFlow."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import tensorflow as tf

from ...workers import NotSent, Subject
from ...workers.arrays import Array, cast, describe_error, is_float, to_array, to_tensor
from ...workers.compare import Difference, rounding_noise, wrong_answer
from ...workers.variables import Copy
from ..differences import Function, Linearization, SlopeMeter, judge_gradient
from ..worker import Step, WorkerSession
from ..worker.answers import Answer, Reference, as_array

_OUTPUTS = "it must return the op's outputs, or the first of them."
_UPDATES = (
    " The reference must update each variable in place, or return their new values after all of "
    "the op's outputs."
)
_WRONG_GRADIENT = (
    "a slip in the gradient's formula, or a gradient that belongs to another function."
)


def run(session: WorkerSession) -> None:
    subject, inputs = session.subject, session.subject.inputs
    session.step(Step("while it was compared with the reference"))
    result, copies = session.call([*map(to_tensor, inputs)])
    reference, outputs = Reference(session, result), subject.outputs_in(result)
    actual = {name: to_array(y) for name, y in {**outputs, **subject.values_of(copies)}.items()}
    try:
        answer = reference.on_arrays(inputs)
    except NotSent:
        raise
    except Exception as error:
        cause = "it must take the op's inputs, and any of its attributes by name."
        return session.fail(f"The reference raised {describe_error(error)}", cause)
    if session.varies:
        return session.skip("the results vary from call to call")

    for state in (variable for variable in subject.variables if variable.is_state):
        session.skip(f"the content of {state.name}, which only an op's outputs can show")
    expected = _expected(subject, answer, [*outputs], copies)
    if expected is None or not (expected or subject.variables):
        message = f"The reference gives {len(answer.returned)} outputs, and the op {len(outputs)}."
        return session.fail(message, _OUTPUTS + _UPDATES * bool(subject.variables))
    if not expected:
        return None
    if difference := _difference(session, expected, actual):
        cause = "a wrong index or formula, or another convention for layout, edges or rounding."
        return session.fail(
            f"{difference.against('in the reference')}.",
            cause + _UPDATES * bool(subject.variables),
            **difference.fields(),
        )
    session.covered(f"values of {', '.join(expected)}")
    if names := [name for name in outputs if name in expected]:
        has_tape = all(map(tf.is_tensor, answer.returned))
        _compare_gradients(session, reference, names, has_tape)


def _expected(
    subject: Subject, answer: Answer, outputs: list[str], copies: list[Copy]
) -> dict[str, Any] | None:
    """The reference's results by name, or None if it is unclear what its values stand for."""
    variables = [variable for variable in subject.variables if not variable.is_state]
    left = {v.result_name: x for v, x in zip(subject.variables, answer.variables) if not v.is_state}
    expected = {**dict(zip(outputs, answer.returned)), **left}
    if extra := answer.returned[len(outputs) :]:
        updated = [
            variable
            for variable, copy in zip(subject.variables, copies)
            if not (variable.is_state or variable.is_unchanged_in(copy))
        ]
        meant = variables if len(extra) == len(variables) else updated
        if len(extra) != len(meant):
            return None
        expected |= {variable.result_name: value for variable, value in zip(meant, extra)}
    return expected if answer.returned or not outputs else None


def _difference(
    session: WorkerSession, expected: dict[str, Any], actual: dict[str, Array]
) -> Difference | None:
    def chosen(results: Iterable[Array]) -> list[Array]:
        by_name = dict(zip(actual, results))
        return [by_name[name] for name in expected]

    got = chosen(actual.values())
    # NumPy often answers in float64, where the op's own type would overflow or underflow.
    wanted = [
        cast(e, a.dtype) if is_float(a) and is_float(e) else e
        for e, a in zip(map(as_array, expected.values()), got)
    ]
    noise = rounding_noise(lambda x: chosen(session.run(x)), session.subject.inputs, session.rng)
    rtol, atol = session.settings.rtol, session.settings.atol
    return wrong_answer([*expected], wanted, got, noise, rtol, atol, session.coarsest_epsilon)


def _compare_gradients(
    session: WorkerSession, reference: Reference, names: list[str], has_tape: bool
) -> None:
    """`has_tape` says that the reference returns tensors, so a tape can see all of its work."""

    def own(tensors: Sequence[tf.Tensor]) -> dict[str, tf.Tensor]:
        return dict(list(session.apply(tensors).items())[: len(names)])

    def taped(tensors: Sequence[tf.Tensor]) -> dict[str, tf.Tensor]:
        return dict(zip(names, reference.on_tensors(tensors).returned))

    def values(arrays: Sequence[Array]) -> list[Array]:
        return [*map(as_array, reference.on_arrays(arrays).returned[: len(names)])]

    if session.settings.no_gradient:
        return session.skip(f"gradients, since {session.settings.no_gradient}")
    inputs = session.subject.inputs
    function = Function(
        own, session.subject.input_names, session.reset_timer, session.seed, session.keeps_dtypes
    )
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
