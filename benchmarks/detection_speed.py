"""Times RoIAlign, position-sensitive pooling and deformable convolution beside their peers."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import NamedTuple

from detection_contestants import Case, disagreement
from limit import LIMIT_HEADER, limit_cells, times_the_limit
from report import print_table, verdict
from turns import race
from workloads import CROPS, WORKLOADS

from tf_custom_ops.toolchain.machine import usable_cores

_ALL = ("torchvision", "onnxruntime", "openvino", "crop_and_resize")
_TORCHVISION = _ALL[:1]
_WITH_GRADIENTS = ("torchvision", "crop_and_resize")
_Times = dict[tuple[str, str], float]


class _Target(NamedTuple):
    task: str
    peers: tuple[str, ...]
    speedup: float  # Over the fastest of the peers.
    of_limit: float = 0  # A time within this multiple of the limit meets the target too.


_RACES: list[tuple[str, Sequence[str], list[_Target]]] = [
    (
        "roi_align",
        [*WORKLOADS],
        [
            _Target("inference", _ALL, 10),
            _Target("inference", _TORCHVISION, 15),
            _Target("gradient", _TORCHVISION, 25),
        ],
    ),
    (
        "roi_align",
        [*CROPS],
        [_Target("inference", _ALL, 3), _Target("gradient", _WITH_GRADIENTS, 3)],
    ),
    (
        "multilevel_roi_align",
        ["fpn", "pyramid"],
        [_Target("inference", _TORCHVISION, 10), _Target("gradient", _TORCHVISION, 10)],
    ),
    (
        "ps_roi_pool",
        [*WORKLOADS],
        [_Target("inference", _TORCHVISION, 3), _Target("gradient", _TORCHVISION, 4, of_limit=1.5)],
    ),
    (
        "ps_roi_align",
        [*WORKLOADS],
        [_Target("inference", _TORCHVISION, 3), _Target("gradient", _TORCHVISION, 3)],
    ),
    (
        "deform_conv2d",
        [""],
        [
            _Target("inference", _TORCHVISION, 3.5),
            _Target("inference", _ALL[1:3], 1),
            _Target("gradient", _TORCHVISION, 10),
        ],
    ),
]


def run(peers_python: str | None) -> None:
    rows, box_rows, product_rows = [], [], []
    for op, workloads, targets in _RACES:
        rivals = {peer for target in targets for peer in target.peers if peers_python}
        pythons = {"tfops": sys.executable}
        for peer in filter(rivals.__contains__, _ALL):
            pythons[peer] = sys.executable if peer == "crop_and_resize" else str(peers_python)
        for name in (f"{op} {workload}".strip() for workload in workloads):
            compare = functools.partial(disagreement, Case.named(name))
            times = race("detection_contestants.py", pythons, name, usable_cores(), compare)
            rows += [[name, *_row(times, target)] for target in targets]
            if op == "roi_align":
                tasks = ("gradient op", "gradient", "with boxes")
                cells = [f"{times['tfops', task]:.2f}" for task in tasks]
                box_rows.append([name, *cells, *limit_cells(times, "with boxes")])
            if op == "deform_conv2d":
                product_rows = [_product_row(times, task) for task in ("inference", "gradient")]
    header = ["", "task", "tfops", *_ALL, "ratio", "target", *LIMIT_HEADER]
    print_table(f"Detection ops on {usable_cores()} threads, median milliseconds", header, rows)
    header = ["", "the features' op alone", "tape, features", "tape, boxes too", *LIMIT_HEADER]
    print_table("RoIAlign's gradient, median milliseconds", header, box_rows)
    header = ["task", "deform_conv2d", "tf.matmul", "ratio"]
    print_table("The convolution's matrix products, median milliseconds", header, product_rows)


def _row(times: _Times, target: _Target) -> list[str]:
    task, ours = target.task, times["tfops", target.task]
    theirs = {peer: times[peer, task] for peer in target.peers if (peer, task) in times}
    ratio = goal = ""
    if theirs:
        speedup = min(theirs.values()) / ours
        words = f"{target.speedup}x" + f", or {target.of_limit}x the limit" * bool(target.of_limit)
        is_met = speedup >= target.speedup or times_the_limit(times, task) <= target.of_limit
        ratio, goal = f"{speedup:.2f}x", verdict(words, is_met)
    cells = [f"{theirs[peer]:.1f}" if peer in theirs else "" for peer in _ALL]
    return [task, f"{ours:.2f}", *cells, ratio, goal, *limit_cells(times, task)]


def _product_row(times: _Times, task: str) -> list[str]:
    ours, product = times["tfops", task], times["tfops", f"{task} product"]
    return [task, f"{ours:.2f}", f"{product:.2f}", f"{ours / product:.2f}x"]
