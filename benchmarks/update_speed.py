"""Times a fused Adam step and a scatter-add against TensorFlow's own ops."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from racing import take_turns, times_and_ratio
from report import print_table, verdict

import tf_custom_ops as tfops

HERE = Path(__file__).parent
CALLS_IN_GRAPH = 10
ADAM_SIZES = (1_000, 100_000, 10_000_000)
# The number of rows, their width, and the number of segments.
SCATTERS = ((1_000, 16, 100), (1_000_000, 1, 256), (1_000_000, 1, 1_000_000))
WIDE_SCATTERS = ((100_000, 64, 1_000), (100_000, 64, 100_000))

_Step = Callable[[int], Any]  # It takes the number of the call within a graph.


def run() -> None:
    cases = {f"Adam, {size:,}": functools.partial(_adam, size) for size in ADAM_SIZES}
    for rows, width, count in SCATTERS + WIDE_SCATTERS:
        name = f"scatter, {rows:,} x {width} into {count:,}"
        cases[name] = functools.partial(_scatter, rows, width, count)
    table = []
    for name, make_steps in cases.items():
        steps = make_steps()
        for mode, calls, prepare in (("eager", 1, _eager), ("graph", CALLS_IN_GRAPH, _in_graph)):
            contestants = dict(enumerate(map(prepare, steps)))
            *times, ratio = times_and_ratio(take_turns(contestants, seconds=4))
            microseconds = (f"{seconds / calls * 1e6:.1f}" for seconds in times)
            table.append([name, mode, *microseconds, f"{1 / ratio:.2f}", verdict("1", ratio <= 1)])
    header = ["work", "mode", "tfops", "TensorFlow", "speed-up", "target"]
    print_table("Updates, median microseconds a call", header, table)


def _eager(step: _Step) -> Callable[[], Any]:
    return functools.partial(step, 0)


def _in_graph(step: _Step) -> Callable[[], Any]:
    import tensorflow as tf

    def steps() -> list[Any]:
        results: list[Any] = []
        for number in range(CALLS_IN_GRAPH):
            # One call at a time, as in a chain of layers, so that each has all the threads.
            with tf.control_dependencies(results[-1:]):
                results += filter(tf.is_tensor, [step(number)])
        return results

    return tf.function(steps).get_concrete_function()  # type: ignore[no-any-return]


def _adam(size: int) -> tuple[_Step, _Step]:
    import tensorflow as tf

    adam_step = tfops.load(HERE.parent / "examples" / "adam.cc").adam_step
    gradient, *start = map(tf.constant, np.random.default_rng(0).random((4, size), np.float32))
    mine, others = ([tf.Variable(tensor) for tensor in start] for _ in range(2))
    rate, step = tf.constant(0.001), tf.constant(1, tf.int64)
    beta1, beta2, epsilon = map(tf.constant, (0.9, 0.999, 1e-7))

    def ours(_: int) -> Any:
        return adam_step(*mine, gradient, rate, step)

    def theirs(_: int) -> Any:
        w, m, v = others
        return tf.raw_ops.ResourceApplyAdam(
            var=w.handle, m=m.handle, v=v.handle, beta1_power=beta1, beta2_power=beta2, lr=rate,
            beta1=beta1, beta2=beta2, epsilon=epsilon, grad=gradient,
        )  # fmt: skip

    for each in (ours, theirs):
        each(0)
    for found, expected in zip(mine, others):
        np.testing.assert_allclose(found, expected, atol=1e-6)
    return ours, theirs


def _scatter(rows: int, width: int, count: int) -> tuple[_Step, _Step]:
    import tensorflow as tf

    segment_sum = tfops.load(HERE / "ops" / "segment_sum.cc").benchmark_segment_sum
    rng = np.random.default_rng(0)
    x = tf.constant(rng.random((rows, width)[: 1 + (width > 1)], np.float32))
    # Each call has indices of its own, so that a graph can neither merge nor fold the calls.
    ids = [tf.Variable(rng.integers(0, count, rows, np.int32)) for _ in range(CALLS_IN_GRAPH)]
    segments = tf.constant(count)

    def ours(number: int) -> Any:
        return segment_sum(x, ids[number], count)

    def theirs(number: int) -> Any:
        return tf.math.unsorted_segment_sum(x, ids[number], segments)

    np.testing.assert_allclose(ours(0), theirs(0), rtol=1e-4)
    return ours, theirs
