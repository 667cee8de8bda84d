"""Times ROI pooling beside its peers."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from limit import LIMIT_HEADER, limit_cells
from report import print_table, verdict
from turns import race
from workloads import WORKLOADS

from tf_custom_ops.toolchain.machine import usable_cores

_PEERS = ("openvino", "onnxruntime", "torchvision")
_TARGETS = {
    "inference": ("openvino", 3),
    "training": ("torchvision", 20),
    "gradient": ("torchvision", 5),
}


def run(peers_python: str | None) -> None:
    pythons = {"tfops": sys.executable}
    if peers_python:
        pythons.update(dict.fromkeys(_PEERS, peers_python))
    rows = []
    for workload in WORKLOADS:
        for threads in sorted({1, usable_cores()}):
            medians = race("roi_pool_contestants.py", pythons, workload, threads, _disagreement)
            for task, (peer, target) in _TARGETS.items():
                times = [f"{medians[n, task]:.2f}" if (n, task) in medians else "" for n in pythons]
                ratio = goal = ""
                if peers_python:
                    speedup = medians[peer, task] / medians["tfops", task]
                    ratio = f"{speedup:.1f}x {peer}"
                    goal = verdict(f"{target}x", speedup >= target) * (threads == usable_cores())
                limit = limit_cells(medians, task)
                rows.append([workload, str(threads), task, *times, ratio, goal, *limit])
    header = ["workload", "threads", "task", *pythons, "ratio", "target", *LIMIT_HEADER]
    print_table("ROI pooling, median milliseconds", header, rows)


def _disagreement(peer: str, ours: Any, theirs: Any) -> str:
    differing = np.count_nonzero(ours != theirs.transpose(0, 2, 3, 1))
    return f"{differing} of {ours.size} elements differ" * bool(differing)
