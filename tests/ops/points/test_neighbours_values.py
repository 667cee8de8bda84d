"""The searches give NumPy's bits, whichever way they search."""

from fractions import Fraction

import neighbours_cases as cases
import numpy as np
import pytest
import tensorflow as tf
from neighbours_cases import KINDS, cloud, ragged
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree

from tf_custom_ops.ops import ball_query, chamfer_distance, knn, knn_interpolate, voxel_subsample

DTYPES = [np.float32, np.float64]
BRUTE_FORCE = 64  # With no more queries or points, there is no tree.


def assert_parts_equal(batches, expected, index=0):
    assert len(batches) == len(expected)
    for batch, wanted in zip(batches, expected):
        assert_array_equal(batch[index].numpy(), wanted)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dimensions", [1, 2, 3, 64])
@pytest.mark.parametrize("kind", KINDS)
def test_trees_and_brute_force_give_the_same_bits(kind, dimensions, dtype):
    points, others = (cloud(kind, count, dimensions, dtype=dtype) for count in (411, 83))
    radius = np.sqrt(np.quantile(cases.squared_distances(points, others), 0.05)) + 1e-3
    for queries in (others, others[:BRUTE_FORCE], points):
        for k in (1, 16, 300):  # The last is too large for a packet of queries.
            assert_parts_equal(knn(points[None], queries[None], k), cases.knn(points, queries, k))
            assert_parts_equal(
                ball_query(points[None], queries[None], float(radius), k),
                cases.ball_query(points, queries, radius, k),
            )


def test_a_large_cloud_agrees_with_scipy():
    points, queries = (cloud("clusters", count, dtype=np.float64) for count in (20_011, 9_000))
    distances, indices = KDTree(points).query(queries, 5)
    found = knn(points[None], queries[None], 5)
    assert_array_equal(found.indices[0], indices)
    assert_allclose(found.squared_distances[0], distances**2, rtol=1e-14)
    chamfer = chamfer_distance(points[None], queries[None])
    assert_allclose(chamfer.a_to_b[0], KDTree(queries).query(points)[0] ** 2, rtol=1e-14)
    assert_array_equal(chamfer.b_to_a, found.squared_distances[..., 0])


def test_ragged_clouds_are_searched_one_by_one():
    sizes = [(200, 70), (0, 0), (2, 100), (17, 0), (1, 1), (65, 65)]
    points, queries = (
        [cloud("lattice", pair[side], seed=side) for pair in sizes] for side in (0, 1)
    )
    neighbours = knn(ragged(points), ragged(queries), 4)
    balls = ball_query(ragged(points), ragged(queries), 0.12, 4)
    assert neighbours.indices.row_lengths().numpy().tolist() == [count for _, count in sizes]
    for i in (0, 2, 4, 5):
        assert_parts_equal(neighbours, cases.knn(points[i], queries[i], 4), i)
        assert_parts_equal(balls, cases.ball_query(points[i], queries[i], 0.12, 4), i)


def test_results_are_ragged_where_their_queries_are():
    a = [cloud("normal", 90), cloud("normal", 3)]
    b = np.stack([cloud("normal", 70, seed=seed) for seed in (1, 2)])
    found = chamfer_distance(ragged(a), b)
    assert isinstance(found.a_to_b, tf.RaggedTensor)
    assert found.b_to_a.shape == (2, 70)
    for i in (0, 1):
        expected = [cases.knn(*pair, 1)[0][:, 0] for pair in [(b[i], a[i]), (a[i], b[i])]]
        assert_parts_equal(found, expected, i)
    assert knn_interpolate(ragged(a), ragged(a), b).shape == (2, 70, 3)
    assert knn_interpolate(b, ragged([*b]), ragged(a)).shape.as_list() == [2, None, 3]


def test_stated_results():
    points = [[[2, 0], [0, 1], [0, -1]]]
    distances, indices = knn(points, [[[0, 0]]], 5)
    assert distances.numpy().tolist() == [[[1, 1, 4, np.inf, np.inf]]]
    assert indices.numpy().tolist() == [[[1, 2, 0, 1, 1]]]
    for radius, row, count in [(2, [1, 2, 1, 1], 2), (1, [0] * 4, 0), (np.inf, [0, 1, 2, 0], 3)]:
        assert_parts_equal(ball_query(points, [[[0, 0]]], radius, 4), [[row], [count]])
    assert ball_query(points, points, 0, 2).counts.numpy().tolist() == [[0, 0, 0]]


@pytest.mark.parametrize(
    ("dtype", "exponent"),
    [(np.float32, e) for e in (-110, -70, -31, 63, 125)] + [(np.float64, e) for e in (-990, 1020)],
)
@pytest.mark.parametrize("kind", ["normal", "lattice"])
def test_squares_may_overflow_or_underflow(kind, dtype, exponent):
    points, queries = (cloud(kind, count, dtype=dtype) for count in (300, 70))
    scaled = [np.ldexp(part, exponent)[None] for part in (points, queries)]
    assert_array_equal(knn(*scaled, 7).indices[0], cases.knn(points, queries, 7)[1])
    assert_parts_equal(
        ball_query(*scaled, 2.0**exponent / 4, 7), cases.ball_query(points, queries, 1 / 4, 7)
    )
    features = cloud("normal", 300, 2, dtype=dtype)[None]
    for power in (1, 2):
        assert_array_equal(
            knn_interpolate(scaled[0], features, scaled[1], power=power),
            knn_interpolate(points[None], features, queries[None], power=power),
        )


@pytest.mark.parametrize("dtype", DTYPES)
def test_one_cloud_may_have_every_magnitude(dtype):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    exponents = np.linspace(limits.minexp - limits.nmant, limits.maxexp, 80).astype(int)
    points = rng.permutation(np.ldexp(rng.uniform(0.6, 0.99, (80, 2)), exponents[:, None]))
    points = points.astype(dtype)
    queries = np.array([[0, 0]] * 70, dtype)
    exact = [sum(Fraction(float(x)) ** 2 for x in point) for point in points]
    order = sorted(range(80), key=exact.__getitem__)
    for k in (3, 80):
        assert knn(points[None], queries[None], k).indices[0, 69].numpy().tolist() == order[:k]


@pytest.mark.parametrize("kind", ["duplicates", "line"])
def test_degenerate_clouds_are_not_searched_pair_by_pair(kind):
    """All the pairs of this cloud would take minutes."""
    points = cloud(kind, 300_000)
    found = [*knn(points[None], points[None], 3), *ball_query(points[None], points[None], 5, 3)]
    some = points[::60_000]
    expected = [*cases.knn(points, some, 3), *cases.ball_query(points, some, 5, 3)]
    assert_parts_equal([part[:, ::60_000] for part in found], expected)


@pytest.mark.parametrize("power", [1, 2, 3.5])
@pytest.mark.parametrize("count", [2, 100])
def test_interpolation_weighs_by_inverse_distance(power, count):
    points, features, queries = (
        cloud("normal", *shape, dtype=np.float64) for shape in [(count,), (count, 11), (70,)]
    )
    distances, indices = cases.knn(points, queries, 4)
    weights = distances ** (-power / 2)
    expected = np.einsum("qk,qkc->qc", weights / weights.sum(1, keepdims=True), features[indices])
    found = knn_interpolate(points[None], features[None], queries[None], 4, power)
    assert_allclose(found[0], expected, atol=1e-13)


@pytest.mark.parametrize("power", [1, 2])
def test_a_query_on_a_point_gets_its_features(power):
    points = [[[0.0], [1], [1], [5]]]
    features = [[[7, 1], [2, np.inf], [4, 0], [0.3, 2]]]
    found = knn_interpolate(points, features, points, power=power)
    assert_array_equal(found[0], np.float32([[7, 1], [3, np.inf], [3, np.inf], [0.3, 2]]))


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float64], ids=lambda t: t.name)
def test_features_keep_their_type_and_are_rounded_once(dtype):
    points, queries = cloud("normal", 30)[None], cloud("normal", 20)[None]
    features = tf.cast(cloud("normal", 30, 4)[None], dtype)
    wide = np.float64 if dtype == tf.float64 else np.float32
    expected = knn_interpolate(wide(points), tf.cast(features, wide), wide(queries))
    found = knn_interpolate(points, features, queries)
    assert found.dtype == dtype
    assert_array_equal(found, tf.cast(expected, dtype))


@pytest.mark.parametrize("convert", [np.int32, np.int64, tf.constant, tf.ragged.constant])
@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
def test_integers_are_never_rounded(convert, wrap):
    nearest = wrap(lambda points: tf.reshape(knn(points, points, 1).indices[0], [-1]))
    assert nearest(convert([[[2**24 - 2], [2**24 - 1]]])).numpy().tolist() == [0, 1]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"integer of 2\^24 or more"):
        nearest(convert([[[2**24], [2**24 + 1]]]))


def test_results_keep_the_type_of_the_row_splits():
    points = ragged([cloud("normal", 5), cloud("normal", 9)]).with_row_splits_dtype(tf.int32)
    results = [
        *knn(points, points, 2),
        *voxel_subsample(points, 1),
        *chamfer_distance(points, points),
    ]
    assert {part.row_splits.dtype for part in results} == {tf.int32}


def test_a_list_of_integers_is_not_rounded_either():
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"integer of 2\^24 or more"):
        knn([[[2**24], [2**24 + 1]]], [[[0]]], 1)
