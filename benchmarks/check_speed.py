"""Times tfops.check with its default checks, beside `import tensorflow`."""

from __future__ import annotations

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from build_speed import run_step
from report import print_table, verdict

_EXAMPLE = Path(__file__).parent.parent / "examples" / "bin_mean.cc"
_ROUNDS = 5
_TARGET = 4


def run() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for op in ("BinMean", "roi_pool"):
            # The first round builds the op and the probe.
            command = [sys.executable, __file__, op]
            rounds = [json.loads(run_step(command, folder)) for _ in range(_ROUNDS + 1)][1:]
            for step in ("first check", "later check", "check_gradient"):
                ratio = statistics.median(one[step] / one["import"] for one in rounds)
                medians = [
                    statistics.median(one[key] for one in rounds) for key in (step, "import")
                ]
                outcome = verdict(f"{_TARGET}x", ratio <= _TARGET) if step == "first check" else ""
                rows.append([op, step, *(f"{s:.2f}" for s in medians), f"{ratio:.2f}x", outcome])
    print_table(
        "Checks of a small sample, median seconds",
        ["op", "", "seconds", "import tensorflow", "ratio", "target"],
        rows,
    )


def _time_in_this_process(op: str) -> dict[str, float]:
    began = time.perf_counter()
    import tensorflow as tf

    seconds = {"import": time.perf_counter() - began}
    import numpy as np

    import tf_custom_ops as tfops
    from tf_custom_ops.loading.enabling_xla import find_bridge

    rng = np.random.default_rng(0)
    arguments: tuple[Any, ...]
    if op == "BinMean":
        function = tfops.load(_EXAMPLE).bin_mean
        tfops.gradient(function)(lambda _, dy: tf.repeat(dy / 2, 2, axis=1))
        arguments = function, rng.random((3, 4), np.float32), 2
        reference: Any = lambda x, width: x.reshape(3, 2, width).mean(2)  # noqa: E731
    else:
        tfops.ops.load()
        boxes = np.array([[0, 0, 0, 3, 3], [1, 1, 2, 5, 5]], np.float32)
        arguments, reference = (
            (tfops.ops.roi_pool, rng.random((2, 6, 6, 3), np.float32), boxes, 2),
            None,
        )

    find_bridge()  # Without its bridge, the xla check would be skipped.
    for step in ("first check", "later check"):
        began = time.perf_counter()
        report = tfops.check(*arguments, reference=reference)
        seconds[step] = time.perf_counter() - began
        may_skip = {"gpu"} if reference else {"gpu", "reference"}
        skipped = {result.name for result in report if result.status == "skipped"}
        if {result.name for result in report if result.status != "passed"} != skipped & may_skip:
            raise SystemExit(f"Not every check ran and passed:\n{report}")
    began = time.perf_counter()
    tfops.check_gradient(*arguments)
    return {**seconds, "check_gradient": time.perf_counter() - began}


if __name__ == "__main__":
    print(json.dumps(_time_in_this_process(sys.argv[1])))
