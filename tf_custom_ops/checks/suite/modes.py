"""The modes check: eager results against those of each way to run a graph."""

from __future__ import annotations

import functools
import gc
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ...workers import NotSent
from ...workers.arrays import Array, describe_error, dtype_of, is_numeric, to_array, to_tensor
from ..worker import Advice, Step, WorkerSession
from . import checkpoints

Results = dict[str, tf.Tensor]
Body = Callable[[Sequence[tf.Tensor]], Results]


def _in_function(body: Body, inputs: list[Array]) -> Results:
    # Copies have no other reader, so a kernel that asks to reuse an input's memory gets it.
    def on_copies(*tensors: tf.Tensor) -> Results:
        return body(
            [tf.raw_ops.DeepCopy(x=t) if is_numeric(x) else t for t, x in zip(tensors, inputs)]
        )

    return dict(tf.function(on_copies, autograph=False)(*map(to_tensor, inputs)))


def _folded(body: Body, inputs: list[Array]) -> Results:
    tf.config.optimizer.set_experimental_options({"min_graph_nodes": -1})
    return dict(tf.function(lambda: body([*map(to_tensor, inputs)]), autograph=False)())


def _in_dataset(body: Body, inputs: list[Array]) -> Results:
    # The extra 0 lets a function with no inputs or no outputs be mapped too.
    dataset = tf.data.Dataset.from_tensors((0, *map(to_tensor, inputs)))
    step = tf.autograph.experimental.do_not_convert(lambda zero, *tensors: (zero, body(tensors)))
    return dict(next(iter(dataset.map(step)))[1])


def _saved(body: Body, inputs: list[Array]) -> Results:
    module = tf.Module()
    specs = [tf.TensorSpec(array.shape, dtype_of(array)) for array in inputs]
    module.call = tf.function(lambda *tensors: body(tensors), specs, autograph=False)
    module.captured = _variables_of(module.call.get_concrete_function())
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder, signatures={})
        loaded = tf.saved_model.load(folder)  # `loaded` keeps the variables alive.
    return dict(loaded.call(*map(to_tensor, inputs)))


def _variables_of(concrete: Any) -> list[tf.Variable]:
    """`concrete.variables` lacks those that an op takes by handle, and that nothing reads."""
    handles, kind = {id(tensor) for tensor in concrete.captured_inputs}, type(tf.Variable(0))
    unread = [x for x in gc.get_objects() if type(x) is kind and id(x.handle) in handles]
    return [*concrete.variables, *unread]


_MODES: dict[str, tuple[Callable[[Body, list[Array]], Results], str | Advice]] = {
    "tf.function": (
        _in_function,
        Advice(
            "the kernel reuses an input's memory and still reads it, the shape function is wrong, "
            "or the Python code reads values that a graph does not have.",
            "the Python code reads values that a graph does not have.",
        ),
    ),
    "constant folding": (
        _folded,
        Advice(
            "the kernel needs what the optimizer's device lacks, such as a function library, or "
            "it depends on the thread count.",
            "a result depends on ctx.Threads(), or on the bounds of a block.",
        ),
    ),
    "a tf.data map": (
        _in_dataset,
        "the kernel depends on the thread count or on the calling thread. A map allows one thread.",
    ),
    "a SavedModel": (
        _saved,
        "the function calls back into Python, or the kernel relies on its node's name or on state "
        "that is not saved.",
    ),
}


def run(session: WorkerSession) -> None:
    _compare_graphs(session)
    checkpoints.run(session)


def _compare_graphs(session: WorkerSession) -> None:
    calls, inputs = session.calls, session.subject.inputs
    expected = session.results(inputs)
    body = session.graph_body(expected)

    for name, (mode, cause) in _MODES.items():
        if not session.begin("", name):
            continue
        session.step(Step(f"in {name}", cause, needs="check"))
        try:
            with session.attributing_crashes_to([call for call in calls if not call.in_gradient]):
                found = _run_mode(session, mode, body)
        except NotSent:
            raise
        except tf.errors.OperatorNotAllowedInGraphError:
            return session.skip("the function branches on a tensor, where AutoGraph cannot see it")
        except Exception as error:
            session.fail(f"In {name}, the call raised {describe_error(error)}", cause)
            if mode is _in_function:
                return session.skip("the other modes, which are built on tf.function")
            continue

        if session.varies_in_graphs:
            session.skip("the values, which vary from call to call")
            continue
        actual = {key: to_array(tensor) for key, tensor in found.items()}
        if difference := session.compare_results(expected, actual):
            message = f"In {name}, {difference.against('in an eager call')}."
            session.fail(message, cause, **difference.fields())
        else:
            session.covered(name)


def _run_mode(session: WorkerSession, mode: Callable[..., Results], body: Any) -> Results:
    """Tries without AutoGraph first, since it is slow and few functions need it."""

    def attempt(function: Any) -> Results:
        session.reset_timer(is_slow=True)
        return mode(functools.partial(body, function=function), session.subject.inputs)

    try:
        return attempt(None)
    except tf.errors.OperatorNotAllowedInGraphError:
        return attempt(tf.function(session.subject.function))
