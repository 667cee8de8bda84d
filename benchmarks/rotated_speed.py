"""Times the overlap of rotated boxes beside torchvision, and their suppression beside OpenVINO."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from limit import LIMIT_HEADER, limit_cells
from report import compared_row, print_table
from rotated_contestants import PEERS
from turns import race

from tf_custom_ops.toolchain.machine import usable_cores

_TARGETS = {"box_iou_rotated": 20, "nms_rotated": 10}


def _disagreement(_: str, ours: Any, theirs: Any) -> str:
    if ours.ndim == 1:
        return "" if np.array_equal(ours, theirs) else "other boxes are selected"
    error = np.abs(ours - theirs).max()
    return "" if error < 1e-3 else f"the overlaps differ by {error}"


def run(peers_python: str | None) -> None:
    peers = [peer.__name__ for peer in PEERS if peers_python]
    pythons = {"tfops": sys.executable, **dict.fromkeys(peers, str(peers_python))}
    times = race("rotated_contestants.py", pythons, "boxes", usable_cores(), _disagreement)
    rows = [
        [task, *compared_row(times, task, peers, goal), *limit_cells(times, task)]
        for task, goal in _TARGETS.items()
    ]
    header = ["", *pythons, "ratio", "target", *LIMIT_HEADER]
    print_table(f"Rotated boxes on {usable_cores()} threads, median milliseconds", header, rows)
