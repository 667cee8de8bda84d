"""Times roi_align under XLA against the same tf.function without it, and an eager call."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from racing import compare
from report import print_table, verdict
from workloads import POOLED, SAMPLING_RATIO, WORKLOADS, Workload

import tf_custom_ops as tfops


def run() -> None:
    import tensorflow as tf

    rows = []
    for name, workload in WORKLOADS.items():
        arrays = workload.features(), workload.rois(), workload.output_gradient()
        inputs = [*map(tf.constant, arrays)]
        for step, function in _steps(workload).items():
            eager, traced, compiled = (
                functools.partial(_finished, form, inputs)
                for form in (
                    function,
                    tf.function(function),
                    tf.function(function, jit_compile=True),
                )
            )
            *times, ratio = compare(compiled, traced, 8)
            *_, over_eager = compare(compiled, eager, 4)
            row = [name, step, *(f"{seconds * 1e3:.2f}" for seconds in times), f"{ratio:.2f}"]
            rows.append([*row, verdict("1.15", ratio <= 1.15), f"{over_eager:.2f}"])
    header = ["workload", "step", "under XLA", "without", "ratio", "target", "over eager"]
    print_table("roi_align, median milliseconds", header, rows)


def _steps(workload: Workload) -> dict[str, Callable[..., Any]]:
    import tensorflow as tf

    def forward(features: Any, rois: Any, _: Any) -> Any:
        return tfops.ops.roi_align(features, rois, POOLED, workload.scale, SAMPLING_RATIO)

    def training(features: Any, rois: Any, dy: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(features)
            y = forward(features, rois, dy)
        return y, tape.gradient(y, features, dy)  # Without y, a graph would skip the op.

    return {"forward": lambda *inputs: [forward(*inputs)], "with gradient": training}


def _finished(function: Callable[..., Any], inputs: list[Any]) -> Any:
    results = function(*inputs)
    for result in results:
        memoryview(result)  # Waits for the result, without copying it.
    return results[-1]
