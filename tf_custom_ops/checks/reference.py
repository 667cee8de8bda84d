"""The reference check: values and gradients against a function in NumPy or TensorFlow."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from ..isolation.unpacking import NotSent
from .arrays import Array, cast, describe_error, is_float, to_array, to_tensor
from .compare import Difference, rounding_noise, wrong_answer
from .differences import judge_gradient
from .gradient import describe, widest
from .linearization import Function, Linearization
from .session import Step
from .slopes import Surveyor
from .subject import parameters_of
from .worker_session import WorkerSession


def run(session: WorkerSession) -> None:
    inputs = session.subject.inputs
    session.step(Step("while it was compared with the reference"))
    try:
        expected = _on_arrays(session, inputs)
    except NotSent:
        raise
    except Exception as error:
        cause = "it must take the op's inputs, and any of its attributes by name."
        return session.fail(f"The reference raised {describe_error(error)}", cause)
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
    if difference := wrong_answer(names, expected, actual[: len(names)], noise, rtol, atol):
        cause = "a wrong index or formula, or another convention for layout, edges or rounding."
        return session.fail(
            f"{difference.against('in the reference')}.", cause, **difference.fields()
        )
    session.covered(f"values of {', '.join(names)}")
    _compare_gradients(session, names)


def _call(session: WorkerSession, inputs: Sequence[Any]) -> list[Any]:
    """The reference gets the arguments that it has room for."""
    session.tick(is_slow=True)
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


def _on_arrays(session: WorkerSession, inputs: Sequence[Array]) -> list[Array]:
    try:
        outputs = _call(session, [array.copy() for array in inputs])
    except Exception as error:
        try:
            outputs = _call(session, [*map(to_tensor, inputs)])
        except Exception:
            raise error from None
    return [to_array(y) if tf.is_tensor(y) else np.asarray(y) for y in outputs]


def _compare_gradients(session: WorkerSession, names: list[str]) -> None:
    def own(tensors: Sequence[tf.Tensor]) -> dict[str, tf.Tensor]:
        return dict(list(session.apply(tensors).items())[: len(names)])

    def theirs(tensors: Sequence[tf.Tensor]) -> dict[str, tf.Tensor]:
        return dict(zip(names, map(tf.convert_to_tensor, _call(session, tensors))))

    if session.settings.no_gradient:
        return session.skip(f"gradients, since {session.settings.no_gradient}")
    function = Function(own, session.subject.input_names, session.tick, session.seed)
    at = Linearization(*function.in_real_numbers(session.subject.inputs))
    if not (at.sources and at.values.size):
        return
    try:
        offered = [i for i, gradient in enumerate(at.pull(at.weights)) if gradient is not None]
    except Exception:  # The gradient check says why.
        offered = []
    if not offered:
        return session.skip("gradients, since the op's are missing or fail")

    in_tensorflow = replace(function, apply=theirs).in_real_numbers(session.subject.inputs)[0]
    in_numpy = replace(function, stand_in=lambda inputs: _on_arrays(session, inputs))
    by_differences = Linearization(*in_numpy.in_real_numbers(session.subject.inputs))
    cause = "a slip in the gradient's formula, or a gradient that belongs to another function."
    for index in offered:
        name = function.input_names[index]
        # A reference's own gradient is the sharpest test. Where they differ, it may be for a tie.
        try:
            difference = _against_tape(at, in_tensorflow, index)
            if difference and (nearby := Surveyor(at, index, session.rng).jittered()):
                if _against_tape(nearby, in_tensorflow, index):
                    message = f"For a random dy, {difference.against('in the reference')}."
                    return session.fail(message, cause, **difference.fields())
                difference = None
            is_proved = not difference
        except Exception:  # It is NumPy, or has no gradient.
            is_proved = False
        if not is_proved:
            verdict = judge_gradient(widest(by_differences, [index]), index, session.rng)
            if verdict.mismatch:
                message, fields = describe(verdict.mismatch, "the reference", "the op's gradient")
                return session.fail(message, cause, **fields)
            is_proved = verdict.agreed > 0
        if is_proved:
            session.covered(f"gradient of {name}")
        else:
            session.skip(f"the gradient of {name}, which the reference's values do not show")


def _against_tape(at: Linearization, reference: Function, index: int) -> Difference | None:
    expected = Linearization(reference, at.point).pull(at.weights)[index]
    if expected is None:
        raise LookupError
    dtype, name = at.point[index].dtype, f"the gradient of {at.function.input_names[index]}"
    return wrong_answer([name], [cast(expected, dtype)], [cast(at.pull(at.weights)[index], dtype)])
