"""The xla check: eager results against those under `jit_compile=True`."""

from __future__ import annotations

import re

import tensorflow as tf

from ...builder.built import Built
from ...runtime import compiled_functions, xla
from ...workers import NotSent
from ...workers.arrays import describe_error, to_array, to_tensor
from ..worker import Advice, Step, WorkerSession

_CAUSE = Advice(
    "the shape function is wrong, the kernel reads an output before writing it or keeps a tensor "
    "after the call, or it needs what XLA lacks, such as a step container.",
    "the function reads an output before writing it, or keeps a pointer after the call.",
)
_REFUSAL = re.compile(r"[\w>]+ cannot run under XLA: .*")


def run(session: WorkerSession) -> None:
    calls = [call for call in session.calls if session.is_custom(call.op)]
    if not calls or not (session.settings.bridge or session.settings.no_bridge):
        return session.skip("the sample runs no custom op")
    if session.settings.no_bridge:
        return session.skip(session.settings.no_bridge)
    xla.start(Built.from_file(session.settings.bridge))
    for call in calls:
        if (reason := xla.why_unsupported(call.op)) and not xla.has_own_kernel(call.op):
            return session.skip(f"{call.name} cannot run under XLA: {reason}")
    compiled_functions.watch()  # The check takes the same path as `fit`.

    inputs = session.subject.inputs
    expected = session.results(inputs)
    apply = session.graph_body(expected)
    compiled = tf.function(lambda *tensors: apply(tensors), jit_compile=True, autograph=False)
    try:
        session.reset_timer(is_slow=True)
        compiled.experimental_get_compiler_ir(*map(to_tensor, inputs))("hlo")
    except NotSent:
        raise
    # This is no fault: XLA may have refused one of TensorFlow's own ops.
    except Exception as error:
        refusal = _REFUSAL.search(str(error))
        return session.skip(refusal[0] if refusal else f"XLA refuses it: {describe_error(error)}")

    session.step(Step("under XLA", _CAUSE, needs="check"))
    try:
        session.reset_timer(is_slow=True)
        with session.attributing_crashes_to([call for call in calls if not call.in_gradient]):
            found = compiled(*map(to_tensor, inputs))
    except tf.errors.OpError as error:
        return session.fail(f"Under XLA, the call raised {describe_error(error)}", _CAUSE)
    if session.varies:
        return session.skip("the values, which vary from call to call")
    actual = {name: to_array(tensor) for name, tensor in found.items()}
    if difference := session.compare_results(expected, actual):
        message = f"Under XLA, {difference.against('in an eager call')}."
        return session.fail(message, _CAUSE, **difference.fields())
    with_gradient = ", with the gradient" * (apply == session.with_gradients)
    session.covered(f"jit_compile=True on the CPU{with_gradient}")
