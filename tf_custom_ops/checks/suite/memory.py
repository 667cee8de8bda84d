"""The memory check: outputs are written whole, and nothing else is written or read.

The probe (kernels/tools/probe) gives each tensor its own pages, fills them with known bytes, and
surrounds them with a margin, where writes are seen, or with guard pages, where any access crashes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from ...workers.arrays import Array, element_name, is_numeric, to_array
from ...workers.compare import Difference, rounding_noise, same_bytes, shown, wrong_answer
from ...workers.probe import WIDE_MARGIN, Overrun
from ..worker import Advice, Call, Step, WorkerSession

# What fresh memory holds in each run: zero, NaN or -1, and a huge number.
FILLS = (0x00, 0xFF, 0x7B)
OUT_OF_BOUNDS = "<= in a loop, a size from the wrong tensor, or an index that is not checked."
_CHANGED_INPUT = Advice(
    "a const_cast, or a copy of the Tensor, which shares its memory. Other ops read that input "
    "too. forward_input_or_allocate_output works in place when it is safe.",
    "a const_cast. Other ops read that input too, so work on a copy in ctx.Scratch.",
)
_NO_COPY = Advice(
    "the kernel writes to the variable's tensor while others share it. Unless RefCountIsOne(), "
    "give the variable a copy first, as PrepareToUpdateVariable does.",
    "a const_cast of a variable that the function takes as read-only.",
)


@dataclass(frozen=True)
class OutOfBoundsWrite:
    tensor: str
    words: str  # Completes "The op wrote ...".
    extent: int


@dataclass(frozen=True)
class GuardedRun:
    outputs: list[Array]  # With the new values of variables.
    inputs_after: list[Array]
    overrun: OutOfBoundsWrite | None
    error: Exception | None


def run(session: WorkerSession) -> None:
    for part, call in session.each_call():
        if not session.begin(*part):
            continue
        if session.no_guards:
            session.step(Step("on the sample"))
            tensors = call.tensors()
            call.apply(tensors)
            if _check_inputs(session, call, [*map(to_array, tensors)]):
                _copies_on_write(session, call)
            session.skip(f"outputs and bounds, since {session.no_guards}")
        elif _is_sound(session, call):
            session.covered(call.name)


def run_guarded(
    session: WorkerSession, call: Call, fill: int, margin: int, largest: int | None = None
) -> GuardedRun:
    first, outputs, error = session.probe.buffer_count(), [], None
    with session.probe.guarding(fill, margin, largest):
        tensors = call.tensors()
        session.probe.take_overrun(first)  # Discards overruns from before this call.
        # The op may give a variable other memory, so note its memory before and after the call.
        owners = _owners(session, call.input_names, call.contents(tensors), call.variables)
        try:
            outputs = call.apply(tensors)
        except Exception as raised:
            error = raised

    overrun, found = session.probe.take_overrun(first), None
    if overrun:
        named = [*call.input_names, *call.output_names], [*call.contents(tensors), *outputs]
        owners |= _owners(session, *named, range(len(named[1])))
        found = _describe(overrun, *owners.get(overrun.buffer, (None, 1)))
    try:
        results = [] if error else call.results(tensors, outputs)
    except Exception as raised:
        results, error = [], raised
    return GuardedRun(results, [*map(to_array, tensors)], found, error)


def _owners(
    session: WorkerSession, names: list[str], tensors: list[tf.Tensor], chosen: Sequence[int]
) -> dict[int | None, tuple[str, int]]:
    """For the buffer of each chosen tensor, the first name that it has and its element's size."""
    return {
        buffer: (names[index], tensors[index].dtype.size)
        for index in reversed(chosen)
        if (buffer := session.buffer_of(tensors[index])) is not None
    }


def widest_overrun(runs: Sequence[GuardedRun]) -> OutOfBoundsWrite | None:
    """A written byte that equals the fill cannot be seen, so each run shows a different part."""
    return max((run.overrun for run in runs if run.overrun), key=lambda s: s.extent, default=None)


def depends_on_fill(
    session: WorkerSession, call: Call, runs: Sequence[GuardedRun], largest: int | None = None
) -> Difference | None:
    """How the outputs change with the contents of fresh memory, unless they vary anyway.

    The first of `runs` must have used `FILLS[0]`.
    """
    names, first = call.result_names, runs[0].outputs
    for other in runs[1:]:
        if other.error is None and wrong_answer(names, first, other.outputs):

            def again(inputs: list[Array]) -> list[Array]:
                changed = call.with_inputs(dict(enumerate(inputs)))
                return run_guarded(session, changed, FILLS[0], WIDE_MARGIN, largest).outputs

            if not any(wrong_answer(names, first, again(call.inputs)) for _ in range(3)):
                noise = rounding_noise(again, call.inputs, session.rng)
                return wrong_answer(names, first, other.outputs, noise)
    return None


def _is_sound(session: WorkerSession, call: Call) -> bool:
    cause = "it uses memory that it never wrote, such as an index in a scratch tensor."
    session.step(Step("when fresh memory was not zero", cause, needs="check"))
    runs = [run_guarded(session, call, fill, WIDE_MARGIN) for fill in FILLS]
    is_sound = _check_inputs(session, call, runs[0].inputs_after)
    if overrun := widest_overrun(runs):
        message = f"{call.name} wrote {overrun.words}."
        session.fail(message, OUT_OF_BOUNDS, where=overrun.tensor, kind="bounds")
        return False
    if error := next((run.error for run in runs if run.error), None):
        session.fail(f"When fresh memory was not zero, {call.name} raised {error}", cause)
        return False
    if not _check_outputs(session, call, runs):
        return False

    session.step(
        Step("when no memory lay beyond its tensors", OUT_OF_BOUNDS, needs="check", kind="bounds")
    )
    run_guarded(session, call, FILLS[0], margin=0)
    return is_sound and _copies_on_write(session, call)


def _copies_on_write(session: WorkerSession, call: Call) -> bool:
    """A tensor that was read from a variable shares its memory, and must keep its values."""
    if not call.variables:
        return True
    session.step(Step("while another tensor shared a variable's memory", _NO_COPY, needs="check"))
    tensors = call.tensors()
    earlier = call.contents(tensors)
    call.apply(tensors)
    words = "a tensor that was read from its variable before the call"
    return _check_inputs(session, call, [*map(to_array, earlier)], words, _NO_COPY)


def _check_inputs(
    session: WorkerSession,
    call: Call,
    after: list[Array],
    words: str = "its input",
    cause: Advice = _CHANGED_INPUT,
) -> bool:
    for name, old, new in zip(call.input_names, call.inputs, after):
        changed = np.flatnonzero(~same_bytes(old, new) if isinstance(new, np.ndarray) else [])
        if len(changed) and not _works_in_place(session, call):
            where = element_name(name, old.shape, changed[0])
            expected, actual = shown(old.flat[changed[0]]), shown(new.flat[changed[0]])
            session.fail(
                f"{call.name} changed {words}: {where} became {actual}, from {expected} "
                f"({len(changed)} of {old.size} elements).",
                cause,
                where=where,
                expected=expected,
                actual=actual,
            )
            return False
    return True


def _works_in_place(session: WorkerSession, call: Call) -> bool:
    return not session.is_custom(call.op) and call.op.startswith("Inplace")


def _check_outputs(session: WorkerSession, call: Call, runs: list[GuardedRun]) -> bool:
    for name, *versions in zip(call.output_names, *(run.outputs for run in runs)):
        first = versions[0]
        if not is_numeric(first) or len({version.shape for version in versions}) > 1:
            continue
        filled = [np.full(first.nbytes, fill, np.uint8).view(first.dtype) for fill in FILLS]
        unwritten = np.flatnonzero(np.all([*map(same_bytes, versions, filled)], axis=0))
        if len(unwritten):
            where = element_name(name, first.shape, unwritten[0])
            session.fail(
                f"{call.name} never wrote {where} ({len(unwritten)} of {first.size} elements).",
                "a loop that stops short, or a branch or early return that skips elements. "
                "An output is not zeroed: it holds whatever was there before.",
                where=where,
            )
            return False
    if difference := depends_on_fill(session, call, runs):
        session.fail(
            f"{call.name} reads memory that it has not written: {difference.where} is "
            f"{difference.expected} when fresh memory is zero, and {difference.actual} otherwise.",
            "+= into an output or scratch that was not zeroed, or a read past an input's end.",
            **difference.fields(),
        )
    return not difference


def _describe(overrun: Overrun, name: str | None, element_bytes: int) -> OutOfBoundsWrite:
    unit, tensor = "element" if name else "byte", name or "a temporary tensor"
    first, last = overrun.first // element_bytes, overrun.last // element_bytes
    span = f"{unit} {first}" if first == last else f"{unit}s {first} to {last}"
    side = "before the start" if first < 0 else "past the end"
    words = f"{side} of {tensor}: {span}, where it has {overrun.size // element_bytes}"
    return OutOfBoundsWrite(tensor, words, overrun.last - overrun.first)
