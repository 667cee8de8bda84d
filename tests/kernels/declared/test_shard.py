"""Which blocks run, and on which threads. How fast they do is for benchmarks/."""

import os

import numpy as np
import pytest
import tensorflow as tf

needs_threads = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("cost", [-1, 0, 1000, 2**63 - 1])
def test_every_unit_runs_once(declared, cost, nested):
    for total in [0, 1, 2, 3, 15, 16, 17, 1000, 100_003, 17, 2] * 2:
        visits, _ = declared.declared_visit(np.zeros(total, np.int32), cost, nested)
        assert visits.numpy().tolist() == [1] * total


def uses_threads(declared, microseconds, total=64, **attributes):
    result = declared.declared_visit(np.full(total, microseconds, np.int32), **attributes)
    assert np.all(result.visits == 1)
    return bool(np.any(result.elsewhere))


@needs_threads
def test_a_stated_cost_decides(declared):
    assert uses_threads(declared, 0, cost=10**6)
    assert not uses_threads(declared, 200, cost=1)


@needs_threads
def test_the_timed_form_follows_the_work(declared):
    for _ in range(3):
        # A stall can make any one call look dear, so most is all that can be asked for.
        assert sum(uses_threads(declared, 0) for _ in range(50)) < 25
        assert uses_threads(declared, 2000)  # At once, although its shapes are the same.
        assert uses_threads(declared, 2000)


def test_a_tf_data_map_keeps_to_its_one_thread(declared):
    sleeps = tf.data.Dataset.from_tensors(np.full(64, 200, np.int32))
    (elsewhere,) = sleeps.map(lambda x: declared.declared_visit(x).elsewhere)
    assert not np.any(elsewhere)


def test_threads_counts_those_that_a_shard_may_use(list_ops):
    pool = tf.config.threading.get_intra_op_parallelism_threads() or len(os.sched_getaffinity(0))
    assert list_ops.threads(0).numpy().tolist() == [pool, 1]
    mapped = tf.data.Dataset.range(1).map(list_ops.threads)
    assert next(iter(mapped)).numpy().tolist() == [1, 1]
