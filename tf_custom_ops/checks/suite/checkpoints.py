"""Part of the modes check: a restored state must behave as the one that was saved.

A state is filled by one call. The same calls then follow on it, and on a restored copy of it.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from ...workers import resources
from ...workers.arrays import Array, cast, is_inexact, to_array, widen
from ...workers.compare import Difference, wrong_answer
from ..worker import Call, Step, WorkerSession

_FORGOTTEN = (
    "the state's Serialize method leaves out a member, or does not rebuild one that follows from "
    "the others."
)
_MOST_VARIED = 8

_Results = dict[str, Array]


def run(session: WorkerSession) -> None:
    calls = [call for call in session.calls if call.states and session.is_custom(call.op)]
    later = [(other, i) for call in calls for other in _variations(call) for i in call.states]
    for part, call in session.each_call() if calls else ():
        if not (any(call is other for other in calls) and session.begin(*part, "checkpoint")):
            continue
        for index in call.states:
            name = call.input_names[index]
            session.step(Step(f"after {name} was saved and restored", _FORGOTTEN, needs="check"))
            live, again, restored = (
                _continue(session, call, index, later, restores) for restores in (0, 0, 1)
            )
            if _first_difference(live, again):
                session.skip(f"a checkpoint of {name}, since the results vary from call to call")
            elif difference := _first_difference(live, restored):
                seen = difference.against("without the checkpoint")
                message = f"When {name} is saved and restored after {call.name}, {seen}."
                return session.fail(message, _FORGOTTEN, **difference.fields())
            else:
                session.covered("a checkpoint")
                if not any(other.output_count for other, _ in later):
                    session.skip(f"members of {name} that only an op with an output could show")


def _continue(
    session: WorkerSession, first: Call, index: int, later: list[tuple[Call, int]], restores: int
) -> list[_Results]:
    """Makes the first call, and returns the results of the later ones on its state."""
    tensors = first.tensors()
    first.apply(tensors)
    handle, results = tensors[index], []
    if restores:
        resources.assign(handle, resources.value_of(handle, tf.variant))
    for call, position in later:
        session.reset_timer()
        tensors = call.tensors()
        tensors[position] = handle
        found = {f"the error of the later {call.name}": _text("none")}
        try:
            outputs = zip(call.output_names, call.apply(tensors))
            found |= {f"the later {call.name}'s {name}": to_array(y) for name, y in outputs}
        except tf.errors.OpError as error:  # The op may refuse a variation.
            found = dict.fromkeys(found, _text(error.message))
        results.append(found)
    # An op may have no outputs, so the state's own content counts too.
    content = resources.checksum(resources.read(handle, tf.variant), minds_order=False)
    return [*results, {"the checksum of its later content": to_array(content)}]


def _first_difference(expected: list[_Results], actual: list[_Results]) -> Difference | None:
    for want, got in zip(expected, actual):
        names = [name for name in want if name in got]
        if found := wrong_answer(names, [want[n] for n in names], [got[n] for n in names]):
            return found
    return None


def _variations(call: Call) -> Iterator[Call]:
    """The call, and calls with other values. Known keys may not need what a state has lost."""
    yield call
    for index, array in list(call.arrays.items())[:_MOST_VARIED]:
        if array.dtype == object:
            other = np.asarray(np.frompyfunc(lambda text: text + b"x", 1, 1)(array), object)
        elif is_inexact(array):
            other = cast(widen(array) * 0.75 + 0.125, array.dtype)
        else:
            other = cast(~array if array.dtype == bool else array + 1, array.dtype)
        yield call.with_inputs({index: other})


def _text(text: str) -> Array:
    return np.array(text, object)
