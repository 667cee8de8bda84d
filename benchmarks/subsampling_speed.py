"""Times farthest point sampling beside fpsample, and voxel subsampling beside TensorFlow's ops."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from limit import LIMIT_HEADER, limit_cells
from report import compared_row, print_table
from turns import race

from tf_custom_ops.toolchain.machine import usable_cores

_TARGETS = {"objects": 4, "scene": 1.5}


def _disagreement(name: str, ours: Any, theirs: Any) -> str:
    if ours.shape != theirs.shape:
        return f"the shapes are {ours.shape} and {theirs.shape}"
    if name == "fpsample":  # It takes two points that are equally far in the other order.
        ours, theirs = np.sort(ours), np.sort(theirs)
    tolerance = 1e-4 if ours.dtype.kind == "f" else 0
    wrong = np.count_nonzero(~np.isclose(ours, theirs, rtol=0, atol=tolerance))
    return f"{wrong} of {ours.size} values differ" if wrong else ""


def _race(case: str, peers: dict[str, str]) -> dict[tuple[str, str], float]:
    pythons = {"tfops": sys.executable, **peers}
    return race("subsampling_contestants.py", pythons, case, usable_cores(), _disagreement)


def run(peers_python: str | None) -> None:
    unit = f"on {usable_cores()} threads, median milliseconds"
    peers, rows = {"fpsample": peers_python} if peers_python else {}, []
    for workload, target in _TARGETS.items():
        times = _race(f"farthest {workload}", peers)
        cells = compared_row(times, "forward", [*peers], target)
        rows.append([workload, *cells, *limit_cells(times, "forward")])
    header = ["", "tfops", *peers, "ratio", "target", *LIMIT_HEADER]
    print_table(f"Farthest point sampling {unit}", header, rows)

    rows = []
    for workload in _TARGETS:
        times = _race(f"voxels {workload}", {"composed": sys.executable})
        for task in ("forward", "with gradient"):
            ours, theirs = times["tfops", task], times["composed", task]
            cells = [f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.2f}x"]
            rows.append([workload, task, *cells, *limit_cells(times, task)])
    header = ["", "task", "tfops", "composed", "ratio", *LIMIT_HEADER]
    print_table(f"Voxel subsampling {unit}", header, rows)
