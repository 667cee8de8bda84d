"""One way to subsample point clouds. subsampling_speed.py races them.

A case is an op and a workload, such as "farthest objects".
"""

from __future__ import annotations

import functools
import multiprocessing
from collections.abc import Callable
from typing import Any

import numpy as np
from limit import with_limit
from peers import quickest
from point_workloads import WORKLOADS
from turns import Tasks, serve

PICKS = {"objects": 512, "scene": 4096}
# TensorFlow may multiply by the reciprocal, which gives the same voxels for these sizes.
VOXEL_SIZES = {"objects": 0.125, "scene": 0.25}
CHANNELS = 16


@functools.cache
def _points(workload: str) -> Any:
    return WORKLOADS[workload]()


def _import_tensorflow(threads: int) -> Any:
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(threads)
    return tf


def _voxel_tasks(
    tf: Any, workload: str, subsample: Callable[..., list[Any]]
) -> tuple[Tasks, list[Any]]:
    """Returns the tasks and their inputs.

    `subsample` returns the means of the points and of the features, then any other results.
    """
    shape = (*_points(workload).shape[:2], CHANNELS)
    features = np.random.default_rng(0).random(shape, np.float32)
    inputs = [tf.constant(_points(workload)), tf.constant(features)]

    @tf.function(autograph=False)
    def forward(points: Any, features: Any) -> list[Any]:
        return subsample(points, VOXEL_SIZES[workload], features)

    @tf.function(autograph=False)
    def both(points: Any, features: Any) -> list[Any]:
        means = subsample(points, VOXEL_SIZES[workload], features)[:2]
        return [*means, *map(tf.convert_to_tensor, tf.gradients(means, [points, features]))]

    return {"forward": lambda: forward(*inputs), "with gradient": lambda: both(*inputs)}, inputs


def tfops(op: str, workload: str, threads: int) -> Tasks:
    tf = _import_tensorflow(threads)
    from tf_custom_ops import ops

    def subsample(*arguments: Any) -> list[Any]:
        found = ops.voxel_subsample(*arguments)
        return [found.points.values, found.features.values, found.indices, found.counts.values]

    if op == "voxels":
        tasks, inputs = _voxel_tasks(tf, workload, subsample)
        for task, run in [*tasks.items()]:
            tasks |= with_limit(task, run, inputs)
        return tasks
    points = tf.constant(_points(workload))
    return with_limit("forward", lambda: ops.farthest_point_sample(points, PICKS[workload]), points)


def composed(op: str, workload: str, threads: int) -> Tasks:
    """Voxels in stock ops. One int64 key is enough here, and only the different keys are sorted."""
    tf = _import_tensorflow(threads)

    def subsample(points: Any, voxel_size: float, features: Any) -> list[Any]:
        cells = tf.cast(tf.floor(points / voxel_size), tf.int64)
        cells -= tf.reduce_min(cells, [0, 1])
        keys = tf.range(points.shape[0], dtype=tf.int64)[:, None]
        for axis in tf.unstack(cells, axis=2):
            keys = keys * (tf.reduce_max(axis) + 1) + axis
        keys, places, counts = tf.unique_with_counts(tf.reshape(keys, [-1]))
        order = tf.argsort(keys)
        voxels = tf.gather(tf.math.invert_permutation(order), places)
        voxels, counts = tf.reshape(voxels, points.shape[:2]), tf.gather(counts, order)
        divisors = tf.cast(counts, tf.float32)[:, None]
        sums = [tf.math.unsorted_segment_sum(x, voxels, tf.size(keys)) for x in (points, features)]
        indices = voxels - tf.reduce_min(voxels, 1, keepdims=True)
        return [*(total / divisors for total in sums), indices, counts]

    return _voxel_tasks(tf, workload, subsample)[0]


def _sample(workload: str, height: int | None, clouds: range) -> list[Any]:
    """A height selects fpsample's buckets on a kd-line, 0 its kd-tree, and None its brute force."""
    import fpsample

    method = fpsample.fps_sampling if height is None else fpsample.bucket_fps_kdtree_sampling
    if height:
        method = functools.partial(fpsample.bucket_fps_kdline_sampling, h=height)
    return [method(_points(workload)[cloud], PICKS[workload], start_idx=0) for cloud in clouds]


def fpsample(op: str, workload: str, threads: int) -> Tasks:
    """It holds Python's lock, so a batch is shared among processes that already have the points."""
    import fpsample

    points = _points(workload)
    clouds = range(len(points))

    height = quickest(lambda height: _sample(workload, height, clouds[:8]), [0, *range(2, 10)])
    # The buckets start from the first point in their own order, which cannot be chosen. So their
    # picks are compared with brute force's from there, and ours with brute force's from point 0.
    for cloud, picks in zip(points, _sample(workload, height, clouds)):
        exact = fpsample.fps_sampling(cloud, len(picks), start_idx=int(picks[0]))
        if not np.array_equal(picks, exact):
            raise SystemExit(f"fpsample's buckets and its brute force differ on {workload}")
    answers = [np.array(_sample(workload, None, clouds))]

    workers = min(threads, len(points))
    shares = [(workload, height, clouds[worker::workers]) for worker in range(workers)]
    pool = multiprocessing.get_context("fork").Pool(workers) if workers > 1 else None

    def run() -> Any:
        pool.starmap(_sample, shares) if pool else _sample(*shares[0])
        return answers

    return {"forward": run}


if __name__ == "__main__":
    serve([tfops, composed, fpsample], lambda setup, case, threads: setup(*case.split(), threads))
