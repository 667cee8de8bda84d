"""voxel_subsample against exact arithmetic, and what it refuses."""

import numpy as np
import pytest
import tensorflow as tf
from subsampling_cases import KINDS, cloud, means, ragged, voxels

from tf_custom_ops.ops import voxel_subsample

both_dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@both_dtypes
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sides", [[0.1], [1e-30, 2], [0.3, 1, 1e30], [1] * 18])
def test_every_cloud_of_a_ragged_batch(kind, sides, dtype):
    clouds = [cloud(kind, size, len(sides), dtype) for size in (1, 0, 70, 5)]
    features = [cloud("normal", len(points), 2, np.float64) for points in clouds]
    found = voxel_subsample(ragged(clouds), sides, ragged(features))
    for points, rows, *actual in zip(clouds, features, *(part.numpy() for part in found)):
        indices, counts = voxels(points, sides)
        np.testing.assert_array_equal(actual[2], indices)
        np.testing.assert_array_equal(actual[3], counts)
        np.testing.assert_allclose(actual[1], means(rows, indices), atol=1e-14)
        largest = means(abs(points), indices)
        assert (abs(actual[0] - means(points, indices)) / 4 <= np.finfo(dtype).eps * largest).all()


@pytest.mark.parametrize("spread", [1, 1e5])
def test_a_large_cloud_is_grouped_as_numpy_groups_it(spread):
    points = cloud("normal", 30_000) * np.float32([spread, 1, spread])
    _, indices, counts = np.unique(
        np.floor(points / np.float32(0.07)), axis=0, return_inverse=True, return_counts=True
    )
    found = voxel_subsample(points[None], 0.07)
    np.testing.assert_array_equal(found.indices[0], indices.ravel())
    np.testing.assert_array_equal(found.counts[0], counts)


@both_dtypes
def test_the_mean_of_many_far_off_points_is_rounded_once(dtype):
    points = cloud("far off", 20_000, 1, dtype)
    found = voxel_subsample(points[None], 1e30)
    assert found.points[0].numpy() == means(points, np.zeros(len(points), int)).astype(dtype)


def test_neighbouring_numbers_with_one_quotient_keep_their_own_voxels():
    points = np.float32(2**25 - 2 * np.arange(100)[::-1]).reshape(1, -1, 1)
    assert len(np.unique(points / np.float32(0.9))) < 100
    assert voxel_subsample(points, 0.9).indices.numpy().tolist() == [list(range(100))]


def test_a_small_example():
    found = voxel_subsample([[[1.5, 0], [-0.5, 3], [1, 0.5], [-0.0, 0]]], 1, [[[1], [2], [4], [8]]])
    assert found.points.to_list() == [[[-0.5, 3], [0, 0], [1.25, 0.25]]]
    assert found.features.to_list() == [[[2], [8], [2.5]]]
    assert found.indices.numpy().tolist() == [[2, 0, 2, 1]]
    assert found.counts.to_list() == [[1, 1, 2]]


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16], ids=lambda dtype: dtype.name)
def test_16_bit_features_give_the_float32_result_rounded_once(dtype):
    points, features = cloud("normal", 500)[None], tf.cast(cloud("normal", 500, 37)[None], dtype)
    wide = voxel_subsample(points, 1, tf.cast(features, tf.float32)).features
    assert voxel_subsample(points, 1, features).features.to_list() == tf.cast(wide, dtype).to_list()


def test_features_that_are_not_finite_stay_in_their_voxel():
    most = np.finfo(float).max
    features = np.array([np.inf, 1, np.nan, 1, most, -most, 2, 4]).reshape(1, 8, 1)
    found = voxel_subsample(np.arange(8).reshape(1, 8, 1), 2, features)
    np.testing.assert_array_equal(found.features.values[:, 0], [np.inf, np.nan, 0, 3])


@pytest.mark.parametrize("shape", [(0, 4, 3), (2, 0, 3)])
def test_empty_batches(shape):
    found = voxel_subsample(tf.zeros(shape), 1, tf.zeros([*shape[:2], 5]))
    assert [part.values.shape for part in found[:2]] == [(0, 3), (0, 5)]
    assert (found.indices.shape, found.counts.to_list()) == (shape[:2], [[]] * shape[0])


@pytest.mark.parametrize(
    "voxel_size", [2, np.float64(2), np.array([2, 2]), (2, 2.0), tf.constant(2), tf.Variable(2.0)]
)
def test_every_form_of_voxel_size(voxel_size):
    found = voxel_subsample([[[0, 1], [1, 2], [1, 1]]], voxel_size)
    assert (found.counts.to_list(), found.features.shape) == ([[2, 1]], (1, None, 0))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        *(({"voxel_size": size}, "positive and finite") for size in (0, -1, np.nan, [1, np.inf])),
        ({"voxel_size": 1e-50}, "does not fit in float32"),
        ({"voxel_size": [1, 1, 1]}, "voxel_size"),
        ({"voxel_size": [[1, 1]]}, "one for each axis"),
        ({"points": np.full((2, 3, 2), np.nan)}, "not finite"),
        ({"features": np.ones((3, 2, 1))}, "one row for each point"),
        ({"features": np.ones((1, 3, 1))}, "one row for each point"),
        ({"features": np.ones((2, 3))}, "features must be"),
    ],
)
def test_refusals(changes, words):
    arguments = {"points": tf.ones([2, 3, 2]), "voxel_size": 1} | changes
    with pytest.raises(tf.errors.InvalidArgumentError, match=words):
        voxel_subsample(**arguments)
