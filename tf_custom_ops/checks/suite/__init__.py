"""The checks. Each is a module whose `run(session)` is called in a worker process.

To add a check, write such a module and list it in `CHECKS`, which is in the order of the report.
`shapes.py` is a short example. If other faults make the new check fail too, say so in
`caller/duplicates.py`. `checkpoints.py` is a part of the modes check.
"""

from __future__ import annotations

from collections.abc import Callable

from ..worker import WorkerSession
from . import (
    bad_input,
    dtypes,
    fallback,
    gpu,
    gradient,
    memory,
    modes,
    reference,
    repeatability,
    sanitizers,
    shapes,
    sharding,
    vectorization,
    xla,
)

SAMPLE, FALLBACK, XLA, GPU, SANITIZERS = "sample", "fallback", "xla", "gpu", "sanitizers"
CHECKS: dict[str, Callable[[WorkerSession], None]] = {
    "gradient": gradient.run,
    "reference": reference.run,
    FALLBACK: fallback.run,
    "shapes": shapes.run,
    "dtypes": dtypes.run,
    "sharding": sharding.run,
    "memory": memory.run,
    "repeatability": repeatability.run,
    "modes": modes.run,
    XLA: xla.run,
    "vectorization": vectorization.run,
    GPU: gpu.run,
    "bad input": bad_input.run,
    SANITIZERS: sanitizers.run,
}
