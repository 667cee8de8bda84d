"""Times a newcomer's first op, first built-in op and first check, beside one plain g++ build."""

from __future__ import annotations

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from build_speed import plain_build, run_step
from report import print_table, verdict

_EXAMPLE = Path(__file__).parent.parent / "examples" / "bin_mean.cc"
_BY_HAND = Path(__file__).with_name("ops") / "bin_mean_kernel.cc"
_TARGETS = {"first op": 0.6, "first roi_align": 0.4, "first check": 0.8}
_ROUNDS = 3


def run() -> None:
    rounds = []
    for _ in range(_ROUNDS):
        with tempfile.TemporaryDirectory() as folder:
            plain, ours = (run_step([sys.executable, __file__, way], folder) for way in _WAYS)
        rounds.append(json.loads(plain) | json.loads(ours))
    rows = [["plain g++", f"{statistics.median(one['plain'] for one in rounds):.1f}", "", ""]]
    for step, target in _TARGETS.items():
        seconds = statistics.median(one[step] for one in rounds)
        share = statistics.median(one[step] / one["plain"] for one in rounds)
        rows.append([step, f"{seconds:.1f}", f"{share:.2f}", verdict(str(target), share <= target)])
    header = ["", "seconds", "share of plain", "target"]
    print_table("In this order in one process, with an empty cache", header, rows)


def _plain() -> dict[str, float]:
    import tensorflow as tf

    began = time.perf_counter()
    answer = tf.load_op_library(plain_build(str(_BY_HAND))).bin_mean([[1.0, 3.0]], width=2)
    _require(answer.numpy().tolist() == [[2.0]])
    return {"plain": time.perf_counter() - began}


def _ours() -> dict[str, float]:
    import tensorflow as tf

    times = [time.perf_counter()]
    import tf_custom_ops as tfops

    bin_mean = tfops.load(_EXAMPLE).bin_mean
    _require(bin_mean([[1.0, 3.0]], width=2).numpy().tolist() == [[2.0]])
    times.append(time.perf_counter())

    pooled = tfops.ops.roi_align(tf.ones([1, 8, 8, 1]), [[0, 1, 1, 5, 5]], 1)
    _require(pooled.numpy().item() == 1)
    times.append(time.perf_counter())

    tfops.gradient(bin_mean)(lambda _, dy: tf.repeat(dy / 2, 2, axis=1))
    report = tfops.check(bin_mean, tf.reshape(tf.range(12.0), [3, 4]), 2)
    times.append(time.perf_counter())
    _require({row.name for row in report if row.status != "passed"} == {"reference", "xla", "gpu"})
    return {step: end - start for step, start, end in zip(_TARGETS, times, times[1:])}


def _require(is_right: bool) -> None:
    if not is_right:
        raise SystemExit("A step gave a wrong answer")


_WAYS = {"plain": _plain, "ours": _ours}

if __name__ == "__main__":
    print(json.dumps(_WAYS[sys.argv[1]]()))
