"""The step before all checks: does the op run on the sample at all?"""

from __future__ import annotations

import numpy as np

from ...workers import NotSent
from ...workers.arrays import describe_error, total_bytes
from ..messages import SampleRan
from ..worker import Step, WorkerSession

_LARGEST_SENT = 64 << 20


def run(session: WorkerSession) -> None:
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
