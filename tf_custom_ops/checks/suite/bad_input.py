"""The bad input check: the op may raise any error, but must not crash, hang or overrun."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace

from ...workers.arrays import total_bytes
from ...workers.probe import WIDE_MARGIN
from ..mutations import Mutation, Pacer, Widening, mutations
from ..worker import Advice, Call, Part, Step, WorkerSession
from .memory import FILLS, depends_on_fill, run_guarded, widest_overrun

_LARGEST_RUN_TWICE = 1 << 20
_EMPTY = "a division by a size, or a read of the first element, with no test for zero."
_VALUE = (
    "a value becomes an index, a size or a loop's bound with no {} on its range. For a real "
    "number, write the condition so that NaN fails it."
)
_ATTRIBUTE = (
    "the attribute has no lower or upper bound, so a size or an index overflows, a divisor is "
    "zero, or a loop never ends."
)
_WIDE = "a buffer of a fixed size, or an index in a narrow type."
_CAUSES: dict[str, str | Advice] = {
    "empty": Advice(_EMPTY, f'{_EMPTY} Return early, or add a clause such as .Require("n > 0").'),
    "rank": Advice(
        "no test of the rank before dim_size() or tensor<T, N>(). Eager calls do not run the "
        "shape function, so the kernel needs its own OP_REQUIRES.",
        "the function assumes a size for ..., which stands for any number of dimensions.",
    ),
    "size": Advice(
        "no OP_REQUIRES that the inputs' sizes fit one another and the attributes.",
        "the function assumes a size that the signature does not demand. Give equal dimensions "
        "one name, or add a .Require clause.",
    ),
    "wide": Advice(
        f"{_WIDE} Size the buffer with allocate_temp, or limit the size with OP_REQUIRES.",
        f"{_WIDE} Size the buffer with ctx.Scratch, or limit the size with a .Require clause.",
    ),
    "length": "a list of tensors is indexed with no test of its length. An optional input is an "
    "empty list when it is left out.",
    "value": Advice(_VALUE.format("OP_REQUIRES"), _VALUE.format("ctx.Require")),
    "variable": "no test of the variable's dtype, which its handle does not promise, or one lock "
    "that is taken twice.",
    "attribute": Advice(
        f"{_ATTRIBUTE} Test it with OP_REQUIRES in the constructor.",
        f'{_ATTRIBUTE} Give it bounds, as in .Attr("k: int >= 1, <= 1000").',
    ),
}
_SHAPE_FUNCTION_CAUSE = Advice(
    "the shape function lacks c->WithRank, or a test of an attribute's range.",
    "an earlier call of the function damaged memory. sanitize=True finds the line.",
)


def run(session: WorkerSession) -> None:
    if session.no_guards:
        session.skip(f"stray reads and writes, since {session.no_guards}")
    for part, call in session.each_call():
        # A memory fault on the sample would hide all others here. The memory check reports it.
        is_guarded = not session.no_guards and _is_clean(session, call)
        if not (is_guarded or session.no_guards):
            session.skip(f"stray reads and writes of {call.name}, which has them on the sample too")
        count = 0
        for group in groups(session, part, call):
            for mutation in group:
                count += 1
                if not _survives(session, call, mutation, is_guarded):
                    break
        if count:
            session.covered(f"{call.name} ({count} cases)")
        elif not (call.arrays or call.attrs):
            session.skip(f"{call.name}, which has no tensor or attribute to vary")


def groups(session: WorkerSession, part: Part, call: Call) -> Iterator[Iterator[Mutation]]:
    """Groups the mutations by input and kind, since one finding for each group is enough.

    Each mutation's step has been announced when it is yielded.
    """
    describe = functools.partial(step_for, session)
    for key, group in itertools.groupby(mutations(call), lambda m: (m.target, m.kind)):
        if session.begin(*part, *key):
            yield filter(Pacer(session, (*part, *key), call, describe).begin, group)
    if session.is_custom(call.op) and call.is_repeatable and session.begin(*part, "wide"):
        yield _wide_mutations(session, call, Pacer(session, (*part, "wide"), call, describe))


def _wide_mutations(session: WorkerSession, call: Call, pace: Pacer) -> Iterator[Mutation]:
    def accepts(mutation: Mutation) -> bool:
        if not pace.begin(mutation):
            return False
        largest = session.settings.largest_for_bad_input
        guards = session.probe.guarding if not session.no_guards else None
        with guards(-1, WIDE_MARGIN, largest) if guards else contextlib.nullcontext():
            try:
                mutation.call.apply(mutation.call.tensors())
            except Exception:
                return False
        return True

    for mutation in Widening(call, accepts).mutations(session.skip):
        if pace.begin(mutation):
            yield mutation
            if not (session.is_declared or call.in_gradient or session.settings.no_gradient):
                # Without a signature, only the gradient function knows which sizes the gradient op
                # accepts together, so that op is widened through the forward op.
                step = step_for(session, mutation)
                session.step(replace(step, what=f"in the gradient, {step.what}"))
                mutation.call.gradient_error()


def step_for(session: WorkerSession, mutation: Mutation) -> Step:
    step = Step(f"on {mutation.words}", _CAUSES[mutation.kind], mutation.target, kind=mutation.kind)
    if session.is_custom(mutation.call.op):
        # No data can cause these two mistakes, and TensorFlow's own ops do not all survive them.
        return replace(step, level="warning") if mutation.kind == "variable" else step
    cause = "a missing test in TensorFlow's own op. Keep such input away from it."
    return replace(step, cause=cause, level="warning")


def trace(session: WorkerSession, original: Call, mutation: Mutation) -> None:
    """Runs the shape function, if the mutation changes anything that a shape function reads."""
    changed = [new for new, old in zip(mutation.call.inputs, original.inputs) if new is not old]
    if mutation.kind != "value" or (changed[0].dtype.kind == "i" and changed[0].ndim < 2):
        step = step_for(session, mutation)
        cause = _SHAPE_FUNCTION_CAUSE if step.level == "failed" else step.cause
        what = f"in its shape function, {step.what}"
        session.step(replace(step, what=what, cause=cause, needs="trace"))
        with session.attributing_crashes_to([mutation.call]), contextlib.suppress(Exception):
            mutation.call.infer_shapes()


def _is_clean(session: WorkerSession, call: Call) -> bool:
    session.step(Step("on the sample"))
    runs = [run_guarded(session, call, fill, WIDE_MARGIN) for fill in FILLS]
    return not any(run.overrun or run.error for run in runs) and not depends_on_fill(
        session, call, runs
    )


def _survives(session: WorkerSession, original: Call, mutation: Mutation, is_guarded: bool) -> bool:
    step, call = step_for(session, mutation), mutation.call
    largest = session.settings.largest_for_bad_input
    if session.no_guards:
        with contextlib.suppress(Exception):
            call.run()
    elif not is_guarded:
        run_guarded(session, call, -1, WIDE_MARGIN, largest)
    else:
        runs = [run_guarded(session, call, FILLS[0], 0, largest)]
        if not runs[0].error and total_bytes(runs[0].outputs) <= _LARGEST_RUN_TWICE:
            session.reset_timer()
            runs.append(run_guarded(session, call, FILLS[2], 0, largest))
        if overrun := widest_overrun(runs):
            message = f"On {mutation.words}, {call.name} wrote {overrun.words}."
            session.report_with_script(call, message, step)
            return False
        has_known_state = call.is_repeatable and (call.variables or call.history or call.is_seeded)
        if (has_known_state or not call.definition.is_stateful) and (
            difference := depends_on_fill(session, call, runs, largest)
        ):
            message = (
                f"On {mutation.words}, {call.name} raises no error, and {difference.where} comes "
                "from memory outside its inputs, or is never written."
            )
            session.report_with_script(call, message, step)
            return False
    trace(session, original, mutation)
    return True
