"""What workers run. The server imports this, so that no worker has to."""

from __future__ import annotations

import contextlib
import pickle
import random
import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import tensorflow as tf

from ..runtime.registry import OpLibrary
from ..workers import worker
from ..workers.unpacking import Parcel, op_function, require, unpack
from . import (
    bad_input,
    compiled,
    dtypes,
    gpu,
    gradient,
    memory,
    modes,
    reference,
    repeatability,
    sample,
    sanitized,
    shapes,
    sharding,
    vectorization,
)
from .scripts import Memo
from .worker_session import THREADS, Settings, WorkerSession

SAMPLE, XLA, GPU, SANITIZERS = "sample", "xla", "gpu", "sanitizers"
CHECKS: dict[str, Callable[[WorkerSession], None]] = {
    "gradient": gradient.run,
    "reference": reference.run,
    "shapes": shapes.run,
    "dtypes": dtypes.run,
    "sharding": sharding.run,
    "memory": memory.run,
    "repeatability": repeatability.run,
    "modes": modes.run,
    XLA: compiled.run,
    "vectorization": vectorization.run,
    GPU: gpu.run,
    "bad input": bad_input.run,
    SANITIZERS: sanitized.run,
}


def run_check(name: str, parcel: Parcel, settings: Settings) -> None:
    tf.config.threading.set_intra_op_parallelism_threads(1 if name == SAMPLE else THREADS)
    for set_seed in (tf.random.set_seed, np.random.seed, random.seed):  # Keras draws on the last.
        set_seed(settings.seed)
    np.seterr(all="ignore")
    warnings.simplefilter("ignore")
    subject, reference_function = unpack(parcel)
    tf.identity(0.0)  # Starts the runtime before the clock does.
    session = WorkerSession(name, subject, reference_function, settings)
    (sample.run if name == SAMPLE else CHECKS[name])(session)


def replay(memo: Memo, parcel: Parcel, libraries: list[OpLibrary], settings: Settings) -> None:
    """To learn whether the call crashes without the guards too."""
    unpack(replace(parcel, libraries=libraries, value=pickle.dumps(None)))
    require(memo.op)
    is_tensorflows = hasattr(tf.raw_ops, memo.op)
    function = getattr(tf.raw_ops, memo.op) if is_tensorflows else op_function(memo.op, True)
    arguments = memo.arguments()
    worker.link().allow(settings.timeout)
    with contextlib.suppress(Exception):
        function(**arguments)
