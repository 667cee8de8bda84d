"""Times the searches for neighbours beside k-d tree libraries, and measures how they grow."""

from __future__ import annotations

import json
import sys
from typing import Any

from limit import LIMIT_HEADER, limit_cells, tasks_with_limits
from neighbours_contestants import PEERS, disagreement, tfops_tasks
from peak_memory import FACTORS, measure_each, measure_in_child
from point_workloads import WORKLOADS, scene
from report import compared_row, print_table, verdict
from turns import race

from tf_custom_ops.toolchain.machine import usable_cores

_SPEEDUP, _TIME_GROWTH, _MEMORY_GROWTH = 2, 15, 10
_SCENE_POINTS = 100_000


def run(peers_python: str | None) -> None:
    peers = [peer.__name__ for peer in PEERS if peers_python]
    pythons = {"tfops": sys.executable, **dict.fromkeys(peers, str(peers_python))}
    rows = []
    for workload in WORKLOADS:
        times = race("neighbours_contestants.py", pythons, workload, usable_cores(), disagreement)
        for task in tasks_with_limits(times):
            cells = compared_row(times, task, peers, _SPEEDUP)
            rows.append([f"{task} {workload}", *cells, *limit_cells(times, task)])
    title = f"Neighbours on {usable_cores()} threads, with the trees' building, median milliseconds"
    print_table(title, ["", *pythons, "ratio", "target", *LIMIT_HEADER], rows)
    _print_growth()


def _print_growth() -> None:
    rows = []
    for task, (small, large) in measure_in_child(__file__).items():
        row = [task]
        for key, unit, most in [("seconds", 1e-3, _TIME_GROWTH), ("peak", 1e6, _MEMORY_GROWTH)]:
            growth = large[key] / small[key]
            row += [f"{small[key] / unit:.1f}", f"{large[key] / unit:.1f}", f"{growth:.1f}x"]
            row.append(verdict(f"{most}x", round(growth, 1) <= most))
        rows.append(row)
    columns = ["at 10x", "growth", "target"]
    title = "Neighbours in `scene`, and with ten times its points"
    print_table(title, ["", "ms", *columns, "peak MB", *columns], rows)


def _measure_growth() -> Any:
    sizes = [[scene(seed, factor * _SCENE_POINTS) for seed in (0, 1)] for factor in FACTORS]
    tasks = [tfops_tasks(*clouds) for clouds in sizes]
    for task in tasks[0].values():
        task()  # Loading the library frees memory, which would hide some of the peak.
    return measure_each(tasks)


if __name__ == "__main__":
    print(json.dumps(_measure_growth()))
