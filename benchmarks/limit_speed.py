"""Times kernels beside the time to read their inputs and write their outputs once."""

from __future__ import annotations

import sys

from limit import LIMIT_HEADER, limit_cells, limit_verdict, tasks_with_limits
from report import print_table
from turns import race
from workloads import WORKLOADS

from tf_custom_ops.toolchain.machine import usable_cores

# How many times the limit roi_pool and roi_align may take on `vgg` and `fpn`.
_TARGETS = {("float32", "gradient"): 1.5, ("bfloat16", "forward"): 2, ("bfloat16", "gradient"): 3}


def run() -> None:
    times = race("limit_contestants.py", {"tfops": sys.executable}, "all", usable_cores())
    rows = []
    for task in tasks_with_limits(times):
        op, workload, dtype, step = task.split()
        has_target = op in ("roi_pool", "roi_align") and workload in WORKLOADS
        target = _TARGETS.get((dtype, step)) if has_target else None
        goal = limit_verdict(times, task, target) if target else ""
        cells = [f"{times['tfops', task]:.3f}", *limit_cells(times, task), goal]
        rows.append([f"{op} {workload}", dtype, step, *cells])
    title = f"Kernels beside their limits on {usable_cores()} threads, median milliseconds"
    print_table(title, ["", "type", "task", "tfops", *LIMIT_HEADER, "target"], rows)
