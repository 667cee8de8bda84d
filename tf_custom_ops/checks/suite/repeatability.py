"""The repeatability check: the same results on every call, whatever other calls do."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from concurrent import futures
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ...runtime import tf_private
from ...workers.arrays import Array, cast, describe_error, is_inexact, is_numeric, to_array, widen
from ...workers.compare import find_difference, rounding_noise, wrong_answer
from ...workers.probe import AT_START
from ..mutations import longer_calls
from ..worker import Advice, Call, Step, WorkerSession

_STATE = Advice(
    "state that outlives a call: a static or member variable, or a random seed. An op that is "
    "meant to vary must be declared stateful.",
    "state that outlives a call: a static or global variable, or a state's member that is "
    "not initialised. A TFOPS_OP depends on its inputs and attributes alone, so draw random "
    "numbers from a tfops::Random.",
)
_SHARED = Advice(
    "Compute keeps scratch or sizes in a member or static variable. TensorFlow runs one kernel "
    "object for concurrent calls.",
    "the function keeps scratch or sizes in a static or global variable, which concurrent calls "
    "share. Use ctx.Scratch.",
)
_NO_LOCK = (
    "the kernel does not hold the resource's mutex from its first read to its last write. That is "
    "sound only if concurrent updates may be lost or mixed."
)
_REPEATS = 4
_INTERLEAVINGS = 8
_FREE_CALLS = 16


class _Repeat(NamedTuple):
    words: str
    cause: Advice
    which: int  # The position of the call that was repeated.
    outputs: list[Array]


def run(session: WorkerSession) -> None:
    for part, call in session.each_call():
        if session.begin(*part):
            _check(session, call)


def _check(session: WorkerSession, call: Call) -> None:
    session.step(Step("when it was called again", _STATE, needs="check"))
    calls, expected = [call], [call.run()]
    # Concurrent calls need different inputs, or both would write the same values to shared scratch.
    for other in _other_calls(call):
        try:
            expected.append(other.run())
            calls.append(other)
            break
        except Exception:
            continue

    # A TFOPS_OP is stateful only for its variables, and a seed must decide all random numbers.
    may_vary = call.definition.is_stateful and not (session.is_declared or call.is_seeded)
    rounding = None
    try:
        for words, cause, which, outputs in _repeats(session, calls):
            # An op that varies between calls would hide in its own noise, so allow for noise only
            # in the concurrent calls.
            again = calls[which]
            noise = (
                rounding_noise(again.run, again.inputs, session.rng) if cause == _SHARED else None
            )
            difference = find_difference(call.result_names, expected[which], outputs, noise)
            if difference and may_vary and cause == _STATE:
                return session.skip(f"{call.name}, which is declared stateful and does vary")
            if difference and not difference.is_rounding:
                message = (
                    f"{words}, {call.name} gives another answer: {difference.against('at first')}."
                )
                return session.fail(message, cause, **difference.fields())
            if difference and not rounding:
                rounding = words, difference
        if _remembers_a_size(session, call, expected[0]) or _lacks_a_lock(session, call):
            return None
    except tf.errors.OpError as error:
        return session.fail(f"On a later call, {call.name} raised {describe_error(error)}", _SHARED)
    if rounding and session.is_custom(call.op):
        words, difference = rounding
        session.warn(
            f"{words}, {call.name} differs by rounding alone: {difference.against('at first')}.",
            "threads add their partial sums in the order that they finish.",
            **difference.fields(),
        )
    else:
        session.covered(call.name)


def _remembers_a_size(session: WorkerSession, call: Call, expected: list[Array]) -> bool:
    """Gives a new kernel object a longer input first, and then the sample again."""
    cause = "the kernel keeps a size, or something computed from one, from its first call."
    session.step(Step("after a call with a longer input", cause, needs="check"))
    noise = rounding_noise(call.run, call.inputs, session.rng)
    for axis, longer in longer_calls(call):
        tf_private.forget_kernels()
        with contextlib.suppress(tf.errors.OpError):
            longer.run()
        if difference := wrong_answer(call.result_names, expected, call.run(), noise):
            message = (
                f"After a first call that was longer in axis {axis}, {call.name} gives another "
                f"answer: {difference.against('without it')}."
            )
            session.fail(message, cause, **difference.fields())
            return True
    return False


def _lacks_a_lock(session: WorkerSession, call: Call) -> bool:
    """Two concurrent calls on the same resources must do what two calls in a row do."""
    shares = call.variables or call.takes_handles or call.is_seeded
    if not (shares and session.is_custom(call.op) and call.attrs.get("use_locking", True)):
        return False
    session.step(Step("in concurrent calls on the same resource", _NO_LOCK, needs="check"))
    try:
        tensors = _tensors_for_one_kernel(call)
        first = [*map(to_array, call.apply(tensors))]
        second = call.results(tensors, call.apply(tensors))
    except tf.errors.OpError:  # The op may create something, which it can do only once.
        return False
    names = [*call.output_names, *call.result_names]
    with futures.ThreadPoolExecutor(2) as pool:
        for number in range(_INTERLEAVINGS):
            tensors, stepping = _tensors_for_one_kernel(call), contextlib.ExitStack()
            with stepping:
                if not session.settings.no_probe:
                    seed = session.seed * 64 + number
                    stepping.enter_context(session.probe.interleaving_calls(AT_START, seed))
                (one,), (other,) = _together(session, pool, [call] * 2, [[tensors]] * 2)
            results = call.results(tensors, one)
            one, other, left = results[: len(one)], [*map(to_array, other)], results[len(one) :]
            orders = [*one, *other, *left], [*other, *one, *left]
            differences = [wrong_answer(names, [*first, *second], order) for order in orders]
            if differences[0] and differences[1]:
                seen = differences[0].against("after two calls in a row")
                message = f"After two concurrent calls of {call.name}, {seen}."
                session.warn(message, _NO_LOCK, **differences[0].fields())
                return True
    return False


def _tensors_for_one_kernel(call: Call) -> list[tf.Tensor]:
    """Concurrent first calls may each make a kernel, and both would draw the same numbers."""
    tensors = call.tensors()
    if call.is_seeded:
        call.apply(tensors)
    return tensors


def _other_calls(call: Call) -> Iterator[Call]:
    """Calls with other values, the most changed first. The op may refuse some of them."""

    def changed(array: Array) -> Array:
        return cast(np.flip(widen(array)) * 0.75 + 0.125, array.dtype)

    inexact = {i: changed(x) for i, x in enumerate(call.inputs) if is_inexact(x)}
    # Reordered rows stay valid, even if they hold boxes or indices.
    flipped = {i: x[::-1] for i, x in enumerate(call.inputs) if is_numeric(x) and len(x.shape) > 1}
    if inexact:
        largest = max(inexact, key=lambda i: call.inputs[i].size)
        yield call.with_inputs({**flipped, largest: inexact[largest]})
    splits = {index + 1 for index in call.ragged}
    exact = {
        i: x[::-1]
        for i, x in call.arrays.items()
        if x.size > (1 if x.dtype == object else 4) and i not in splits
    }
    yield call.with_inputs(exact)


def _repeats(session: WorkerSession, calls: list[Call]) -> Iterator[_Repeat]:
    for _ in range(_REPEATS):
        for which, call in enumerate(calls):
            session.reset_timer()
            yield _Repeat("Called again", _STATE, which, call.run())

    if calls[0].history or calls[0].is_seeded:  # Two calls cannot each have their own of these.
        return
    pair = [0, len(calls) - 1]
    session.step(Step("in concurrent calls", _SHARED, needs="check"))
    with futures.ThreadPoolExecutor(2) as pool:

        def concurrently(repeats: int, stepping: Any) -> Iterator[_Repeat]:
            chosen = [calls[which] for which in pair]
            tensors = [[call.tensors() for _ in range(repeats)] for call in chosen]
            with stepping:
                outputs = _together(session, pool, chosen, tensors)
            for which, given, listed in zip(pair, tensors, outputs):
                for results in map(calls[which].results, given, listed):
                    yield _Repeat("In concurrent calls", _SHARED, which, results)

        places = _meeting_places(session, calls[0])
        for number in range(_INTERLEAVINGS if places else 0):
            place, seed = places[number % len(places)], session.seed * 64 + number
            yield from concurrently(1, session.probe.interleaving_calls(place, seed))
        repeats = _FREE_CALLS if calls[0].input_bytes < 1 << 20 else 2
        yield from concurrently(repeats, contextlib.nullcontext())


def _meeting_places(session: WorkerSession, call: Call) -> list[int]:
    """Where the probe can make concurrent calls wait for each other, mainly their allocations."""
    if session.no_guards:
        session.skip(f"calls in lockstep, since {session.no_guards}")
        return []
    tensors = call.tensors()
    first = session.probe.buffer_count()
    with session.attributing_crashes_to([call]):
        call.apply(tensors)
    return [*range(session.probe.buffer_count() - first)] or [AT_START]


def _together(
    session: WorkerSession,
    pool: futures.Executor,
    calls: list[Call],
    tensors: list[list[list[tf.Tensor]]],
) -> list[list[list[tf.Tensor]]]:
    """Gives each call a thread, which makes the call once for each of its lists of inputs."""
    start = threading.Barrier(len(calls))

    def repeat(call: Call, listed: list[list[tf.Tensor]]) -> list[list[tf.Tensor]]:
        start.wait()
        results = []
        for inputs in listed:
            session.reset_timer()
            results.append(call.apply(inputs))
        return results

    with session.attributing_crashes_to(calls[:1]):
        return list(pool.map(repeat, calls, tensors))
