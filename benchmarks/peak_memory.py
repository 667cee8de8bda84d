"""The time and the peak memory of a call, at two sizes."""

from __future__ import annotations

import ctypes
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

FACTORS = (1, 10)
LINEAR = 11  # Ten times the size may cost this many times as much, which allows for noise.
_ROUNDS = 9
_RESOLUTION_BYTES = 256 << 10  # Linux counts resident pages in batches.


def measure_in_child(script: str, *arguments: str) -> Any:
    # Every sizeable block gets pages of its own, so that reused memory cannot hide one. Both
    # sizes then pay for fresh pages, which makes their times comparable too.
    environment = {
        **os.environ,
        "MALLOC_MMAP_THRESHOLD_": "16384",
        "MALLOC_TRIM_THRESHOLD_": "0",
        "TF_ENABLE_ONEDNN_OPTS": "0",  # With oneDNN, TensorFlow keeps a pool of its own.
    }
    return json.loads(
        subprocess.check_output([sys.executable, script, *arguments], env=environment)
    )


def measure_each(
    sizes: Sequence[Mapping[str, Callable[[], Any]]],
) -> dict[str, list[dict[str, float]]]:
    """Returns each task's medians at each size. A task must return a list of its outputs."""
    results = defaultdict(list)
    for name in sizes[0]:
        sizes[0][name]()  # A first call may free what the setup left behind.
        rounds = [[measure_once(tasks[name]) for tasks in sizes] for _ in range(_ROUNDS)]
        for runs in zip(*rounds):
            results[name].append({key: statistics.median(r[key] for r in runs) for key in runs[0]})
    return results


def _resident_bytes(field: str) -> int:
    match = re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())
    assert match
    return 1024 * int(match[1])


def measure_once(task: Callable[[], Any]) -> dict[str, float]:
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, start = _resident_bytes("VmRSS"), time.perf_counter()
    tensors = task()
    seconds = time.perf_counter() - start
    peak = _resident_bytes("VmHWM") - before
    outputs = sum(tensor.shape.num_elements() * tensor.dtype.size for tensor in tensors)
    if peak < 0.8 * outputs - _RESOLUTION_BYTES:
        raise SystemExit(f"The peak rose by {peak} bytes, which misses the outputs' {outputs}")
    return {"seconds": seconds, "peak": peak, "outputs": outputs, "extra": max(peak - outputs, 0)}
