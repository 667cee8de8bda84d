"""Times exported ops in ONNX Runtime and LiteRT, against TensorFlow and ONNX Runtime's RoiAlign."""

from __future__ import annotations

import functools
import importlib.util
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import detection_contestants
import numpy as np
from export_contestants import FILES, USERS_OPS, function_of, inputs_of
from report import print_table, verdict
from turns import race
from workloads import WORKLOADS

import tf_custom_ops as tfops
from tf_custom_ops.toolchain.machine import usable_cores

_STANDARD = "standard_operator"


def run() -> None:
    if not all(map(importlib.util.find_spec, ("tf2onnx", "onnxruntime", "ai_edge_litert"))):
        print("\nThe export benchmarks need the extras onnx and litert.")
        return

    rows = []
    for workload in WORKLOADS:
        for threads, times in _race(workload, ["onnx"], [_STANDARD]):
            speedup = times[_STANDARD] / times["onnx"]
            row = [f"{times[name]:.2f}" for name in ("onnx", _STANDARD, "tfops")]
            rows.append([workload, threads, *row, f"{speedup:.1f}x", verdict("8x", speedup >= 8)])
    header = ["workload", "threads", "ours", "its own", "ours in TensorFlow", "ratio", "target"]
    print_table("RoIAlign in ONNX Runtime, median milliseconds", header, rows)

    rows = []
    for workload in USERS_OPS:
        for threads, times in _race(workload, [*FILES], []):
            for format in FILES:
                ratio = times[format] / times["tfops"]
                row = [workload, threads, format, f"{times[format]:.3f}", f"{times['tfops']:.3f}"]
                rows.append([*row, f"{ratio:.2f}", verdict("1.2", ratio <= 1.2)])
    header = ["workload", "threads", "format", "exported", "tf.function", "ratio", "target"]
    print_table("A user's op, median milliseconds", header, rows)


def _race(
    workload: str, formats: Sequence[str], rivals: Sequence[str]
) -> Iterator[tuple[str, dict[str, float]]]:
    """For one thread and for all, yields their number and each contestant's milliseconds."""
    with tempfile.TemporaryDirectory() as folder:
        for format in formats:
            _export(workload, format, Path(folder, format))
        pythons = dict.fromkeys(["tfops", *formats, *rivals], sys.executable)
        compare = functools.partial(_disagreement, workload)
        for threads in sorted({1, usable_cores()}):
            times = race("export_contestants.py", pythons, f"{workload} {folder}", threads, compare)
            yield str(threads), {name: time for (name, _), time in times.items()}


def _export(workload: str, format: str, folder: Path) -> None:
    import tensorflow as tf

    inputs = inputs_of(workload)
    folder.mkdir()
    tfops.export(
        function_of(workload),
        folder / FILES[format],
        format=format,
        input_signature=[tf.TensorSpec(x.shape, name=f"x{i}") for i, x in enumerate(inputs)],
        library=True,
        samples=[tuple(inputs)],
    )


def _disagreement(workload: str, contestant: str, expected: Any, answer: Any) -> str:
    if contestant == _STANDARD:
        case = detection_contestants.Case.named(f"roi_align {workload}")
        return detection_contestants.disagreement(case, "onnxruntime", expected, answer)
    return "" if np.array_equal(expected, answer) else "the bits differ from TensorFlow's"
