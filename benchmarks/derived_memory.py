"""The peak memory of a derived gradient, beside the size of the op's inputs and outputs."""

from __future__ import annotations

import json
import sys

import numpy as np
from derived_workloads import SOURCES, inputs_of, output_gradient
from peak_memory import measure_in_child, measure_once
from report import print_table, verdict

_THREADS = 2
_TARGET = 4


def run() -> None:
    rows = []
    for case in ("sample", "soft_dtw", "chamfer", "chamfer, a quarter of the points"):
        found = measure_in_child(__file__, case)
        ratio = found["peak"] / found["tensors"]
        figures = [f"{found[key] / 1e6:.1f}" for key in ("tensors", "peak")]
        outcome = verdict(f"{_TARGET}x", ratio <= _TARGET)
        rows.append([case, *figures, f"{ratio:.1f}x", outcome, f"{found['seconds']:.2f}"])
    header = ["", "inputs and outputs", "peak", "ratio", "target", "seconds"]
    print_table(f"A derived gradient on {_THREADS} threads, MB with its results", header, rows)


def _measure(case: str) -> dict[str, float]:
    """Measures the first large call, since a library keeps some of its tapes for the next."""
    import tensorflow as tf

    import tf_custom_ops as tfops

    tf.config.threading.set_intra_op_parallelism_threads(_THREADS)
    if case in SOURCES:
        function, arrays = getattr(tfops.load(SOURCES[case]), case), inputs_of(case)
    else:
        function = tfops.load(SOURCES["nearest"]).chamfer
        points = 4096 if case == "chamfer" else 1024
        arrays = [*np.random.default_rng(0).random([2, 32, points, 3], np.float32)]

    def measure(inputs: list[tf.Tensor]) -> dict[str, float]:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = tf.nest.flatten(function(*inputs))
        weights = [tf.constant(output_gradient(y.shape)) for y in outputs]
        found = measure_once(lambda: tape.gradient(outputs, inputs, weights))
        return {**found, "tensors": sum(tensor.numpy().nbytes for tensor in [*inputs, *outputs])}

    measure(
        [tf.constant(array[:2, :2]) for array in arrays]
    )  # This loads the code and starts threads.
    return measure([*map(tf.constant, arrays)])


if __name__ == "__main__":
    print(json.dumps(_measure(sys.argv[1])))
