"""The shapes check: each op's shape function against its kernel, also with unknown sizes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...workers.arrays import describe_error
from ..mutations import longer_calls
from ..worker import Advice, Call, Step, WorkerSession

_UNKNOWN_CAUSE = (
    "it computes with c->Value(dim) or c->Rank(shape), which are -1 when unknown, or takes "
    "c->Dim before c->WithRank. c->Add, c->Multiply and c->Divide handle unknown sizes."
)
_KNOWN_CAUSE = Advice(
    "the shape function and the kernel each compute the shape, and one was changed.",
    "the function damaged memory, since the signature gives both shapes. Try sanitize=True.",
)


def run(session: WorkerSession) -> None:
    for part, call in session.each_call():
        if session.begin(*part) and all(
            _agrees(session, *sized) for sized in _sizes(session, call)
        ):
            _check_presence(session, call)


def _sizes(session: WorkerSession, call: Call) -> Iterator[tuple[Call, list[Any], bool]]:
    """The sample, and longer inputs where possible, since equal sizes can hide swapped axes."""
    yield call, [array.shape for array in call.run()], True
    for axis, grown in longer_calls(call):
        session.step(Step(f"on inputs three times as long in axis {axis}", "it assumes a size."))
        try:
            real = [array.shape for array in grown.run()]
        except Exception:  # The op may accept only the sample's size.
            continue
        yield grown, real, False


def _partial_shapes(call: Call) -> Iterator[list[Any]]:
    """The input shapes as a graph might know them, from fully known to fully unknown."""
    known = [list(array.shape) for array in call.inputs]
    yield known
    for i, shape in enumerate(known):
        for axis in range(len(shape)):
            yield [*known[:i], [*shape[:axis], None, *shape[axis + 1 :]], *known[i + 1 :]]
    yield [[None] * len(shape) for shape in known]
    for i in range(len(known)):
        yield [*known[:i], None, *known[i + 1 :]]
    yield [None] * len(known)


def _agrees(session: WorkerSession, call: Call, real: list[Any], is_thorough: bool) -> bool:
    cases = [None, *_partial_shapes(call)] if is_thorough else [None]
    for number, shapes in enumerate(cases):
        listed = shapes or [list(array.shape) for array in call.inputs]
        given = ", ".join(f"{name}: {_shown(s)}" for name, s in zip(call.input_names, listed))
        cause = _UNKNOWN_CAUSE if number > 1 else _KNOWN_CAUSE
        session.step(Step(f"in its shape function, given {given}", cause, needs="check"))
        try:
            with session.attributing_crashes_to([call]):
                inferred = call.infer_shapes(shapes)
        except Exception as error:
            message = f"Given {given}, {call.name}'s shape function raised {describe_error(error)}"
            session.fail(message, cause, where=given)
            return False
        for name, claimed, actual in zip(call.output_names, inferred, real):
            if not claimed.is_compatible_with(actual):
                session.fail(
                    f"Given {given}, {call.name}'s shape function says that {name} is "
                    f"{_shown(claimed.as_list())}, but the kernel makes it {list(actual)}.",
                    cause,
                    where=name,
                    expected=list(actual),
                    actual=claimed.as_list(),
                )
                return False
    return True


def _check_presence(session: WorkerSession, call: Call) -> None:
    with session.attributing_crashes_to([call]):
        inferred = call.infer_shapes()
    unknown = [name for name, shape in zip(call.output_names, inferred) if shape.rank is None]
    if unknown and session.is_custom(call.op):
        session.warn(
            f"{call.name} has no shape function, or one that says nothing of {', '.join(unknown)}.",
            "REGISTER_OP lacks .SetShapeFn. Keras layers after the op cannot size their weights.",
            where=unknown[0],
            kind="absent",
        )
    else:
        session.covered(call.name)


def _shown(shape: Any) -> str:
    return "unknown rank" if shape is None else str(list(shape))
