"""Times plain loops as they are built by default, beside -O3 -march=native and in 16-bit types."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from racing import take_turns, times_and_ratio
from report import print_table, verdict

import tf_custom_ops as tfops
from tf_custom_ops.toolchain.flags import FOR_OWN_CODE

_SOURCE = Path(__file__).with_name("ops") / "loops.cc"
# This is the compiler's best. It fuses multiplications with additions, which changes the rounding.
_NATIVE = ["-O3", "-march=native", "-ffp-contract=fast", "-ftree-slp-vectorize"]
_O2 = list(FOR_OWN_CODE)
_SHAPES: dict[str, list[tuple[int, ...]]] = {
    "polynomial": [(1_000_000,)],
    "blend": [(1_000_000,)] * 2,
    "blur": [(1000, 1000)],
    "row_norms": [(1000, 1000)],
}
_SECONDS = 1.5


def run() -> None:
    import tensorflow as tf

    default, native = tfops.load(_SOURCE), tfops.load(_SOURCE, cflags=_NATIVE)
    rng, rows = np.random.default_rng(0), []
    for name, shapes in _SHAPES.items():
        inputs = [tf.constant(rng.uniform(-1, 1, shape), tf.float32) for shape in shapes]
        ours = functools.partial(getattr(default, name), *inputs)
        theirs = functools.partial(getattr(native, name), *inputs)
        rows.append([name, "float32", "-march=native", *_compared(ours, theirs, 1.25)])
        for dtype in (tf.float16, tf.bfloat16):
            short = functools.partial(ours.func, *(tf.cast(x, dtype) for x in inputs))
            rows.append([name, dtype.name, "float32", *_compared(short, ours, 2)])
    x = tf.constant(rng.uniform(-1, 1, _SHAPES["polynomial"][0]), tf.float32)
    now, at_o2 = (
        _gradient(lib.polynomial, x) for lib in (default, tfops.load(_SOURCE, cflags=_O2))
    )
    rows.append(["polynomial's gradient", "float32", "-O2", *_compared(now, at_o2, 1)])
    header = ["loop", "dtype", "compared with", "time", "its time", "ratio", "target"]
    print_table("Plain loops over a million elements, median microseconds", header, rows)


def _gradient(op: Callable[[Any], Any], x: Any) -> Callable[[], Any]:
    import tensorflow as tf

    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        y = op(x)
    return lambda: tape.gradient(y, x)


def _compared(ours: Callable[[], Any], theirs: Callable[[], Any], target: float) -> Sequence[str]:
    found = ours().numpy()
    tolerance = 1e-5 if found.dtype == np.float32 else 0.05
    np.testing.assert_allclose(found.astype(np.float32), theirs(), tolerance, tolerance)
    *times, ratio = times_and_ratio(take_turns({0: ours, 1: theirs}, _SECONDS))
    outcome = verdict(str(target), ratio <= target)
    return [*(f"{seconds * 1e6:.0f}" for seconds in times), f"{ratio:.2f}", outcome]
