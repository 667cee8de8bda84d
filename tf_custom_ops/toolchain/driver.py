"""NVIDIA's driver and the GPUs. A child process asks, because CUDA does not survive a fork."""

from __future__ import annotations

import functools
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .cuda import Version
from .programs import ask


class Gpu(NamedTuple):
    name: str
    architecture: int  # 86 for compute capability 8.6.

    def __str__(self) -> str:
        return f"{self.name} (sm_{self.architecture})"


@dataclass(frozen=True)
class Driver:
    version: Version  # The newest CUDA that it knows.
    gpus: list[Gpu]
    failure: str = ""  # Why it does not work.


def find_driver() -> Driver | None:
    return _ask(os.environ.get("LD_LIBRARY_PATH"))


def find_gpus() -> list[Gpu]:
    driver = find_driver()
    return driver.gpus if driver else []


@functools.cache
def _ask(library_path: str | None) -> Driver | None:
    """The library path decides which driver is found, so it is part of the cache's key."""
    # Count every GPU, so that processes which each see a different one build the same library.
    environment = {k: v for k, v in os.environ.items() if k != "CUDA_VISIBLE_DEVICES"}
    program = Path(__file__).with_name("ask_driver.py")
    try:
        child = ask([sys.executable, "-I", "-S", program], environment=environment)
        answer = json.loads(child.stdout.strip().rpartition("\n")[2])
    except (OSError, ValueError):
        return Driver(Version(0, 0), [], "it crashes or hangs when it is asked")
    if answer is None:
        return None
    gpus = [Gpu(*gpu) for gpu in answer["gpus"]]
    return Driver(Version(*answer["version"]), gpus, answer["failure"])
