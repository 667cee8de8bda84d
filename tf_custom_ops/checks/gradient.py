"""The gradient check: its form, its values, its own gradient and forward mode."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import tensorflow as tf

from ..workers.unpacking import NotSent
from .arrays import Array, cast, describe_error, epsilon, to_array, to_tensor
from .compare import wrong_answer
from .differences import Mismatch, Verdict, judge_gradient
from .linearization import Function, Linearization, WrongForm
from .report import Result
from .session import Session, Step
from .slopes import Surveyor

_WRONG_VALUE = (
    "a slip in the formula, an index that differs from the forward pass's, = where several outputs "
    "need +=, or a gradient tensor that is not zeroed first."
)
_UNJUDGED = "unjudged"
_OTHERWISE = 'If that cannot be done, pass skip="gradient" to tfops.check.'
_HIDDEN_SLOPE = (
    "the slope is too small beside the outputs' rounding, or the function jumps, is not finite or "
    "refuses its input near the sample. Check in float64, choose a small sample where the slope is "
    f"steeper, or pass a reference made of TensorFlow's ops. {_OTHERWISE}"
)


def run(session: Session, is_required: bool = False) -> None:
    """If the gradient `is_required`, its absence is a failure."""
    absent = session.fail if is_required else session.warn
    session.step(Step("while its gradient was checked"))
    function = Function(session.apply, session.subject.input_names, session.tick, session.seed)
    at = Linearization(*function.in_real_numbers(session.subject.inputs))
    if not any(at.point[i].size for i in at.sources):
        return session.skip("no input is a floating-point tensor with any elements")
    if not at.values.size:
        return session.skip("no output is a floating-point tensor with any elements")

    try:
        gradients = at.pull(at.weights)
        offered = [i for i in at.sources if gradients[i] is not None and at.point[i].size]
        if session.varies:
            if offered:
                message = "The gradient could not be checked: the results vary from call to call."
                cause = f"random numbers. Fix their seed, or make them an input. {_OTHERWISE}"
                return session.fail(message, cause)
            return session.skip("the results vary from call to call")
        for index in at.sources:
            name = function.input_names[index]
            if gradients[index] is None and Surveyor(at, index, session.rng).matters():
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
        # Where a gradient is zero but for rounding, these would compare noise with noise.
        sloped = [index for index, verdict in verdicts.items() if verdict and not verdict.is_flat]
        if sloped and all(verdicts.values()):
            _second_order(session, widest(at, sloped), sloped)
            _forward_mode(session, at, sloped)
    except NotSent:
        raise
    except WrongForm as wrong:
        cause = "it was not summed or reshaped back to the input's shape, or a cast is missing."
        session.fail(str(wrong), cause, **wrong.fields)
    except Exception as error:
        if is_unregistered(error):
            cause = "it is not written yet (see @tfops.gradient), or its module was not imported."
            message = f"No gradient is registered for {_unregistered_op(error)}."
            return absent(message, cause, kind="absent")
        cause = "a mistake in the gradient function, such as wrong arguments for the gradient op."
        session.fail(f"The gradient raised {describe_error(error)}", cause)


def defer_to_reference(own: Result, reference: Result) -> None:
    """A gradient that finite differences could not judge may have matched the reference's."""
    for finding in [finding for finding in own.findings if finding.kind == _UNJUDGED]:
        if f"gradient of {finding.where}" in reference.covered:
            own.findings.remove(finding)
            own.covered.append(f"{finding.where} (by the reference)")


def is_unregistered(error: Exception) -> bool:
    marks = ("gradient registry has no entry", "No gradient defined")
    return any(mark in str(error) for mark in marks)


def widest(at: Linearization, indices: Sequence[int]) -> Linearization:
    """With these inputs in float64, or failing that in float32, where the ops have the kernels."""
    for point in _wider_points(at, indices):
        try:
            wide = Linearization(at.function, point)
            if all(wide.pull(wide.weights)[index] is not None for index in indices):
                return wide
        except (tf.errors.OpError, TypeError, ValueError):
            continue
    return at


def describe(mismatch: Mismatch, source: str, claimant: str) -> tuple[str, dict[str, object]]:
    """A sentence, and the fields of its finding."""
    # Adding 0 turns -0.0 into 0.0.
    expected, actual = (float(f"{value:.6g}") + 0 for value in (mismatch.expected, mismatch.actual))
    output = mismatch.output or "a weighted sum of the outputs"
    place = "" if mismatch.is_at_sample else ", at a point near the sample"
    message = (
        f"The derivative of {output} with respect to {mismatch.input} is {expected} by {source}, "
        f"but {claimant} gives {actual}{place}."
    )
    return message, {"where": mismatch.input, "expected": expected, "actual": actual}


def _unregistered_op(error: Exception) -> str:
    return str(error).partition("no entry for: ")[2].strip() or f"an op: {error}"


def _wider_points(at: Linearization, indices: Sequence[int]) -> Iterator[list[Array]]:
    for dtype in (np.float64, np.float32):
        if any(epsilon(at.point[index].dtype) > epsilon(dtype) for index in indices):
            for chosen in dict.fromkeys([tuple(at.sources), tuple(indices)]):
                yield [
                    cast(x, dtype) if i in chosen and epsilon(x.dtype) > epsilon(dtype) else x
                    for i, x in enumerate(at.point)
                ]


def _first_order(session: Session, at: Linearization, index: int) -> Verdict | None:
    """None if it has failed."""
    name, wide = at.function.input_names[index], widest(at, [index])
    if not _is_finite(session, at, index):
        return None
    own, best = at.pull(at.weights)[index], wide.pull(wide.weights)[index]
    # The sample's dtype may have a kernel of its own. A kink may also lie between the two.
    dtype = at.point[index].dtype
    differ = wide is not at and wrong_answer([name], [cast(best, dtype)], [cast(own, dtype)])
    proved = None
    for point in [wide, at] if differ else [wide]:
        verdict = judge_gradient(point, index, session.rng)
        precision = point.point[index].dtype.name
        if verdict.mismatch:
            source = f"finite differences in {precision}"
            message, fields = describe(verdict.mismatch, source, "the gradient")
            cause = _WRONG_VALUE if verdict.mismatch.output else f"dy is ignored, or {_WRONG_VALUE}"
            session.fail(message, cause, **fields)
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
                kind=_UNJUDGED,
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


def _is_finite(session: Session, at: Linearization, index: int) -> bool:
    gradient = at.pull(at.weights)[index]
    elements = np.flatnonzero(~np.isfinite(gradient) & np.isfinite(at.point[index].astype(float)))
    if not len(elements) or not np.isfinite(at.values).all():
        return True
    smooth = [int(e) for e in elements[:4] if Surveyor(at, index, session.rng).is_smooth_at(int(e))]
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
    """The gradient is itself a function, of the inputs and of dy."""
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
        found = second.pull(second.weights)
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
                message, fields = describe(verdict.mismatch, "finite differences", "TensorFlow")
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
    """Reverse mode has just been proved, and at a kink the two must still choose alike."""
    tensors = [to_tensor(array) for array in at.point]
    tangents = [
        cast(session.rng.normal(size=at.point[i].shape), at.point[i].dtype) for i in offered
    ]
    try:
        primals = [tensors[i] for i in offered]
        with tf.autodiff.ForwardAccumulator(primals, [*map(to_tensor, tangents)]) as accumulator:
            session.tick(is_slow=True)
            outputs = at.function.apply(tensors)
        slopes = [
            accumulator.jvp(outputs[name], tf.UnconnectedGradients.ZERO) for name in at.outputs
        ]
    except Exception as error:
        return _not_offered(session, "forward mode", error)

    forward = at.weights * np.concatenate([to_array(s).astype(float).ravel() for s in slopes])
    gradients = at.pull(at.weights)
    reverse = np.concatenate(
        [(gradients[i] * t.astype(float)).ravel() for i, t in zip(offered, tangents)]
    )
    # Lenient whatever the dtype, since the function may pass through a 16-bit one.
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
    if is_unregistered(error):
        return session.skip(f"{what}, since the gradient op has no gradient")
    session.skip(f"{what}, which raised {describe_error(error)}")
