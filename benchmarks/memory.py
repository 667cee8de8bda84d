"""Measures ROI pooling's memory beyond its inputs and outputs, and its growth with the boxes."""

from __future__ import annotations

import dataclasses
import json
import sys
from collections.abc import Callable
from typing import Any

from peak_memory import FACTORS, LINEAR, measure_each, measure_in_child
from report import print_table, verdict
from workloads import POOLED, WORKLOADS, Workload


def run() -> None:
    rows = []
    for workload, dtype in (("vgg", "float32"), ("fpn", "float32"), ("vgg", "float16")):
        results = measure_in_child(__file__, workload, dtype)
        for task, (small, large) in results.items():
            shares = [size["extra"] / size["outputs"] for size in (small, large)]
            time_growth = large["seconds"] / small["seconds"]
            memory_growth = large["peak"] / small["peak"]
            rows.append(
                [
                    f"{workload} {dtype} {task}",
                    *(f"{share:.1%}" for share in shares),
                    verdict("10%", max(shares) < 0.1),
                    *(f"{growth:.1f}x" for growth in (time_growth, memory_growth)),
                    verdict("linear", max(time_growth, memory_growth) <= LINEAR),
                ]
            )
    header = ["", "extra", "extra at 10x", "target", "time at 10x", "peak at 10x", "target"]
    print_table("Peak memory beyond inputs and outputs, as a share of the outputs", header, rows)


def _tasks(workload: Workload, dtype: str) -> dict[str, Callable[[], Any]]:
    """These call the raw ops, because roi_pool does not return the argmax that training writes."""
    import tensorflow as tf

    from tf_custom_ops import ops

    library = ops.load()
    features = tf.constant(workload.features().astype(dtype))
    rois, scale, size = tf.constant(workload.rois()), workload.scale, (POOLED, POOLED)

    def pool(with_argmax: bool) -> Any:
        return library.tf_ops_roi_pool(features, rois, scale, *size, with_argmax, tf.uint16)

    pooled, argmax = pool(with_argmax=True)
    return {
        "inference": lambda: pool(with_argmax=False),
        "training": lambda: pool(with_argmax=True),
        "gradient": lambda: [
            library.tf_ops_roi_pool_grad(workload.shape, rois, argmax, pooled, scale, *size)
        ],
    }


def _measure(workload: Workload, dtype: str) -> dict[str, list[dict[str, float]]]:
    sizes = [
        _tasks(dataclasses.replace(workload, boxes=workload.boxes * factor), dtype)
        for factor in FACTORS
    ]
    return measure_each(sizes)


if __name__ == "__main__":
    print(json.dumps(_measure(WORKLOADS[sys.argv[1]], sys.argv[2])))
