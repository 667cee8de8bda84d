"""The sharding check: the same results however Shard and ParallelFor split the work.

The probe (kernels/tools/probe) replaces both functions, and forces each split in `SPLITS` whatever
the cost. On x86-64 it also steps two threads in turn through the first 1,500 instructions of their
blocks, so that a narrow race shows even on one core. Stepping also tells whether an overlapping
write comes after a lock or an atomic instruction.
"""

from __future__ import annotations

from dataclasses import dataclass

import tensorflow as tf

from ...workers.arrays import Array, describe_error, dtype_of, element_name
from ...workers.compare import Difference, find_difference, rounding_noise, wrong_answer
from ...workers.probe import WIDE_MARGIN, Cut, Order, Overlap, Protection, SplitCounts
from ..worker import THREADS, Call, Step, WorkerSession

_BOUNDS = (
    "the block's code assumes where it starts or how long it is: it ignores start or limit, or "
    "carries a value from one unit to the next."
)
_ORDER = "a block reads what an earlier one wrote, or takes its place from a shared counter."
_RACE = "blocks share scratch memory or a variable, captured by reference or kept in the kernel."
_FILL = 0x7B  # No result is likely to have this byte, so that writing a zero is seen too.


@dataclass(frozen=True)
class Split:
    words: str
    cut: Cut
    order: Order
    cause: str
    runs: int = 1


SPLITS = (
    Split("one unit in each block", Cut.UNITS, Order.FORWARD, _BOUNDS),
    Split("uneven blocks", Cut.UNEVEN, Order.FORWARD, _BOUNDS, runs=6),
    Split("blocks in reverse order", Cut.UNITS, Order.REVERSED, _ORDER),
    Split("concurrent blocks", Cut.UNITS, Order.THREADS, _RACE, runs=8),
    Split("concurrent blocks", Cut.UNITS, Order.LOCKSTEP, _RACE, runs=8),
    Split("concurrent blocks", Cut.UNEVEN, Order.LOCKSTEP, _RACE, runs=4),
)


def run(session: WorkerSession) -> None:
    if session.settings.no_probe:
        return session.skip(session.settings.no_probe)
    are_sound = [
        _check(session, call) for part, call in session.each_call() if session.begin(*part)
    ]
    if all(are_sound) and not session.settings.finished and session.begin("", "pools"):
        _compare_pools(session)


def _run(
    session: WorkerSession,
    call: Call,
    cut: Cut = Cut.WHOLE,
    order: Order = Order.FORWARD,
    number: int = 0,
) -> tuple[list[Array], SplitCounts]:
    """Forces the split on this op alone, and not on those that fill or read its resources."""
    tensors = call.tensors()
    with session.probe.forcing(cut, order, session.seed * 64 + number) as counts:
        outputs = call.apply(tensors)
    return call.results(tensors, outputs), counts


def _check(session: WorkerSession, call: Call) -> bool:
    """Returns False if it has reported a finding."""
    session.step(Step("with all of the work in one block", _BOUNDS, needs="check"))
    whole, counts = _run(session, call)
    is_steady = not wrong_answer(call.result_names, whole, _run(session, call)[0])
    if counts.most_units < 2:
        calls = (
            "has a single unit of work here"
            if counts.calls
            else "gives no work to Shard or ParallelFor to split"
        )
        session.skip(f"{call.name} {calls}")
        return True

    # The blocks of a derived gradient take turns at adding to the same elements.
    overlap = None if call.is_derivative else _find_overlap(session, call)
    is_race = bool(overlap and overlap[1].protection == Protection.NONE)
    if overlap and is_race:  # A race explains the wrong answers that follow.
        _report_overlap(session, call, *overlap)
    differs = is_steady and _differs_by_split(session, call, whole, minds_rounding=not is_race)
    if not is_steady:
        session.skip(f"the values of {call.name}, which vary from call to call")
    if overlap and not (is_race or differs):
        _report_overlap(session, call, *overlap)
    if not whole:
        session.skip(f"what {call.name} does to its resource, which no later call reads")
    elif is_steady and not (overlap or differs):
        session.covered(f"{call.name} ({counts.most_units} units)")
    return not (overlap or differs)


def _differs_by_split(
    session: WorkerSession, call: Call, whole: list[Array], minds_rounding: bool
) -> bool:
    def in_one_block(inputs: list[Array]) -> list[Array]:
        return _run(session, call.with_inputs(dict(enumerate(inputs))))[0]

    noise = rounding_noise(in_one_block, call.inputs, session.rng)
    rounding: tuple[str, Difference] | None = None
    for split in SPLITS:
        for number in range(split.runs):
            session.step(Step(f"with {split.words}", split.cause, needs="check"))
            lead = f"With {split.words}, {call.name}"
            try:
                outputs, _ = _run(session, call, split.cut, split.order, number)
            except Exception as error:
                session.fail(f"{lead} raised {describe_error(error)}", split.cause)
                return True
            difference = find_difference(call.result_names, whole, outputs, noise)
            if difference and not difference.is_rounding:
                message = f"{lead} gives a wrong answer: {difference.against('with one block')}."
                session.fail(message, split.cause, **difference.fields())
                return True
            if difference and not rounding:
                rounding = lead, difference
    if not (rounding and minds_rounding):
        return False
    lead, difference = rounding
    if session.is_custom(call.op):
        session.warn(
            f"{lead} differs by rounding alone: {difference.against('with one block')}.",
            "partial sums are added in another order, so the last bits depend on the thread count. "
            "For the same bits everywhere, split the work by output element.",
            **difference.fields(),
        )
    else:
        session.covered(f"{call.name} (but for rounding)")
    return True


def _find_overlap(session: WorkerSession, call: Call) -> tuple[str, Overlap] | None:
    if session.no_guards:
        session.skip(f"overlapping writes, since {session.no_guards}")
        return None
    probe, buffer_of = session.probe, session.buffer_of
    session.step(Step("with one unit in each block", _BOUNDS, needs="check"))

    def places(
        watched: int | None = None, size: int = 1, examine: bool = False
    ) -> list[int | None]:
        """Runs the call, and returns where each of `written` lies among the call's allocations.

        The variables were allocated before the call, so their numbers are negative.
        """
        session.reset_timer(is_slow=examine)
        tensors = call.tensors()
        inputs = [*map(buffer_of, call.contents(tensors))]
        first = probe.buffer_count()
        probe.watch(-1 if watched is None else first + watched, size, examine)
        with probe.guarding(_FILL, WIDE_MARGIN), probe.forcing(Cut.UNITS, Order.WATCHED):
            outputs = call.apply(tensors)
        written[:] = [*outputs, *(call.inputs[index] for index in call.variables)]
        numbers = [n if n is not None and n >= first else None for n in map(buffer_of, outputs)]
        numbers += [inputs[index] for index in call.variables]
        return [None if number is None else number - first for number in numbers]

    names = [*call.output_names, *(call.input_names[index] for index in call.variables)]
    written: list[Array] = []
    found = []
    try:
        for position, place in enumerate(places()):
            if place is None:
                continue
            size, shape = dtype_of(written[position]).size, written[position].shape
            if places(place, size)[position] == place and probe.overlap():
                places(place, size, examine=True)
                overlap = probe.overlap()
                assert overlap
                found.append((element_name(names[position], shape, overlap.element), overlap))
    except tf.errors.OpError:  # `_differs_by_split` reports the error.
        return None
    return min(found, key=lambda one: one[1].protection != Protection.NONE, default=None)


def _report_overlap(session: WorkerSession, call: Call, where: str, overlap: Overlap) -> None:
    blocks = " and ".join(f"[{start}, {limit})" for start, limit in (overlap.first, overlap.second))
    seen = f"The blocks {blocks} of {call.name} both write {where}"
    if overlap.protection == Protection.NONE:
        session.fail(
            f"{seen}, with no lock or atomic instruction: a data race.",
            "<= limit in the loop, or work that is split by input and scattered into the output. "
            "Split it by output element.",
            where=where,
        )
    elif overlap.protection == Protection.ATOMICS:
        session.covered(f"{call.name} (its blocks share {where}, behind a lock or atomics)")
    else:
        cause = "a data race, unless a lock or an atomic instruction protects it."
        session.warn(f"{seen}.", cause, where=where)


def _compare_pools(session: WorkerSession) -> None:
    """Finds faults in kernels that divide the work by the number of threads themselves."""
    expected = session.settings.on_one_thread
    if not expected or session.varies:
        return
    session.step(Step(f"with {THREADS} threads"))
    if difference := session.compare_results(expected, session.results(session.subject.inputs)):
        session.fail(
            f"With {THREADS} threads in the pool, {difference.against('with one')}.",
            "the kernel divides the work by the thread count and drops the remainder, or its own "
            "tasks race.",
            **difference.fields(),
        )
