"""Times the cost of eager calls, and the timed Shard beside fixed costs."""

from __future__ import annotations

import functools
import inspect
import statistics
from pathlib import Path

from racing import compare, fastest
from report import print_table, verdict

import tf_custom_ops as tfops

_OPS = Path(__file__).with_name("ops")
_EXAMPLE = Path(__file__).parent.parent / "examples" / "bin_mean.cc"
_UNITS = [10**power for power in range(1, 8)]
# A step takes 1 to 2 ns. The close spacing puts some cases near where threads start to pay.
_STEPS = [1, 10, 30, 100, 300, 1000, 3000, 10_000, 1_000_000]
_MOST_STEPS_IN_ALL = 10**8
_FIXED_COSTS = [0, *(factor * 10**power for power in range(7) for factor in (1, 3))]
_TIMED = -1


def run() -> None:
    _tiny_call()
    _tiny_builtin_call()
    _shard_costs()


def _tiny_call() -> None:
    import tensorflow as tf

    declared = tfops.load(_EXAMPLE)
    by_hand = tfops.load_inline(
        (_OPS / "bin_mean_kernel.cc").read_text().replace('"BinMean"', '"ByHand"')
    )
    x = tf.reshape(tf.range(32.0), [4, 8])
    *times, ratio = compare(lambda: declared.bin_mean(x, 4), lambda: by_hand.by_hand(x, 4), 10)
    row = [*(f"{t * 1e6:.2f}" for t in times), f"{ratio:.3f}", verdict("1.10", ratio <= 1.1)]
    print_table(
        "BinMean of a 4 x 8 tensor, median microseconds",
        ["TFOPS_OP", "hand-written", "ratio", "target"],
        [row],
    )


def _tiny_builtin_call() -> None:
    import tensorflow as tf

    features, rois = tf.reshape(tf.range(256.0), [1, 8, 8, 4]), tf.constant([[0.0, 2, 2, 12, 12]])
    # TensorFlow's own generated function, with every input already a tensor.
    bare, scale = inspect.unwrap(tfops.ops.load().tf_ops_roi_align), tf.constant(0.5)
    *times, ratio = compare(
        lambda: tfops.ops.roi_align(features, rois, 2, 0.5, 2),
        lambda: bare(features, rois, scale, 2, 2, 2, True),
        3,
    )
    row = [*(f"{t * 1e6:.2f}" for t in times), f"{ratio:.2f}", verdict("1.5", ratio <= 1.5)]
    print_table(
        "roi_align of one box on an 8 x 8 x 4 map, median microseconds",
        ["tfops.ops.roi_align", "bare op", "ratio", "target"],
        [row],
    )


def _shard_costs() -> None:
    import tensorflow as tf

    spin = tfops.load(_OPS / "spin.cc").spin
    rows, ratios = [], []
    for units in _UNITS:
        x = tf.random.stateless_uniform([units], seed=[0, 0])
        for steps in (steps for steps in _STEPS if steps * units <= _MOST_STEPS_IN_ALL):
            calls = {
                cost: functools.partial(spin, x, steps, cost) for cost in [_TIMED, *_FIXED_COSTS]
            }
            best, worst = fastest({cost: calls[cost] for cost in _FIXED_COSTS}, 1)
            *times, ratio = compare(calls[_TIMED], calls[best], 2)
            times.append(worst)
            ratios.append(ratio)
            rows.append(
                [
                    f"{units:,}",
                    f"{steps:,}",
                    *(f"{seconds * 1e6:.0f}" for seconds in times),
                    f"{best:,}",
                    f"{ratio:.2f}",
                    verdict("1.10", ratio <= 1.1),
                ]
            )
    header = [
        "units",
        "steps",
        "timed",
        "best fixed",
        "worst fixed",
        "best cost",
        "ratio",
        "target",
    ]
    print_table("ctx.Shard, median microseconds for an eager call", header, rows)
    typical, worst = statistics.median(ratios), max(ratios)
    print(f"\nRatio in {len(ratios)} cases: median {typical:.2f}, worst {worst:.2f}")
