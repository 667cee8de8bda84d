"""Starting workers, which are forks of a server that has imported TensorFlow."""

from __future__ import annotations

import contextlib
import importlib
import os
import re
import signal
from collections.abc import Sequence

from ..base.caller import is_child
from ..base.errors import Error
from ..base.fork_server import Death, ForkServer, ServerPool, Setup

_IDLE_SECONDS = 600
# Notebook services preload these for speed. They cannot free the memory that the probe allocates.
_ALLOCATOR = re.compile(r"malloc[^/]*$")
_LINES_QUOTED = 3
_LONGEST_QUOTE = 300
_TIMESTAMP = re.compile(r"^(F\d{4}[\d :.]+|[\d :.-]+: F )")
_FATAL_LINE = re.compile(
    r"^(F\d{4} |tfops: )|: F |Check failed|what\(\)|terminate|free\(\)|corrupt"
)

# There is room for one server each for plain checks, sanitizers, the GPU and profiles.
_servers = ServerPool(most_idle=4, early_variables=("TF_", "LD_", "PYTHON", "KERAS_", "CUDA_"))


def start_workers(
    module: str, preload: Sequence[str], environment: dict[str, str]
) -> contextlib.AbstractContextManager[ForkServer]:
    """The server imports `module`, which holds the tasks, and must run no op while it does."""
    inherited = re.split("[: ]", os.environ.get("LD_PRELOAD", ""))
    kept = ":".join(path for path in inherited if path and not _ALLOCATOR.search(path))
    variables = {**environment, "LD_PRELOAD": kept, "TF_CPP_MIN_LOG_LEVEL": "3"}
    setup = Setup(importlib.import_module, (module,), variables, _IDLE_SECONDS, preload)
    return _servers.borrow(setup)


def refuse_nesting(function: str) -> None:
    if is_child():
        raise Error(
            f"{function} was called inside a check or a profile, perhaps by a module that it had "
            'to import. Put the call in a function, or under `if __name__ == "__main__":`.'
        )


def describe_death(death: Death, culprit: str, when: str, memory_limit: int) -> str:
    if death.kind == "time":
        seen = f"did not return in {death.seconds:g} s"
    elif death.kind == "memory":
        seen = f"took over {memory_limit >> 20} MiB of memory"
    elif death.signal:
        seen = f"crashed with {death.signal} ({signal.strsignal(-death.status)})"
    else:
        seen = f"ended the process with status {death.status}"
    return "\n".join([f"{culprit} {seen} {when}.", *_quoted(death)])


def _quoted(death: Death) -> list[str]:
    lines = [line.strip() for line in death.log.splitlines() if line.strip()]
    fatal = [line for line in lines if _FATAL_LINE.search(line)]
    if not fatal and death.kind == "died" and not death.signal:
        fatal = lines[-_LINES_QUOTED:]
    quotes = [
        f"I{line[len('tfops: i') :]}."
        if line.startswith("tfops: it ")
        else f"It printed: {_TIMESTAMP.sub('', line)[:_LONGEST_QUOTE]}"
        for line in fatal
    ]
    return list(dict.fromkeys(quotes))[:_LINES_QUOTED]  # Several threads may print one line.
