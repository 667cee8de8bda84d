"""Times grid_sample beside PyTorch, ONNX Runtime and OpenVINO."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from limit import LIMIT_HEADER, limit_cells
from report import compared_row, print_table
from turns import race
from warping_contestants import PEERS

from tf_custom_ops.toolchain.machine import usable_cores

_TARGETS = {"photo": {"inference": 2, "gradient": 4}, "features": {"inference": 5, "gradient": 4}}


def _disagreement(_: str, ours: Any, theirs: Any) -> str:
    # The grid's gradient jumps at a pixel's centre, where a peer may round to the other side.
    share = np.mean(np.abs(ours - theirs) > 1e-4 * np.abs(ours).max())
    return "" if share <= (1e-4 if ours.shape[-1] == 2 else 0) else f"{share:.3%} of values differ"


def run(peers_python: str | None) -> None:
    peers = [peer.__name__ for peer in PEERS if peers_python]
    pythons, rows = {"tfops": sys.executable, **dict.fromkeys(peers, str(peers_python))}, []
    for workload, targets in _TARGETS.items():
        times = race("warping_contestants.py", pythons, workload, usable_cores(), _disagreement)
        for task, target in targets.items():
            cells = compared_row(times, task, peers, target)
            rows.append([workload, task, *cells, *limit_cells(times, task)])
    header = ["", "task", *pythons, "ratio", "target", *LIMIT_HEADER]
    print_table(f"grid_sample on {usable_cores()} threads, median milliseconds", header, rows)
