"""Times RoIAlign, position-sensitive pooling and deformable convolution beside their peers."""

from __future__ import annotations

import functools
import sys

from detection_contestants import Case, disagreement
from report import print_table, verdict
from turns import race

from tf_custom_ops.toolchain.machine import usable_cores

_ALL = ("torchvision", "onnxruntime", "openvino", "crop_and_resize")
_TORCHVISION = _ALL[:1]
# For each op: its workloads, and each task's target speed-up over the fastest of the named peers.
_TARGETS: dict[str, tuple[list[str], list[tuple[str, tuple[str, ...], float]]]] = {
    "roi_align": (
        ["vgg", "fpn"],
        [("inference", _ALL, 10), ("inference", _TORCHVISION, 15), ("gradient", _TORCHVISION, 25)],
    ),
    "multilevel_roi_align": (
        ["fpn", "pyramid"],
        [("inference", _TORCHVISION, 10), ("gradient", _TORCHVISION, 10)],
    ),
    **{
        op: (["vgg", "fpn"], [("inference", _TORCHVISION, 3), ("gradient", _TORCHVISION, 3)])
        for op in ("ps_roi_pool", "ps_roi_align")
    },
    "deform_conv2d": (
        [""],
        [
            ("inference", _TORCHVISION, 3.5),
            ("inference", _ALL[1:3], 1),
            ("gradient", _TORCHVISION, 10),
        ],
    ),
}


def run(peers_python: str | None) -> None:
    rows, box_rows = [], []
    for op, (workloads, targets) in _TARGETS.items():
        rivals = {peer for _, peers, _ in targets for peer in peers if peers_python}
        pythons = {"tfops": sys.executable}
        for peer in filter(rivals.__contains__, _ALL):
            pythons[peer] = sys.executable if peer == "crop_and_resize" else str(peers_python)
        for name in (f"{op} {workload}".strip() for workload in workloads):
            compare = functools.partial(disagreement, Case.named(name))
            times = race("detection_contestants.py", pythons, name, usable_cores(), compare)
            for task, peers, target in targets:
                ours = times["tfops", task]
                row = [
                    f"{times[peer, task]:.1f}" if peer in rivals & {*peers} else "" for peer in _ALL
                ]
                ratio = goal = ""
                if rivals:
                    speedup = min(times[peer, task] for peer in peers) / ours
                    ratio, goal = f"{speedup:.2f}x", verdict(f"{target}x", speedup >= target)
                rows.append([name, task, f"{ours:.2f}", *row, ratio, goal])
            if op == "roi_align":
                tasks = ("gradient op", "gradient", "with boxes")
                box_rows.append([name, *(f"{times['tfops', task]:.2f}" for task in tasks)])
    header = ["", "task", "tfops", *_ALL, "ratio", "target"]
    print_table(f"Detection ops on {usable_cores()} threads, median milliseconds", header, rows)
    header = ["", "the features' op alone", "tape, features", "tape, boxes too"]
    print_table("RoIAlign's gradient, median milliseconds", header, box_rows)
