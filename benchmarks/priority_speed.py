"""Times an urgent request to a detection head beside four busy clients."""

from __future__ import annotations

import contextlib
import functools
import multiprocessing
import statistics
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import psutil
from report import print_table, verdict
from workloads import POOLED, Workload

import tf_custom_ops as tfops

_URGENT = Workload((1, 38, 50, 256), stride=16, boxes=8, sides=(32, 512))
_BATCHES = {
    "4 images, 4,000 boxes": replace(_URGENT, shape=(4, 38, 50, 256), boxes=4000),
    "1 image, 1,000 boxes": replace(_URGENT, boxes=1000),
}
_CLIENTS, _ROUNDS, _ROUND_SECONDS = 4, 7, 4.0
_PERIOD = 0.25  # Seconds between urgent requests.
_ANSWER_SECONDS = 120
_ANSWER, _END = "answer", "end"

_DEFAULT, _RUNNER = "Default pool", "PriorityRunner"
_WIDE, _SERIAL = "Default pool, 8 inter-op threads", "The same, and 1 intra-op thread"
_THREADS = {_DEFAULT: (0, 0), _RUNNER: (0, 0), _WIDE: (8, 0), _SERIAL: (8, 1)}


@dataclass
class _Round:
    latencies: list[float]
    throughput: float  # Batches a second.


def run() -> None:
    tfops.ops.load()
    with contextlib.ExitStack() as stack:
        servers = {mode: stack.enter_context(_server(mode)) for mode in _THREADS}
        answers = [ask(_ANSWER) for ask in servers.values()]
        if not all(np.allclose(answer, answers[0], atol=1e-4) for answer in answers):
            raise SystemExit("The answers differ")
        idle = {mode: statistics.median(ask(None).latencies) for mode, ask in servers.items()}
        for title, batch in _BATCHES.items():
            rounds = [{mode: ask(batch) for mode, ask in servers.items()} for _ in range(_ROUNDS)]
            _report(title, rounds, idle)


def _report(title: str, rounds: list[dict[str, _Round]], idle: dict[str, float]) -> None:
    latencies = {mode: [s for each in rounds for s in each[mode].latencies] for mode in idle}
    rows = []
    for mode, seconds in latencies.items():
        gain = statistics.median(latencies[_DEFAULT]) / statistics.median(seconds)
        kept = statistics.median(r[mode].throughput / r[_DEFAULT].throughput for r in rounds)
        times = idle[mode], statistics.median(seconds), float(np.quantile(seconds, 0.95))
        targets = f"{verdict('10x', gain >= 10)}, {verdict('0.90', kept >= 0.9)}"
        rows.append(
            [
                mode,
                *(f"{each * 1e3:.1f}" for each in times),
                f"{gain:.1f}x",
                f"{statistics.median(each[mode].throughput for each in rounds):.2f}",
                f"{kept:.2f}",
                targets if mode == _RUNNER else "",
            ]
        )
    header = ["", "idle", "median", "95%", "lower by", "batches/s", "of default", "targets"]
    print_table(f"Urgent request in ms, beside {_CLIENTS} clients with {title}", header, rows)


@contextlib.contextmanager
def _server(mode: str) -> Any:
    """Runs a mode in its own process, paused between turns because a RunHandlerPool never idles."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(mode, theirs))
    process.start()
    handle = psutil.Process(process.pid)

    def ask(request: Any) -> Any:
        handle.resume()
        ours.send(request)
        if not ours.poll(_ANSWER_SECONDS):
            raise SystemExit(f"{mode} did not answer in {_ANSWER_SECONDS} s")
        reply = ours.recv()
        handle.suspend()
        return reply

    try:
        yield ask
    finally:
        handle.resume()
        ours.send(_END)
        process.join(10)
        process.kill()
        process.join()


def _serve(mode: str, connection: Any) -> None:
    import tensorflow as tf

    tf.config.threading.set_inter_op_parallelism_threads(_THREADS[mode][0])
    tf.config.threading.set_intra_op_parallelism_threads(_THREADS[mode][1])
    head = _detection_head()
    runner = tfops.PriorityRunner(head) if mode == _RUNNER else None

    def request(workload: Workload, priority: int) -> Callable[[], Any]:
        inputs = tf.constant(workload.features()), tf.constant(workload.rois())
        call = functools.partial(runner, priority=priority, timeout=60) if runner else head
        call(*inputs)
        return lambda: call(*inputs)

    urgent = request(_URGENT, 1)
    for asked in iter(connection.recv, _END):
        if asked == _ANSWER:
            connection.send(urgent().numpy())
        else:
            connection.send(_load(urgent, asked and request(asked, 0)))


def _detection_head() -> Any:
    import tensorflow as tf

    widths = [POOLED * POOLED * _URGENT.shape[3], 256, 256, 21]
    rng = np.random.default_rng(0)
    weights = [
        tf.Variable(rng.normal(0, rows**-0.5, (rows, columns)), dtype=tf.float32)
        for rows, columns in zip(widths, widths[1:])
    ]

    @tf.function(input_signature=[tf.TensorSpec([None, 38, 50, 256]), tf.TensorSpec([None, 5])])
    def head(features: Any, rois: Any) -> Any:
        pooled = tfops.ops.roi_pool(features, rois, POOLED, _URGENT.scale)
        hidden = tf.reshape(pooled, [-1, widths[0]])
        for matrix in weights[:-1]:
            hidden = tf.nn.relu(hidden @ matrix)
        return tf.nn.softmax(hidden @ weights[-1])

    return head


def _load(urgent: Callable[[], Any], batch: Callable[[], Any] | None) -> _Round:
    start = time.perf_counter()
    end, finished = start + _ROUND_SECONDS, list[float]()

    def keep_busy() -> None:
        while batch and time.perf_counter() < end:
            batch()
            finished.append(time.perf_counter())

    clients = [threading.Thread(target=keep_busy) for _ in range(_CLIENTS)]
    for client in clients:
        client.start()
    latencies, rng = [], np.random.default_rng()
    for due in np.arange(start + _PERIOD, end - _PERIOD, _PERIOD):
        # The jitter keeps the requests from falling into step with the batches.
        time.sleep(max(0, due + rng.uniform(0, _PERIOD / 2) - time.perf_counter()))
        if (began := time.perf_counter()) < end:
            urgent()
            latencies.append(time.perf_counter() - began)
    for client in clients:
        client.join()
    return _Round(latencies, len(finished) / (max(finished, default=end) - start))
