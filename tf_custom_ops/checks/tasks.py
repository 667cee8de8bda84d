"""The functions that workers run. The fork server imports this module, so no worker has to."""

from __future__ import annotations

import contextlib
import functools
import pickle
import random
import warnings
from dataclasses import replace

import numpy as np
import numpy.random  # NumPy would otherwise import this anew in each worker.
import tensorflow as tf

from ..base.caller import caller
from ..runtime.registry import OpLibrary
from ..workers import NotSent
from ..workers.arrays import Array, describe_error, to_tensor, total_bytes
from ..workers.resources import new_handle
from ..workers.unpacking import Payload, op_function, require, unpack
from .messages import SampleRan, SavedCall, SavedVariable, Settings, parameter_name
from .suite import CHECKS, SAMPLE
from .worker import THREADS, Step, WorkerSession

_LARGEST_SENT = 64 << 20


def run_check(name: str, payload: Payload, settings: Settings) -> None:
    tf.config.threading.set_intra_op_parallelism_threads(1 if name == SAMPLE else THREADS)
    # Keras takes its seeds from `random`.
    for set_seed in (tf.random.set_seed, np.random.seed, random.seed):
        set_seed(settings.seed)
    np.seterr(all="ignore")
    warnings.simplefilter("ignore")
    subject, reference_function = unpack(payload)
    tf.identity(0.0)  # Starts TensorFlow's runtime before any time limit applies.
    session = WorkerSession(name, subject, reference_function, settings)
    session.prepare()
    (_run_sample if name == SAMPLE else CHECKS[name])(session)


def replay(
    call: SavedCall, payload: Payload, libraries: list[OpLibrary], settings: Settings
) -> None:
    """Makes the call without the probe's guard pages, to learn whether it still crashes."""
    unpack(replace(payload, libraries=libraries, value=pickle.dumps(None)))
    require(call.op)
    is_tensorflows = hasattr(tf.raw_ops, call.op)
    function = getattr(tf.raw_ops, call.op) if is_tensorflows else op_function(call.op, True)
    handle_of = functools.cache(lambda variable: new_handle(variable.value))

    def restore(saved: Array | SavedVariable) -> tf.Tensor:
        return handle_of(saved) if isinstance(saved, SavedVariable) else to_tensor(saved)

    given = {**tf.nest.map_structure(restore, call.inputs), **call.attrs}
    arguments = {parameter_name(name): value for name, value in given.items()}
    caller().allow(settings.timeout)
    with contextlib.suppress(Exception):
        function(**arguments)


def _run_sample(session: WorkerSession) -> None:
    """The step before all checks: does the op run on the sample at all?"""
    session.step(Step("on the sample"))
    try:
        with session.recording():
            session.run(session.subject.inputs)
    except NotSent:
        raise
    except Exception as error:
        cause = "the inputs or attributes are not ones that the op accepts, or it is at fault."
        return session.fail(f"The call raised {describe_error(error)}", cause)
    session.send(SampleRan(has_gradient_run=False))

    session.step(Step("in the gradient of the sample"))
    with session.recording():
        results = session.results(session.subject.inputs)
    arrays = {name: value for name, value in results.items() if isinstance(value, np.ndarray)}
    size = total_bytes(arrays.values())
    session.send(SampleRan(True, size, arrays if size <= _LARGEST_SENT else None))
