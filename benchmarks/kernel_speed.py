"""Times ROI pooling beside its peers. Each runs in a process of its own, and they take turns."""

from __future__ import annotations

import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from report import print_table, verdict
from workloads import WORKLOADS

from tf_custom_ops.toolchain.machine import usable_cores

_PEERS = ("openvino", "onnxruntime", "torchvision")
_TARGETS = {
    "inference": ("openvino", 3),
    "training": ("torchvision", 20),
    "gradient": ("torchvision", 5),
}
_ROUNDS = 9
_SETTLE_SECONDS = 0.05  # Lets the last contestant's threads stop spinning.


def run(peers_python: str | None) -> None:
    pythons = {"tfops": sys.executable, "write_only": sys.executable}
    if peers_python:
        pythons.update(dict.fromkeys(_PEERS, peers_python))
    rows = []
    for workload in WORKLOADS:
        for threads in sorted({1, usable_cores()}):
            medians = _race(pythons, workload, threads)
            for task, (peer, target) in _TARGETS.items():
                times = [f"{medians[n, task]:.1f}" if (n, task) in medians else "" for n in pythons]
                ratio = goal = ""
                if peers_python:
                    speedup = medians[peer, task] / medians["tfops", task]
                    ratio = f"{speedup:.1f}x {peer}"
                    goal = verdict(f"{target}x", speedup >= target) * (threads == usable_cores())
                rows.append([workload, str(threads), task, *times, ratio, goal])
    header = ["workload", "threads", "task", *pythons, "ratio", "target"]
    print_table("ROI pooling, median milliseconds", header, rows)


def _race(pythons: dict[str, str], workload: str, threads: int) -> dict[tuple[str, str], float]:
    script = Path(__file__).with_name("contestants.py")
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        workers = {
            name: stack.enter_context(
                subprocess.Popen(
                    [python, script, name, workload, str(threads), folder],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for name, python in pythons.items()
        }
        turns = [(name, task) for name in workers for task in _reply(name, workers[name])]
        for name, task in turns:
            if name in _PEERS:
                _compare_answers(Path(folder), name, task)

        samples: dict[tuple[str, str], list[float]] = defaultdict(list)
        for name, task in turns * _ROUNDS:
            time.sleep(_SETTLE_SECONDS)
            print(task, file=workers[name].stdin, flush=True)
            samples[name, task] += _reply(name, workers[name])
    return {turn: 1000 * statistics.median(seconds) for turn, seconds in samples.items()}


def _reply(name: str, worker: subprocess.Popen[str]) -> Any:
    line = worker.stdout.readline() if worker.stdout else ""
    if not line:
        raise SystemExit(f"{name} stopped; its error is above")
    return json.loads(line)


def _compare_answers(folder: Path, peer: str, task: str) -> None:
    paths = [folder / f"{name}-{task}.npy" for name in ("tfops", peer)]
    ours, theirs = map(np.load, paths)
    paths[1].unlink()  # Or writing it to disk would compete with the timing.
    if differing := np.count_nonzero(ours != theirs):
        raise SystemExit(f"{task}: {differing} of {ours.size} elements differ from {peer}'s")
