"""farthest_point_sample against NumPy, and what it refuses."""

import numpy as np
import pytest
import tensorflow as tf
from subsampling_cases import KINDS, cloud, farthest, ragged

from tf_custom_ops.ops import farthest_point_sample

both_dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])
# From these sizes on, the search is pruned.
PRUNED_SIZE, PRUNED_COUNT = 4200, 800


@both_dtypes
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dims", [1, 2, 3, 11])
def test_every_cloud_of_a_ragged_batch_is_exact(kind, dims, dtype):
    clouds = [cloud(kind, size, dims, dtype) for size in (1, 2, 65, 64, 90)]
    expected = [farthest(points, 80, any_exponent=True) for points in clouds]
    np.testing.assert_array_equal(farthest_point_sample(ragged(clouds), 80), expected)


@both_dtypes
@pytest.mark.parametrize("kind", KINDS[:4])
@pytest.mark.parametrize(("size", "dims"), [(PRUNED_SIZE, 2), (17_000, 3), (PRUNED_SIZE, 4)])
def test_the_pruned_search_is_exact(kind, size, dims, dtype):
    clouds = [cloud(kind, each, dims, dtype) for each in (30, size)]
    expected = [farthest(points, PRUNED_COUNT) for points in clouds]
    np.testing.assert_array_equal(farthest_point_sample(ragged(clouds), PRUNED_COUNT), expected)


@both_dtypes
@pytest.mark.parametrize("kind", KINDS)
def test_pruning_changes_no_index(kind, dtype):
    """With further axes of zeros, the distances are the same and the search is brute force."""
    points = cloud(kind, PRUNED_SIZE, 3, dtype)[None]
    pruned = farthest_point_sample(points, PRUNED_SIZE).numpy()
    padded = np.pad(points, [(0, 0), (0, 0), (0, 6)])
    np.testing.assert_array_equal(pruned, farthest_point_sample(padded, PRUNED_SIZE))
    assert sorted(pruned[0]) == list(range(PRUNED_SIZE))


@both_dtypes
def test_subnormal_coordinates_differ(dtype):
    # NumPy itself would flush them, if a library has told this thread to.
    points = np.array([0, 1, 9, 4, 9], f"int{np.finfo(dtype).bits}").view(dtype)
    assert farthest_point_sample(points[None, :, None], 5).numpy().tolist() == [[0, 2, 3, 1, 4]]


def test_duplicates_come_last_and_then_the_indices_start_again():
    points = [[[0, 0], [0, 0], [3, 0], [-3, 0], [3, 0]]]
    assert farthest_point_sample(points, 8).numpy().tolist() == [[0, 2, 3, 1, 4, 0, 2, 3]]


def test_float64_is_not_narrowed():
    points = 1 + np.array([[[0], [1e-12], [2e-12]]])
    assert farthest_point_sample(points, 2).numpy().tolist() == [[0, 2]]


@pytest.mark.parametrize(("shape", "count"), [((0, 5, 3), 4), ((2, 0, 3), 0), ((2, 5, 3), 0)])
def test_empty_results(shape, count):
    indices = farthest_point_sample(tf.zeros(shape), count)
    assert (indices.shape, indices.dtype) == ((shape[0], count), tf.int32)


@pytest.mark.parametrize("convert", [np.int8, np.array, tf.constant, tf.Variable])
def test_every_form_of_count(convert):
    points = cloud("normal", 20)
    assert farthest_point_sample(points[None], convert(6)).numpy()[0].tolist() == [
        *farthest(points, 6)
    ]


@pytest.mark.parametrize(
    ("points", "count", "error", "words"),
    [
        ([[[0, np.nan]]], 1, tf.errors.InvalidArgumentError, "point 0 in cloud 0 .* nan"),
        ([[[0, 0], [-np.inf, 0]]], 1, tf.errors.InvalidArgumentError, "point 1 .* -inf"),
        (np.zeros((2, 0, 3)), 1, tf.errors.InvalidArgumentError, "cloud 0 of points is empty"),
        (np.zeros((2, 4, 0)), 1, tf.errors.InvalidArgumentError, "at least one coordinate"),
        (np.zeros((4, 3)), 1, tf.errors.InvalidArgumentError, r"points\[None\]"),
        ([[[0]]], -1, tf.errors.InvalidArgumentError, "count"),
        ([[[0]]], 2**40, tf.errors.InvalidArgumentError, "count is .* from 0 to"),
        ([[[0]]], 2.0, TypeError, "count must be an integer"),
        (np.zeros((1, 4, 3), np.float16), 1, TypeError, "points is float16"),
    ],
)
def test_refusals(points, count, error, words):
    with pytest.raises(error, match=words):
        farthest_point_sample(points, count)


def test_a_huge_count_in_a_tensor_does_not_wrap_around():
    with pytest.raises(tf.errors.ResourceExhaustedError):
        farthest_point_sample([[[0]]], tf.constant(2**50 + 1))
