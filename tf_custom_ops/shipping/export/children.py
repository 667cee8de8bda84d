"""Running a step of an export in a child process, so that a crash spares the caller."""

from __future__ import annotations

import functools
import pickle
from collections.abc import Callable, Collection
from typing import Any

from ...base.errors import ExportError
from ...runtime import registry
from ...toolchain import machine
from ...workers import Payload, describe_death, start_workers
from . import tasks

_ENVIRONMENT = {"CUDA_VISIBLE_DEVICES": "-1"}


def run(
    task: Callable[[], None], custom_ops: Collection[str], culprit: str, where: str, advice: str
) -> list[Any]:
    """Returns what the task sends. The child loads only the libraries of `custom_ops`.

    The other arguments word the error for a crash or a hang.
    """
    libraries = [*registry.loaded_by_others(), *registry.loaded_by_toolkit()] if custom_ops else []
    payload = Payload(libraries, pickle.dumps(None))
    loading_first = functools.partial(tasks.with_ops, payload, sorted(custom_ops), task)
    messages: list[Any] = []
    memory = machine.usable_memory()
    with start_workers(tasks.__name__, [], _ENVIRONMENT) as server:
        if death := server.run(loading_first, messages.append, memory_limit=memory):
            raise ExportError(f"{describe_death(death, culprit, where, memory)} {advice}".strip())
    return messages
