"""Measures the detection ops' scratch memory, and their growth with the boxes or the batch."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from detection_contestants import Case, tfops_function
from peak_memory import FACTORS, LINEAR, measure_each, measure_in_child
from report import print_table, verdict
from workloads import convolution_inputs

# Each case has a dtype and names the size that grows. A larger batch has more boxes too.
_CASES = [
    ("roi_align vgg", "float32", "boxes"),
    ("roi_align vgg", "float16", "batch"),
    ("roi_align fpn", "float32", "boxes"),
    ("multilevel_roi_align pyramid", "float32", "boxes"),
    ("ps_roi_pool vgg", "float32", "boxes"),
    ("ps_roi_align vgg", "float16", "batch"),
    ("ps_roi_align fpn", "float32", "boxes"),
    ("deform_conv2d", "float32", "batch"),
    ("deform_conv2d", "float16", "batch"),
]
_UNSEEN_BYTES = 2 << 20  # One huge page.


def run() -> None:
    rows = []
    for name, dtype, grown in _CASES:
        for task, (small, large) in measure_in_child(__file__, name, dtype, grown).items():
            shares = [size["extra"] / (size["inputs"] + size["outputs"]) for size in (small, large)]
            goal = verdict("10%", max(shares) < 0.1)
            if name == "deform_conv2d":
                goal = verdict("no growth", large["extra"] <= small["extra"] + _UNSEEN_BYTES)
            growth = large["seconds"] / small["seconds"]
            extras = [
                f"{size['extra'] / 1e6:.1f} MB, {share:.1%}"
                for size, share in zip((small, large), shares)
            ]
            time = [f"{growth:.1f}x", verdict("linear", growth <= LINEAR)]
            rows.append([f"{name} {dtype} {task}", grown, *extras, goal, *time])
    header = ["", "10x the", "extra", "extra at 10x", "target", "time at 10x", "target"]
    print_table("Peak memory beyond inputs and outputs, and as a share of both", header, rows)


def _grown(case: Case, grown: str, factor: int) -> Case:
    images = factor if grown == "batch" else 1
    levels = [
        replace(
            level, boxes=level.boxes * factor, shape=(level.shape[0] * images, *level.shape[1:])
        )
        for level in case.levels
    ]
    return replace(case, levels=levels)


def _tasks(case: Case, dtype: str, images: int) -> tuple[dict[str, Callable[[], Any]], int, int]:
    """Returns the tasks, and the bytes that each task reads."""
    import tensorflow as tf

    arrays = case.sources() if case.levels else convolution_inputs(images).values()
    sources = [tf.constant(array.astype(dtype)) for array in arrays]
    function = tfops_function(case, tf.constant(case.rois()) if case.levels else None)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(sources)
        result = function(*sources)
    tasks = {
        "inference": lambda: [function(*sources)],
        "gradient": lambda: tape.gradient(result, sources, result),
    }
    # A ROI op's gradient reads only the shape of the features.
    forward, upstream = sum(x.numpy().nbytes for x in sources), result.numpy().nbytes
    return tasks, forward, upstream + (0 if case.levels else forward)


def _measure(name: str, dtype: str, grown: str) -> dict[str, list[dict[str, float]]]:
    sizes = [_tasks(_grown(Case.named(name), grown, factor), dtype, factor) for factor in FACTORS]
    results = measure_each([tasks for tasks, _, _ in sizes])
    for i, (_, forward, backward) in enumerate(sizes):
        results["inference"][i]["inputs"], results["gradient"][i]["inputs"] = forward, backward
    return results


if __name__ == "__main__":
    print(json.dumps(_measure(*sys.argv[1:])))
