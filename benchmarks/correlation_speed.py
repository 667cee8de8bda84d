"""Times the correlation beside two compositions of TensorFlow's ops, with and without XLA."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from correlation_contestants import CASES, CONTESTANTS
from limit import LIMIT_HEADER, limit_cells
from report import compared_row, print_table
from turns import race

from tf_custom_ops.toolchain.machine import usable_cores

_TARGET = 5


def _disagreement(_: str, ours: Any, theirs: Any) -> str:
    error = np.abs(ours - theirs).max()
    return "" if error < 1e-5 else f"the results differ by {error}"


def run() -> None:
    pythons, rows = dict.fromkeys(CONTESTANTS, sys.executable), []
    for case in CASES:
        times = race("correlation_contestants.py", pythons, case, usable_cores(), _disagreement)
        for task in ("inference", "gradient"):
            cells = compared_row(times, task, [*CONTESTANTS][1:], _TARGET)
            rows.append([case, task, *cells, *limit_cells(times, task)])
    header = ["", "task", *CONTESTANTS, "ratio", "target", *LIMIT_HEADER]
    print_table(f"Correlation on {usable_cores()} threads, median milliseconds", header, rows)
