"""Times an edit up to its answer, beside the plain g++ recipe and PyTorch's load_inline."""

from __future__ import annotations

import json
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from build_speed import plain_build, run_step
from report import print_table, verdict

_OPS = Path(__file__).with_name("ops")
_SOURCES = {
    "plain": _OPS / "bin_mean_kernel.cc",
    "declared": Path(__file__).parent.parent / "examples" / "bin_mean.cc",
    "derived": Path(__file__).parent.parent / "examples" / "bin_mean.cc",
    "sampling": _OPS / "sampling.cc",
    "kernel": _OPS / "bin_mean_kernel.cc",
    "torch": _OPS / "bin_mean_torch.cc",
}
# The plain recipe cannot reload, so each of its samples is a new process.
_VERSIONS = {"plain": 1, "declared": 6, "derived": 6, "sampling": 6, "kernel": 6, "torch": 3}
_ROUNDS = 3


def run(peers: str | None) -> None:
    samples = defaultdict(list)
    for _ in range(_ROUNDS):
        for style in [style for style in _SOURCES if peers or style != "torch"]:
            with tempfile.TemporaryDirectory() as folder:
                python = peers if peers and style == "torch" else sys.executable
                seconds = json.loads(run_step([os.path.abspath(python), __file__, style], folder))
            for version, value in enumerate(seconds):
                samples[style, min(version, 2)].append(value)

    median = {key: statistics.median(values) for key, values in samples.items()}
    plain = median["plain", 0]
    rows = []
    for label, key, target in [
        ("plain recipe, any edit", ("plain", 0), None),
        ("TFOPS_OP, first op ever", ("declared", 0), 1),
        ("TFOPS_OP, first edit", ("declared", 1), 20),
        ("TFOPS_OP, later edits", ("declared", 2), 50),
        ("With a derived gradient, first op ever", ("derived", 0), None),
        ("With a derived gradient, first edit", ("derived", 1), 12),
        ("With a derived gradient, later edits", ("derived", 2), 12),
        ("The same for bilinear sampling, later edits", ("sampling", 2), 12),
        ("OpKernel, first op ever", ("kernel", 0), 1),
        ("OpKernel, first edit", ("kernel", 1), None),
        ("OpKernel, later edits", ("kernel", 2), 5),
        ("PyTorch, first op ever", ("torch", 0), None),
        ("PyTorch, later edits", ("torch", 2), None),
    ]:
        if key in median:
            ratio = plain / median[key]
            outcome = verdict(f"{target}x", ratio >= target) if target else ""
            rows.append([label, f"{median[key]:.2f}", f"{ratio:.1f}x", outcome])
    print_table(
        "BinMean from edit to answer, median seconds",
        ["", "seconds", "against plain", "target"],
        rows,
    )


def _builder(style: str) -> Callable[[str, int], Any]:
    """A function from source text to the op's answer for [[1, 3]]. Imports are not timed."""
    if style == "torch":
        import torch
        from torch.utils.cpp_extension import load_inline

        os.environ["TORCH_EXTENSIONS_DIR"] = os.getcwd()
        os.environ["PATH"] += f"{os.pathsep}{Path(sys.executable).parent}"  # For ninja.

        def with_torch(text: str, version: int) -> Any:
            name = f"version{version}"
            load_inline(
                name,
                text.replace("(NAMESPACE", f"({name}"),
                extra_cflags=["-O2"],
                is_python_module=False,
                no_implicit_headers=True,
            )
            return getattr(torch.ops, name).bin_mean(torch.tensor([[1.0, 3.0]]), 2)

        return with_torch

    import tensorflow as tf

    def with_tensorflow(text: str, version: int) -> Any:
        Path("op.cc").write_text(text)
        if style == "plain":
            library = tf.load_op_library(plain_build("op.cc"))
        else:
            import tf_custom_ops as tfops

            library = tfops.load("op.cc")
        return library.bin_mean([[1.0, 3.0]], width=2)

    return with_tensorflow


def _time_gradients(style: str) -> list[float]:
    """Each version multiplies the op by another factor, and so its gradient too."""
    import tensorflow as tf

    text = _SOURCES[style].read_text().replace("TFOPS_TYPES", "TFOPS_DIFFERENTIABLE")
    term = "sum / width" if style == "derived" else "weight * x(n, row, column, c)"
    x, seconds = tf.Variable([[1.0, 3.0]]), []
    for factor in range(2, 2 + _VERSIONS[style]):
        start = time.perf_counter()
        import tf_custom_ops as tfops

        Path("op.cc").write_text(text.replace(term, f"{factor} * {term}"))
        library = tfops.load("op.cc")
        with tf.GradientTape() as tape:
            if style == "derived":
                y = library.bin_mean(x, width=2)
            else:
                y = library.sample(x[None, :, :, None], tf.zeros([1, 1, 1, 2]))
        gradient = tape.gradient(y, x).numpy()
        seconds.append(time.perf_counter() - start)
        if gradient.tolist() != [[factor / 2] * 2]:
            raise SystemExit(f"The gradient of {style} times {factor} was {gradient}")
    return seconds


def _time_versions(style: str) -> list[float]:
    if style in ("derived", "sampling"):
        return _time_gradients(style)
    answer_of, text = _builder(style), _SOURCES[style].read_text()
    seconds = []
    for version in range(_VERSIONS[style]):
        start = time.perf_counter()
        answer = answer_of(text.replace("sum / width", f"sum / width + {version}"), version).numpy()
        seconds.append(time.perf_counter() - start)
        if answer.tolist() != [[2 + version]]:
            raise SystemExit(f"Version {version} of {style} gave {answer}")
    return seconds


if __name__ == "__main__":
    print(json.dumps(_time_versions(sys.argv[1])))
