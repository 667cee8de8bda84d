"""Measures ROI pooling's memory beyond its inputs and outputs, and its growth with the boxes."""

from __future__ import annotations

import ctypes
import dataclasses
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from report import print_table, verdict
from workloads import POOLED, WORKLOADS, Workload

_FACTORS = (1, 10)
_ROUNDS = 9


def run() -> None:
    # Every sizeable block gets pages of its own, so that reused memory cannot hide one. Both
    # sizes then pay for fresh pages, which makes their times comparable too.
    environment = {
        **os.environ,
        "MALLOC_MMAP_THRESHOLD_": "16384",
        "MALLOC_TRIM_THRESHOLD_": "0",
        "TF_ENABLE_ONEDNN_OPTS": "0",  # With oneDNN, TensorFlow keeps a pool of its own.
    }
    rows = []
    for workload, dtype in (("vgg", "float32"), ("fpn", "float32"), ("vgg", "float16")):
        command = [sys.executable, __file__, workload, dtype]
        results = json.loads(subprocess.check_output(command, env=environment))
        for task, (small, large) in results.items():
            shares = [size["extra"] / size["outputs"] for size in (small, large)]
            time_growth = large["seconds"] / small["seconds"]
            memory_growth = large["peak"] / small["peak"]
            rows.append(
                [
                    f"{workload} {dtype} {task}",
                    *(f"{share:.1%}" for share in shares),
                    verdict("10%", max(shares) < 0.1),
                    *(f"{growth:.1f}x" for growth in (time_growth, memory_growth)),
                    # A tenth over allows for noise.
                    verdict("linear", max(time_growth, memory_growth) <= 11),
                ]
            )
    header = ["", "extra", "extra at 10x", "target", "time at 10x", "peak at 10x", "target"]
    print_table("Peak memory beyond inputs and outputs, as a share of the outputs", header, rows)


def _tasks(workload: Workload, dtype: str) -> dict[str, Callable[[], Any]]:
    """The ops themselves, since roi_pool does not return the argmax that training also writes."""
    import tensorflow as tf

    from tf_custom_ops import ops

    library = ops.load()
    features = tf.constant(workload.features().astype(dtype))
    rois, scale, size = tf.constant(workload.rois()), workload.scale, (POOLED, POOLED)

    def pool(with_argmax: bool) -> Any:
        return library.tf_ops_roi_pool(features, rois, scale, *size, with_argmax, tf.uint16)

    pooled, argmax = pool(with_argmax=True)
    return {
        "inference": lambda: pool(with_argmax=False),
        "training": lambda: pool(with_argmax=True),
        "gradient": lambda: [
            library.tf_ops_roi_pool_grad(workload.shape, rois, argmax, pooled, scale, *size)
        ],
    }


def _resident_bytes(field: str) -> int:
    match = re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())
    assert match
    return 1024 * int(match[1])


def _measure_once(task: Callable[[], Any]) -> dict[str, float]:
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, start = _resident_bytes("VmRSS"), time.perf_counter()
    tensors = task()
    seconds = time.perf_counter() - start
    peak = _resident_bytes("VmHWM") - before
    outputs = sum(tensor.shape.num_elements() * tensor.dtype.size for tensor in tensors)
    if peak < 0.8 * outputs:
        raise SystemExit(f"The peak rose by {peak} bytes, which misses the outputs' {outputs}")
    return {"seconds": seconds, "peak": peak, "outputs": outputs, "extra": max(peak - outputs, 0)}


def _measure(workload: Workload, dtype: str) -> dict[str, list[dict[str, float]]]:
    sizes = [
        _tasks(dataclasses.replace(workload, boxes=workload.boxes * factor), dtype)
        for factor in _FACTORS
    ]
    results = defaultdict(list)
    for name in sizes[0]:
        rounds = [[_measure_once(tasks[name]) for tasks in sizes] for _ in range(_ROUNDS)]
        for runs in zip(*rounds):
            results[name].append({key: statistics.median(r[key] for r in runs) for key in runs[0]})
    return results


if __name__ == "__main__":
    print(json.dumps(_measure(WORKLOADS[sys.argv[1]], sys.argv[2])))
