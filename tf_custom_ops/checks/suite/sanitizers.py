"""The sanitizers check: the other checks' calls, made on a build that watches every access."""

from __future__ import annotations

import contextlib

from ..worker import Step, WorkerSession
from . import bad_input, dtypes
from .sharding import SPLITS


def run(session: WorkerSession) -> None:
    for part, call in session.each_call():
        if not session.is_custom(call.op):
            continue
        count = 0
        if not session.settings.no_probe and session.begin(*part, "splits"):
            for split in SPLITS[:4]:
                session.step(Step(f"with {split.words}"))
                with session.probe.forcing(split.cut, split.order), contextlib.suppress(Exception):
                    call.run()
                count += 1
        for variant in dtypes.variants(call):
            if variant.call and session.begin(*part, str(variant)):
                session.step(Step(f"with {variant}"))
                with contextlib.suppress(Exception):
                    variant.call.run()
                count += 1
        for group in bad_input.groups(session, part, call):
            for mutation in group:
                with contextlib.suppress(Exception):
                    mutation.call.run()
                bad_input.trace(session, call, mutation)
                count += 1
        session.covered(f"{call.name} ({count} calls)")
