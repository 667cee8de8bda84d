"""Seeded point clouds, and the searches for neighbours in NumPy."""

import numpy as np
import tensorflow as tf

import tf_custom_ops as tfops


def _lattice(rng, count, dimensions):
    """Many points are equally far, and some coincide."""
    return rng.integers(0, 2 + round(count ** (1 / dimensions) / 2), (count, dimensions)) * 0.1


# Each takes a generator, the number of points and their dimensions.
KINDS = {
    "normal": lambda rng, *shape: rng.normal(size=shape),
    "lattice": _lattice,
    "duplicates": lambda rng, n, d: np.eye(3, d)[rng.choice(3, n, p=[0.97, 0.02, 0.01])],
    "line": lambda rng, n, d: np.linspace(np.zeros(d), np.arange(d), n)[::-1],
    "far off": lambda rng, *shape: 1e5 + rng.normal(size=shape),
    "clusters": lambda rng, n, d: rng.normal(size=(n, d)) * 10.0 ** rng.integers(-4, 3, (n, 1)),
}


def cloud(kind, count, dimensions=3, seed=0, dtype=np.float32):
    return KINDS[kind](np.random.default_rng([seed, count]), count, dimensions).astype(dtype)


def ragged(clouds):
    return tf.RaggedTensor.from_row_lengths(np.concatenate(clouds), list(map(len, clouds)))


def squared_distances(points, queries):
    """`[queries, points]`, added from the first axis to the last in the type of the arrays."""
    return sum((queries[:, None, axis] - points[:, axis]) ** 2 for axis in range(points.shape[1]))


def knn(points, queries, k):
    distances = squared_distances(points, queries)
    indices = np.argsort(distances, axis=1, kind="stable")[:, :k]
    distances, missing = np.take_along_axis(distances, indices, 1), k - indices.shape[1]
    return (
        np.pad(distances, [(0, 0), (0, missing)], constant_values=np.inf),
        np.hstack([indices, indices[:, :1].repeat(missing, 1)]),
    )


def ball_query(points, queries, radius, k):
    inside = squared_distances(points, queries) < points.dtype.type(radius) ** 2
    rows = [[*np.flatnonzero(row)[:k]] for row in inside]
    indices = [row + (row[:1] or [0]) * (k - len(row)) for row in rows]
    return np.reshape(indices, (-1, k)), np.array([len(row) for row in rows])


def answers_for_checksums():
    for dtype, kind, dimensions in [("float32", "lattice", 3), ("float64", "normal", 5)]:
        points, queries, features = (
            tf.constant(cloud(kind, count, width, seed, dtype)[None])
            for seed, (count, width) in enumerate(
                [(9001, dimensions), (1003, dimensions), (9001, 9)]
            )
        )
        with tf.GradientTape() as tape:
            tape.watch([points, queries, features])
            neighbours = tfops.ops.knn(points, queries, 9)
            chamfer = tfops.ops.chamfer_distance(points, queries)
            blended = tfops.ops.knn_interpolate(points, features, queries)
            losses = [part * part for part in (neighbours[0], *chamfer, blended)]
        yield f"knn {dtype}", [*neighbours]
        yield f"ball_query {dtype}", [*tfops.ops.ball_query(points, queries, 0.35, 9)]
        yield f"chamfer_distance {dtype}", [*chamfer]
        yield f"knn_interpolate {dtype}", [blended]
        yield f"neighbours' gradients {dtype}", tape.gradient(losses, [points, queries, features])
