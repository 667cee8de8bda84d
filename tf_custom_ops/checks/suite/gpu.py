"""The gpu check: each call of a custom op on the CPU, against the same call on the GPU."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from ...runtime import tf_private
from ...workers.arrays import Array, describe_error, epsilon, is_inexact, is_numeric
from ...workers.compare import find_difference, rounding_noise, wrong_answer
from ..worker import Call, Session, Step, WorkerSession

_WRONG = (
    "the kernel leaves elements unwritten, races, or runs on another stream than the device's; or "
    "the two kernels disagree on the arithmetic."
)
_FAILS = "a launch is misconfigured, or the kernel reads the host's memory or goes out of bounds."
_NO_BLOCKS = "it launches zero blocks, which CUDA refuses. Return early when there is no work."
_ATOMICS = "it sums with atomics. When determinism is on, sum in a fixed order or raise an error."
_REPEATS = 3


def run(session: WorkerSession) -> None:
    if not tf.config.list_logical_devices("GPU"):
        return session.skip("a child process finds no GPU")
    with tf.device("CPU:0"):
        calls = [(part, call) for part, call in session.each_call() if session.is_custom(call.op)]
        # Cache this now, so that a race on the GPU does not count as random results.
        _ = session.varies
    if not calls:
        return session.skip("the sample runs no custom op")
    for part, call in calls:
        if not (call.has_only_arrays and has_kernel(call, "CPU") and has_kernel(call, "GPU")):
            session.skip(f"{call.name}, which does not take the sample's tensors on both devices")
        elif session.begin(*part):
            compare_devices(session, call, "GPU:0")


def has_kernel(call: Call, device_type: str) -> bool:
    def allows(constraint: Any) -> bool:
        types = constraint.allowed_values.list.type
        return not types or set(np.ravel(call.attrs.get(constraint.name, []))) <= set(types)

    return any(
        kernel.device_type == device_type
        and not kernel.label
        and all(map(allows, kernel.constraint))
        for kernel in tf_private.registered_kernels(call.op)
    )


def compare_devices(session: Session, call: Call, device: str) -> None:
    def run_on(place: str, inputs: list[Array]) -> list[Array]:
        session.reset_timer(is_slow=True)  # The driver may have to compile PTX.
        with tf.device(place):
            # Reading the results waits for the GPU, and so raises its errors.
            return call.run(inputs)

    least = max([epsilon(array.dtype) for array in call.inputs if is_inexact(array)], default=0.0)
    for case, inputs, cause in [("", call.inputs, _FAILS), *_empty_cases(call)]:
        try:
            expected = run_on("CPU:0", inputs)
        except tf.errors.OpError:
            continue
        session.step(Step(f"on the GPU{case}", cause, needs="check"))
        try:
            actual = run_on(device, inputs)
        except tf.errors.OpError as error:
            return session.fail(
                f"On the GPU, {call.name}{case} raised {describe_error(error)}", cause
            )
        if session.varies:
            return session.skip("the values, which vary from call to call")
        noise = rounding_noise(lambda moved: run_on("CPU:0", moved), inputs, session.rng)
        if found := wrong_answer(call.result_names, expected, actual, noise, least_epsilon=least):
            message = f"On the GPU, {call.name}{case}: {found.against('on the CPU')}."
            return session.fail(message, _WRONG, **found.fields())

    with tf_private.op_determinism():
        try:
            first, *others = (run_on(device, call.inputs) for _ in range(_REPEATS))
        # TensorFlow's own kernels refuse determinism like this.
        except tf.errors.UnimplementedError:
            others = []
    for other in others:
        if found := find_difference(call.result_names, first, other):
            message = f"With op determinism on, {call.name}: {found.against('in an earlier call')}."
            return session.warn(message, _ATOMICS, **found.fields())
    session.covered(call.name)


def _empty_cases(call: Call) -> Iterator[tuple[str, list[Array], str]]:
    """Empties together the inputs whose first axes are equally long. The op may refuse that."""
    lengths = [len(array) if is_numeric(array) and array.ndim else 0 for array in call.inputs]
    for length in sorted(set(lengths) - {0}):
        inputs = [a[:0] if n == length else a for a, n in zip(call.inputs, lengths)]
        yield f" with an empty {call.input_names[lengths.index(length)]}", inputs, _NO_BLOCKS
