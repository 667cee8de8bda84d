"""Seeded clouds for the subsampling ops, and NumPy's answers for them."""

import math
from fractions import Fraction

import numpy as np
import tensorflow as tf

import tf_custom_ops as tfops

KINDS = ("normal", "lattice", "duplicates", "far off", "huge", "tiny", "every scale")


def cloud(kind, size, dims=3, dtype=np.float32, seed=0):
    rng = np.random.default_rng([seed, size, dims])
    normal, limits = rng.normal(size=(size, dims)), np.finfo(dtype)
    exponents = rng.choice([limits.minexp + 40, -30, 0, 60, limits.maxexp - 4], (size, 1))
    points = {
        "normal": normal,
        "lattice": rng.integers(-8, 8, (size, dims)) * 0.1,
        "duplicates": normal[rng.integers(1 + size // 20, size=size)],
        "far off": normal + 0.01 / limits.eps,
        "huge": rng.uniform(-1, 1, (size, dims)) * limits.max,
        "tiny": np.ldexp(normal, limits.minexp + 40),
        "every scale": np.ldexp(normal, exponents),
    }[kind]
    return points.astype(dtype)


def ragged(rows):
    return tf.RaggedTensor.from_row_lengths(np.concatenate(rows), [len(row) for row in rows])


def farthest(points, count, any_exponent=False):
    """`any_exponent` rounds as the points' dtype does, but never overflows or underflows."""
    digits = np.finfo(points.dtype).nmant + 1

    def rounded(values):
        if not any_exponent:
            return values
        fractions, exponents = np.frexp(values)
        return np.ldexp(np.rint(np.ldexp(fractions, digits)), exponents - digits)

    axes = np.array(points.T, np.longdouble if any_exponent else points.dtype, order="C")
    nearest, picks = np.full(len(points), np.inf, axes.dtype), []
    for _ in range(min(count, len(points))):
        picks.append(nearest.argmax())
        total = 0
        for axis in axes:
            total = rounded(total + rounded(rounded(axis - axis[picks[-1]]) ** 2))
        nearest = np.minimum(nearest, total)
        nearest[picks[-1]] = -1
    return np.resize(np.int32(picks), count)


def voxels(points, voxel_size):
    """Returns each point's voxel, and each voxel's count."""
    sides = np.broadcast_to(voxel_size, points.shape[1]).astype(points.dtype)
    first_gap = 2.0 ** (np.finfo(points.dtype).nmant + 1)

    def cell(coordinate, side):
        with np.errstate(over="ignore"):
            quotient = coordinate / side
        if 0 < abs(quotient) < first_gap:
            return math.floor(quotient)
        return math.floor(Fraction(float(coordinate)) / Fraction(float(side)))

    cells = [tuple(map(cell, point, sides)) for point in points]
    numbers = {found: number for number, found in enumerate(sorted(set(cells)))}
    indices = np.int32([numbers[found] for found in cells])
    return indices, np.bincount(indices)


def means(values, indices):
    """The exact means, rounded to float64."""
    groups = [values[indices == voxel] for voxel in range(indices.max(initial=-1) + 1)]
    exact = [[sum(map(Fraction, axis.tolist())) / len(axis) for axis in g.T] for g in groups]
    return np.array(exact, float).reshape(len(groups), values.shape[1])


def answers_for_checksums():
    for dtype in (np.float32, np.float64):
        for kind, dims in (("lattice", 3), ("normal", 5), ("every scale", 3)):
            batch = ragged([cloud(kind, size, dims, dtype) for size in (9000, 1, 700, 2049)])
            name = f"{kind} {dtype.__name__}"
            yield f"farthest_point_sample {name}", [tfops.ops.farthest_point_sample(batch, 800)]
        batch = ragged([cloud("normal", size, 3, dtype) for size in (9000, 0, 7000, 2049)])
        with tf.GradientTape() as tape:
            tape.watch(batch.values)
            found = tfops.ops.voxel_subsample(batch, 0.3)
            loss = found.points.values**2
        arrays = [found.points.values, found.indices.values, tape.gradient(loss, batch.values)]
        yield f"voxel_subsample {dtype.__name__}", arrays
