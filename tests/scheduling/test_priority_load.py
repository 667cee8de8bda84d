"""A PriorityRunner with many callers. Requests wait for events, so nothing depends on speed."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf
from support import wait_until

import tf_custom_ops as tfops
from tf_custom_ops.scheduling.handler_pool import Gate

pytestmark = pytest.mark.timeout(120)

HANDLERS = 128  # In TensorFlow's pool.


class Holding:
    """A request with a negative number stays in its kernel until it is released."""

    def __init__(self):
        self.release, self.started = threading.Event(), []
        self.runner = tfops.PriorityRunner(lambda n: tf.py_function(self._work, [n], tf.int32))
        self.gate = self.runner._gate
        self(0)
        self.started.clear()

    def __call__(self, number, **options):
        return int(self.runner(tf.constant(number), **options))

    def _work(self, number):
        self.started.append(int(number))
        assert number >= 0 or self.release.wait(60)
        return number

    @contextlib.contextmanager
    def busy(self, priority):
        width = self.gate._width
        with ThreadPoolExecutor(width + 2 * HANDLERS) as threads:
            try:
                held = [threads.submit(self, -1, priority=priority) for _ in range(width)]
                wait_until(lambda: len(self.started) == width)
                yield threads
            finally:
                self.release.set()
        assert [each.result() for each in held] == [-1] * width


def test_an_urgent_request_overtakes_batch_work():
    hold = Holding()
    with hold.busy(priority=0) as threads:
        queued = [threads.submit(hold, -2) for _ in range(8)]
        wait_until(lambda: len(hold.gate._waiting) == 8)
        assert hold(5, priority=1, timeout=30) == 5
        assert -2 not in hold.started
    assert [each.result() for each in queued] == [-2] * 8


def test_a_starved_request_times_out_and_never_runs():
    hold = Holding()
    with hold.busy(priority=1):
        for timeout in (0, 0.2):
            start = time.monotonic()
            with pytest.raises(tf.errors.DeadlineExceededError, match=f"timeout of {timeout} s"):
                hold(7, timeout=timeout)
            assert time.monotonic() - start >= timeout
        wait_until(lambda: not hold.gate._waiting)
    assert hold(8, timeout=30) == 8
    assert 7 not in hold.started


def test_a_timeout_does_not_wait_for_the_kernel():
    hold = Holding()
    try:
        with pytest.raises(tf.errors.DeadlineExceededError):
            hold(-1, timeout=1)
        assert hold.started == [-1] and hold.gate._running
        assert hold(3, priority=1, timeout=30) == 3
        hold.runner.close()
    finally:
        hold.release.set()
    wait_until(lambda: not hold.gate._running)


def test_more_callers_than_handlers_wait_or_time_out():
    hold = Holding()
    with hold.busy(priority=0) as threads:
        patient = [threads.submit(hold, n) for n in range(HANDLERS + 10)]
        hasty = [threads.submit(hold, 1000, timeout=0.2) for _ in range(HANDLERS - 10)]
        for request in hasty:
            assert isinstance(request.exception(60), tf.errors.DeadlineExceededError)
    assert [request.result() for request in patient] == list(range(HANDLERS + 10))


def test_more_priorities_than_handlers():
    """Each is above the last, so the gate lets all through, to wait inside TensorFlow."""
    hold, count = Holding(), HANDLERS + 10
    with hold.busy(priority=0) as threads:
        requests = []
        for priority in range(1, count):
            requests.append(threads.submit(hold, -priority, priority=priority))
            wait_until(lambda: len(hold.gate._running) == hold.gate._width + len(requests))
        with pytest.raises(tf.errors.DeadlineExceededError):
            hold(1, priority=count, timeout=0.2)
    assert [request.result() for request in requests] == [-n for n in range(1, count)]


def test_many_threads_trace_and_update_at_once():
    total = tf.Variable(0)

    @tf.function
    def add(x):
        total.assign_add(tf.size(x))
        return x + 1

    def call(n):
        return runner(tf.fill([n % 5], n), priority=n % 3, timeout=[None, 60][n % 2]).numpy()

    with tfops.PriorityRunner(add) as runner, ThreadPoolExecutor(16) as threads:
        for n, result in enumerate(threads.map(call, range(200))):
            assert result.tolist() == [n + 1] * (n % 5)
    assert total == 400


def test_the_gate_admits_by_priority_and_then_by_arrival():
    gate, order = Gate(1), []

    def pass_through(name, priority):
        with gate.turn(priority, 60):
            order.append(name)

    with ThreadPoolExecutor(4) as threads, gate.turn(9, None):
        for count, entry in enumerate(zip("abcd", (0, 1, 0, 1)), 1):
            threads.submit(pass_through, *entry)
            wait_until(lambda count=count: len(gate._waiting) == count)
    assert order == list("bdac")
