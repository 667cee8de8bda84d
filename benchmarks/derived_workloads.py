"""The inputs and the sources on which derived gradients are measured."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

_OPS = Path(__file__).with_name("ops")
SOURCES = {
    "sample": _OPS / "sampling.cc",
    "nearest": _OPS / "nearest.cc",
    "search": _OPS / "nearest.cc",
    "soft_dtw": _OPS.parent.parent / "examples" / "soft_dtw.cc",
}


def inputs_of(case: str) -> list[Any]:
    rng = np.random.default_rng(0)
    if case == "sample":
        arrays = [rng.normal(size=[1, 128, 128, 32]), rng.uniform(-1, 1, [1, 256, 256, 2])]
        # At a whole pixel the function has a kink, where the contestants' conventions differ.
        arrays[1] = (np.floor(arrays[1] * 2**16) + 0.5) / 2**16
    elif case == "soft_dtw":
        arrays = [rng.random([64, 128, 128])]
    else:
        arrays = [*rng.normal(size=[2, 1, 2048, 3])]
    return [array.astype(np.float32) for array in arrays]


def output_gradient(shape: Any) -> Any:
    return np.random.default_rng(1).random(tuple(shape), dtype=np.float32)
