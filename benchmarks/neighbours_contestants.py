"""The implementations that neighbours_speed.py times. Every time includes building the trees."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from limit import with_limit
from peers import quickest
from point_workloads import WORKLOADS
from turns import Tasks, serve

NEIGHBOURS, RADIUS, IN_BALL = 16, 0.2, 32
_LEAF_SIZES = (8, 16, 32, 64)


def tfops_tasks(a: Any, b: Any) -> Tasks:
    import tensorflow as tf

    from tf_custom_ops import ops

    a, b = tf.constant(a), tf.constant(b)
    return {
        "knn": lambda: ops.knn(a, a, NEIGHBOURS),
        "ball_query": lambda: ops.ball_query(a, a, RADIUS, IN_BALL),
        "chamfer_distance": lambda: ops.chamfer_distance(a, b),
    }


def tfops(workload: str, threads: int) -> Tasks:
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    a, b = (tf.constant(WORKLOADS[workload](seed)) for seed in (0, 1))
    tasks: Tasks = {}
    for task, run in tfops_tasks(a, b).items():
        tasks |= with_limit(task, run, [a, b] if task == "chamfer_distance" else a)
    return tasks


@dataclass
class _Peer:
    """A library of k-d trees.

    Attributes:
        build: From points, a leaf size and threads, to a tree.
        nearest: From a tree, queries, k and threads, to squared distances and indices.
        in_ball: From a tree, queries and threads, to a row of indices for each query.
        dtype: The type that the library computes in.
    """

    build: Callable[..., Any]
    nearest: Callable[..., Any]
    in_ball: Callable[..., Any]
    dtype: Any = np.float32

    def tasks(self, workload: str, threads: int) -> Tasks:
        a, b = (WORKLOADS[workload](seed).astype(self.dtype) for seed in (0, 1))
        pool = ThreadPoolExecutor(threads)

        def task(pairs: Sequence[Any], search: Callable[..., Any], answer: Any) -> Any:
            def run(leaf_size: int, is_pooled: bool) -> list[Any]:
                each = 1 if is_pooled else threads
                results = (pool.map if is_pooled else map)(
                    lambda pair: search(
                        self.build(pair[0], leaf_size, each), pair[1], threads=each
                    ),
                    pairs,
                )
                return list(results)

            # The threads share either the clouds or each cloud's queries.
            is_pooled = len(pairs) > 1 and quickest(lambda way: run(16, way), (False, True))
            leaf_size = quickest(lambda size: run(size, is_pooled), _LEAF_SIZES)
            return _converted_once(lambda: run(leaf_size, is_pooled), answer)

        knn, nearest = (functools.partial(self.nearest, k=k) for k in (NEIGHBOURS, 1))
        return {
            "knn": task([*zip(a, a)], knn, lambda found: [*map(np.array, zip(*found))]),
            "ball_query": task([*zip(a, a)], self.in_ball, _as_balls),
            "chamfer_distance": task(
                [*zip(b, a), *zip(a, b)],
                nearest,
                lambda found: [*np.reshape([pair[0] for pair in found], (2, len(a), -1))],
            ),
        }


def _converted_once(run: Callable[[], Any], convert: Callable[[Any], Any]) -> Callable[[], Any]:
    """Only the first answer is checked, so the timed calls keep the library's own format."""
    conversions = iter([convert])
    return lambda: next(conversions, lambda found: found)(run())


def _as_balls(clouds: Sequence[Any]) -> list[Any]:
    shape = len(clouds), len(clouds[0])
    indices, counts = np.zeros((*shape, IN_BALL), np.int32), np.zeros(shape, np.int32)
    for place in np.ndindex(shape):
        row = np.sort(np.asarray(clouds[place[0]][place[1]]))[:IN_BALL]
        row = row[row < shape[1]]
        indices[place], counts[place] = row[0], len(row)
        indices[place][: len(row)] = row
    return [indices, counts]


def pykdtree() -> _Peer:
    from pykdtree import kdtree

    set_threads = ctypes.CDLL(kdtree.__file__).omp_set_num_threads

    def nearest(tree: Any, queries: Any, k: int, threads: int, **bound: float) -> Any:
        set_threads(threads)
        return tree.query(queries, k, sqr_dists=True, **bound)

    # It has no ball query. The nearest points within the radius are the closest thing to one.
    def in_ball(tree: Any, queries: Any, threads: int) -> Any:
        return nearest(tree, queries, IN_BALL, threads, distance_upper_bound=RADIUS)[1]

    return _Peer(lambda points, leaf_size, _: kdtree.KDTree(points, leaf_size), nearest, in_ball)


def scipy() -> _Peer:
    from scipy.spatial import cKDTree

    def nearest(tree: Any, queries: Any, k: int, threads: int) -> Any:
        distances, indices = tree.query(queries, k, workers=threads)
        return np.square(distances, out=distances), indices

    return _Peer(
        lambda points, size, _: cKDTree(points, size, compact_nodes=False, balanced_tree=False),
        nearest,
        lambda tree, queries, threads: tree.query_ball_point(
            queries, RADIUS, workers=threads, return_sorted=False
        ),
        np.float64,
    )


def napf() -> _Peer:
    from napf import KDT

    return _Peer(
        lambda points, leaf_size, threads: KDT(points, 2, leaf_size, threads),
        lambda tree, queries, k, threads: tree.knn_search(queries, k, threads),
        lambda tree, queries, threads: tree.query_ball_point(queries, RADIUS**2, False, threads),
    )


def flannrust() -> _Peer:
    from flannrust import KDTree

    return _Peer(
        lambda points, leaf_size, threads: KDTree(points, leaf_size, "l2_simple", threads),
        lambda tree, queries, k, threads: tree.query(queries, k, workers=threads),
        lambda tree, queries, threads: tree.query_radius(
            queries, RADIUS**2, sorted=False, workers=threads
        )[0],
    )


PEERS = (pykdtree, scipy, napf, flannrust)


def disagreement(peer: str, ours: Any, theirs: Any) -> str:
    if ours.dtype == np.float32:
        return "" if np.allclose(ours, theirs, 1e-5, 0) else "the distances differ"
    if peer == "pykdtree" and ours.shape[-1] == IN_BALL:  # It picks other points of a full ball.
        has_room = ours[..., -1] == ours[..., 0]
        ours, theirs = ours[has_room], theirs[has_room]
    # A peer may round differently, which can swap two points that are all but equally far.
    share = np.mean(ours != theirs)
    return "" if share < 1e-4 else f"{share:.2%} of the indices or counts differ"


if __name__ == "__main__":
    serve(
        (tfops, *PEERS),
        lambda setup, *case: tfops(*case) if setup is tfops else setup().tasks(*case),
    )
