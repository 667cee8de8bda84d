"""Times derived gradients beside a hand-written one, TensorFlow's own ops, XLA and Warp."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from derived_workloads import SOURCES
from report import print_table, verdict
from turns import race

from tf_custom_ops.toolchain.machine import usable_cores

# The task, the other contestant, and how many times as fast as that one we have to be.
_TARGETS = [
    ("forward", "underived", 0.95),
    ("gradient", "underived", 1 / 3),
    ("both", "graph", 3),
    ("both", "xla", 1),
    ("both", "warp", 1),
]


def _disagreement(name: str, ours: Any, theirs: Any) -> str:
    error = np.abs(ours - theirs).max() / np.abs(theirs).max()
    return "" if error < 1e-3 else f"they differ by {error:.2g} of the largest value"


def run(peers_python: str | None) -> None:
    rows = []
    for case in SOURCES:
        for threads in sorted({usable_cores(), 1}, reverse=True):
            # XLA sizes its own pool, so one thread is compared only with Warp and by hand.
            names = ["tfops", "underived", *["graph", "xla"] * (threads == usable_cores())]
            pythons = dict.fromkeys(names, sys.executable)
            if peers_python:
                pythons["warp"] = peers_python
            times = race("derived_contestants.py", pythons, case, threads, _disagreement)
            for task, other, target in _TARGETS:
                if (other, task) in times:
                    ours, theirs = times["tfops", task], times[other, task]
                    outcome = verdict(f"{target:.2f}x", theirs / ours >= target)
                    figures = [f"{ours:.1f}", other, f"{theirs:.1f}", f"{theirs / ours:.2f}x"]
                    rows.append([case, str(threads), task, *figures, outcome])
    header = ["", "threads", "task", "derived", "other", "its time", "speed-up", "target"]
    print_table("Derived gradients, median milliseconds", header, rows)
