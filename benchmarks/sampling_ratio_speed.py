"""Times roi_align as its sampling ratio grows, while its bins cover the same pixels."""

from __future__ import annotations

import functools
import statistics
from typing import Any

from racing import take_turns
from report import print_table, verdict

_RATIOS = (2, 16, 128, 1024)
_SIDE, _POOLED = 16, 32
_MOST_GROWTH = 2


def run() -> None:
    import tensorflow as tf

    from tf_custom_ops import ops

    features, rois = tf.ones([1, _SIDE, _SIDE, 1]), tf.constant([[0.0, 0, 0, _SIDE - 1, _SIDE - 1]])

    def forward(ratio: int) -> Any:
        return ops.roi_align(features, rois, _POOLED, sampling_ratio=ratio)

    def both(ratio: int) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(features)
            pooled = forward(ratio)
        return tape.gradient(pooled, features)

    rows = []
    for task, call in {"forward": forward, "with gradient": both}.items():
        samples = take_turns({ratio: functools.partial(call, ratio) for ratio in _RATIOS}, 1)
        times = [statistics.median(samples[ratio]) for ratio in _RATIOS]
        growth = max(times) / times[0]
        goal = verdict(f"{_MOST_GROWTH}x", growth <= _MOST_GROWTH)
        rows.append([task, *(f"{time * 1e3:.3f}" for time in times), f"{growth:.1f}x", goal])
    title = "roi_align of one box by sampling ratio, median milliseconds"
    print_table(title, ["", *map(str, _RATIOS), "growth", "target"], rows)
