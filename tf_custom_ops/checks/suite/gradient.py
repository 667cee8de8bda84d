"""The gradient check: shapes and dtypes, values, second order and forward mode."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import tensorflow as tf

from ...runtime import signatures, tf_private
from ...workers import NotSent
from ...workers.arrays import cast, describe_error, epsilon, is_float, to_array, to_tensor
from ...workers.compare import wrong_answer
from ..differences import Function, Linearization, SlopeMeter, Verdict, WrongForm, judge_gradient
from ..worker import Session, Step

_WRONG_VALUE = (
    "a slip in the formula, an index that differs from the forward pass's, = where several outputs "
    "need +=, or a gradient tensor that is not zeroed first."
)
_WRONG_DERIVED = (
    "a tfops::Value on a number that the output depends on, a wrong slope in "
    "tfops::WithDerivative, or code that depends on the size or the bytes of T."
)
_OTHERWISE = 'If that cannot be done, pass skip="gradient" to tfops.check.'
_HIDDEN_SLOPE = (
    "the slope is too small beside the outputs' rounding, or the function jumps, is not finite or "
    "refuses its input near the sample. Check in float64, choose a small sample where the slope is "
    f"steeper, or pass a reference made of TensorFlow's ops. {_OTHERWISE}"
)


def run(session: Session, is_required: bool = False) -> None:
    """With `is_required`, a missing gradient is a failure, and otherwise a warning."""
    absent = session.fail if is_required else session.warn
    session.step(Step("while its gradient was checked"))
    at = _linearize(session)
    function, input_count = at.function, len(session.subject.inputs)
    if not any(at.point[i].size for i in at.sources):
        return session.skip("no input is a floating-point tensor with any elements")
    if not at.values.size:
        return session.skip("no output is a floating-point tensor with any elements")

    try:
        gradients = at.gradients(at.weights)
        offered = [i for i in at.sources if gradients[i] is not None and at.point[i].size]
        if session.varies:
            if offered:
                message = "The gradient could not be checked: the results vary from call to call."
                cause = f"random numbers. Fix their seed, or make them an input. {_OTHERWISE}"
                return session.fail(message, cause)
            return session.skip("the results vary from call to call")
        for index in at.sources:
            name = function.input_names[index]
            # An op with a resource need not have any gradient, nor one for a variable.
            is_due = index < input_count and (offered or not session.has_resources)
            if is_due and gradients[index] is None and SlopeMeter(at, index, session.rng).matters():
                (session.warn if offered else absent)(
                    f"The output depends on {name}, but the gradient of {name} is None.",
                    "the gradient function leaves that input out, or the function computes "
                    "outside TensorFlow. Training treats it as zero.",
                    where=name,
                    kind="absent",
                )
        if not offered:
            return session.skip("the gradient of every input is None")
        verdicts = {index: _first_order(session, at, index) for index in offered}
        # For a gradient that is zero but for rounding, the next two would compare noise.
        sloped = [index for index, verdict in verdicts.items() if verdict and not verdict.is_flat]
        if sloped and all(verdicts.values()):
            _second_order(session, at.widest(sloped), sloped)
            _forward_mode(session, at, sloped)
    except NotSent:
        raise
    except WrongForm as wrong:
        cause = "it was not summed or reshaped back to the input's shape, or a cast is missing."
        session.fail(str(wrong), cause, **wrong.fields)
    except Exception as error:
        if _is_unregistered(error) and not is_required and _takes_resource(_unregistered_op(error)):
            return session.skip(f"{_unregistered_op(error)} takes a resource, and has no gradient")
        if _is_unregistered(error):
            cause = "it is not written yet (see @tfops.gradient), or its module was not imported."
            message = f"No gradient is registered for {_unregistered_op(error)}."
            return absent(message, cause, kind="absent")
        cause = "a mistake in the gradient function, such as wrong arguments for the gradient op."
        session.fail(f"The gradient raised {describe_error(error)}", cause)


def _linearize(session: Session) -> Linearization:
    """The outputs as a function of the inputs, and then of the variables that are only read."""
    subject, read = session.subject, []
    if floats := [variable for variable in subject.variables if is_float(variable.value)]:
        copies = dict(zip(subject.variables, session.call([*map(to_tensor, subject.inputs)])[1]))
        read = [variable for variable in floats if variable.is_unchanged_in(copies[variable])]

    def apply(tensors: Sequence[tf.Tensor]) -> dict[str, tf.Tensor]:
        values = dict(zip(read, tensors[len(subject.inputs) :]))
        return subject.outputs_in(session.call(tensors[: len(subject.inputs)], values=values)[0])

    names = [*subject.input_names, *(variable.name for variable in read)]
    function = Function(apply, names, session.reset_timer, session.seed, session.keeps_dtypes)
    point = [*subject.inputs, *(variable.value for variable in read)]
    return Linearization(*function.in_real_numbers(point))


def _is_unregistered(error: Exception) -> bool:
    marks = ("gradient registry has no entry", "No gradient defined")
    return any(mark in str(error) for mark in marks)


def _unregistered_op(error: Exception) -> str:
    return str(error).partition("no entry for: ")[2].strip() or f"an op: {error}"


def _takes_resource(op_name: str) -> bool:
    definition = tf_private.op_definition(op_name)
    return bool(definition) and tf.resource in [a.type for a in definition.input_arg if a.type]


def _first_order(session: Session, at: Linearization, index: int) -> Verdict | None:
    """Checks the gradient of one input. Returns None after reporting a failure."""
    name, wide = at.function.input_names[index], at.widest([index])
    if not _is_finite(session, at, index):
        return None
    own, best = at.gradients(at.weights)[index], wide.gradients(wide.weights)[index]
    # The sample's own dtype may have a faulty kernel, so judge it too if its gradient differs.
    dtype = at.point[index].dtype
    differ = wide is not at and wrong_answer([name], [cast(best, dtype)], [cast(own, dtype)])
    proved = None
    for point in [wide, at] if differ else [wide]:
        verdict = judge_gradient(point, index, session.rng)
        precision = point.point[index].dtype.name
        if verdict.mismatch:
            source = f"finite differences in {precision}"
            message, fields = verdict.mismatch.describe(source, "the gradient")
            cause = _WRONG_VALUE if verdict.mismatch.output else f"dy is ignored, or {_WRONG_VALUE}"
            session.fail(message, _WRONG_DERIVED if _is_derived(at) else cause, **fields)
            return None
        # A narrow dtype's gradient that is close to the proved one needs no proof of its own.
        is_close = np.linalg.norm(own - best) <= np.linalg.norm(best) / 2
        if not (verdict.is_judged or (proved and (is_close or proved.is_flat))):
            extent = "part" if verdict.agreed else "all"
            session.fail(
                f"The gradient could not be checked: {extent} of {name} has a slope that finite "
                f"differences in {precision} cannot measure.",
                _HIDDEN_SLOPE,
                where=name,
                kind="unjudged",
            )
            return None
        if point is wide:
            proved = verdict
            unit = "element" if verdict.by_element else "projection"
            count = f"{verdict.agreed} {unit}{'s' * (verdict.agreed > 1)}"
            session.covered(f"{name} ({count}, {precision})")
        if point is wide and verdict.unsure:
            session.skip(f"part of {name}, where the function has no slope, or a negligible one")
    return proved


def _is_derived(at: Linearization) -> bool:
    """Whether the gradient runs the derivative of a `TFOPS_DIFFERENTIABLE` op."""
    tensors = [to_tensor(array) for array in at.point]
    with tf.GradientTape() as tape:
        tape.watch([tensors[i] for i in at.sources])
        outputs = at.function.apply(tensors)
    with tf_private.collecting_eager_ops() as used:
        tape.gradient([outputs[name] for name in at.outputs], [tensors[i] for i in at.sources])
    return any(map(signatures.is_derivative, used))


def _is_finite(session: Session, at: Linearization, index: int) -> bool:
    gradient = at.gradients(at.weights)[index]
    elements = np.flatnonzero(~np.isfinite(gradient) & np.isfinite(at.point[index].astype(float)))
    if not len(elements) or not np.isfinite(at.values).all():
        return True
    smooth = [
        int(e) for e in elements[:4] if SlopeMeter(at, index, session.rng).is_smooth_at(int(e))
    ]
    element = (smooth or elements)[0]
    where, actual = at.input_element(index, element), float(gradient.flat[element])
    (session.fail if smooth else session.warn)(
        f"The gradient of {where} is {actual}, where the function is finite and "
        + ("smooth." if smooth else "has no slope."),
        "0 / 0, 0 * infinity or an overflow at a special value, or memory that was never written.",
        where=where,
        actual=actual,
    )
    return not smooth


def _second_order(session: Session, at: Linearization, offered: list[int]) -> None:
    """Checks the gradient as a function of the inputs and of dy, which has its own gradient."""
    names, count = at.function.input_names, len(at.point)

    def gradients(tensors: Sequence[tf.Tensor]) -> dict[str, tf.Tensor]:
        sources = {f"the gradient of {names[i]}": tensors[i] for i in offered}
        with tf.GradientTape() as tape:
            tape.watch(sources)
            outputs = at.function.apply(tensors[:count])
        found = tape.gradient([outputs[name] for name in at.outputs], sources, tensors[count:])
        return {name: tf.convert_to_tensor(gradient) for name, gradient in found.items()}

    function = replace(
        at.function, apply=gradients, input_names=[*names, *(f"d({name})" for name in at.outputs)]
    )
    try:
        second = Linearization(function, [*at.point, *at.split(at.weights)])
        found = second.gradients(second.weights)
    except WrongForm:
        raise
    except Exception as error:
        return _not_offered(session, "second order", error)

    agreed = 0
    for index in [*offered, *range(count, len(second.point))]:
        if found[index] is not None and found[index].size:
            verdict = judge_gradient(second, index, session.rng, is_brief=True)
            agreed += verdict.agreed
            if verdict.mismatch:
                message, fields = verdict.mismatch.describe("finite differences", "TensorFlow")
                cause = (
                    "the gradient op's own gradient is wrong, or the gradient function hides a "
                    "term from the tape, with NumPy or tf.stop_gradient."
                )
                return session.fail(f"Second order: {message}", cause, **fields)
    if agreed:
        session.covered("second order")
    else:
        session.skip("second order, which is None or cannot be measured here")


def _forward_mode(session: Session, at: Linearization, offered: list[int]) -> None:
    """Compares forward mode with reverse mode, which has just passed, and must agree at kinks."""
    tensors = [to_tensor(array) for array in at.point]
    tangents = [
        cast(session.rng.normal(size=at.point[i].shape), at.point[i].dtype) for i in offered
    ]
    try:
        primals = [tensors[i] for i in offered]
        with tf.autodiff.ForwardAccumulator(primals, [*map(to_tensor, tangents)]) as accumulator:
            session.reset_timer(is_slow=True)
            outputs = at.function.apply(tensors)
        slopes = [
            accumulator.jvp(outputs[name], tf.UnconnectedGradients.ZERO) for name in at.outputs
        ]
    except Exception as error:
        return _not_offered(session, "forward mode", error)

    forward = at.weights * np.concatenate([to_array(s).astype(float).ravel() for s in slopes])
    gradients = at.gradients(at.weights)
    reverse = np.concatenate(
        [(gradients[i] * t.astype(float)).ravel() for i, t in zip(offered, tangents)]
    )
    # The tolerance is loose for every dtype, since the function may use a 16-bit one inside.
    share = max(0.02, at.epsilon**0.5, *(epsilon(tangent.dtype) ** 0.5 for tangent in tangents))
    tolerance = share * (np.linalg.norm(forward) + np.linalg.norm(reverse))
    if not np.isfinite(tolerance):
        session.skip("forward mode, which is not finite here")
    elif reverse.any() and not forward.any():
        session.skip("forward mode, which gives zeros since the gradient op's gradient is None")
    elif abs(forward.sum() - reverse.sum()) <= tolerance:
        session.covered("forward mode")
    else:
        session.fail(
            f"Along a random direction, forward mode gives the slope {forward.sum():.6g}, and "
            f"reverse mode {reverse.sum():.6g}.",
            "TensorFlow derives forward mode from the gradient's own gradient with respect to dy, "
            "which is wrong or cut off.",
            expected=float(reverse.sum()),
            actual=float(forward.sum()),
        )


def _not_offered(session: Session, what: str, error: Exception) -> None:
    if _is_unregistered(error):
        return session.skip(f"{what}, since the gradient op has no gradient")
    session.skip(f"{what}, which raised {describe_error(error)}")
