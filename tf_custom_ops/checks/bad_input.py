"""The bad input check: any error is a fine answer, but a crash, a hang or stray memory is not."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace

import tensorflow as tf

from ..workers.probe import WIDE_MARGIN
from .advice import Advice
from .arrays import total_bytes
from .calls import Call
from .memory import FILLS, depends_on_fill, run_guarded, widest_overrun
from .mutations import CAUSES, Mutation, mutations
from .pacing import Pace
from .session import Step
from .widening import Widening
from .worker_session import Part, WorkerSession

_LARGEST_RUN_TWICE = 1 << 20
_SHAPE_FUNCTION_CAUSE = Advice(
    "the shape function lacks c->WithRank, or a test of an attribute's range.",
    "an earlier call of the function damaged memory. sanitize=True finds the line.",
)


def run(session: WorkerSession) -> None:
    if session.no_guards:
        session.skip(f"stray reads and writes, since {session.no_guards}")
    for part, call in session.each_call():
        # What is wrong on any input is for the memory check to report, and would hide the rest.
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


def groups(session: WorkerSession, part: Part, call: Call) -> Iterator[Iterator[Mutation]]:
    """One finding is enough for one kind of change to one input. Each mutation's step has begun."""
    describe = functools.partial(step_for, session)
    for key, group in itertools.groupby(mutations(call), lambda m: (m.target, m.kind)):
        if session.begin(*part, *key):
            yield filter(Pace(session, (*part, *key), call, describe).begin, group)
    if session.is_custom(call.op) and call.has_only_arrays and session.begin(*part, "wide"):
        yield _wide_mutations(session, call, Pace(session, (*part, "wide"), call, describe))


def _wide_mutations(session: WorkerSession, call: Call, pace: Pace) -> Iterator[Mutation]:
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
                session.step(
                    replace(
                        step_for(session, mutation), what=f"in the gradient, on {mutation.words}"
                    )
                )
                _differentiate(mutation.call)


def _differentiate(call: Call) -> None:
    """With no signature, only the gradient function knows which sizes its op accepts together."""
    tensors = call.tensors()
    sources = [tensor for tensor in tensors if tensor.dtype.is_floating]
    with contextlib.suppress(Exception):
        with tf.GradientTape() as tape:
            tape.watch(sources)
            targets = [y for y in call.apply(tensors) if y.dtype.is_floating]
        tape.gradient(targets, sources)


def step_for(session: WorkerSession, mutation: Mutation) -> Step:
    step = Step(f"on {mutation.words}", CAUSES[mutation.kind], mutation.target, kind=mutation.kind)
    if session.is_custom(mutation.call.op):
        return step
    cause = "a missing test in TensorFlow's own op. Keep such input away from it."
    return replace(step, cause=cause, level="warning")


def trace(session: WorkerSession, original: Call, mutation: Mutation) -> None:
    """A shape function sees shapes, attributes, and inputs that hold a shape."""
    changed = [new for new, old in zip(mutation.call.inputs, original.inputs) if new is not old]
    if mutation.kind != "value" or (changed[0].dtype.kind == "i" and changed[0].ndim < 2):
        step = step_for(session, mutation)
        cause = _SHAPE_FUNCTION_CAUSE if step.level == "failed" else step.cause
        what = f"in its shape function, {step.what}"
        session.step(replace(step, what=what, cause=cause, needs="trace"))
        with session.blaming([mutation.call]), contextlib.suppress(Exception):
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
            session.tick()
            runs.append(run_guarded(session, call, FILLS[2], 0, largest))
        if overrun := widest_overrun(runs):
            message = f"On {mutation.words}, {call.name} wrote {overrun.words}."
            session.report_with_script(call, message, step)
            return False
        if not call.definition.is_stateful and (
            stray := depends_on_fill(session, call, runs, largest)
        ):
            message = (
                f"On {mutation.words}, {call.name} raises no error, and {stray.where} comes from "
                "memory outside its inputs, or is never written."
            )
            session.report_with_script(call, message, step)
            return False
    trace(session, original, mutation)
    return True
