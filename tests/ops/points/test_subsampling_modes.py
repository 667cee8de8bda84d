"""The subsampling ops in graphs and in Keras, and their gradients."""

import numpy as np
import pytest
import tensorflow as tf
from subsampling_cases import cloud, ragged

import tf_custom_ops as tfops
from tf_custom_ops.ops import farthest_point_sample, voxel_subsample

POINTS = tf.constant(cloud("normal", 24).reshape(2, 12, 3))
FEATURES = tf.constant(cloud("normal", 24, 18).reshape(2, 12, 18))
exhaustive = pytest.mark.exhaustive


def everything(points, features, count=5, voxel_size=1.5):
    found = voxel_subsample(points, voxel_size, features)
    flat = tf.nest.flatten(found, expand_composites=True)
    return [farthest_point_sample(points, count), *flat]


def assert_equal(actual, expected):
    assert len(actual) == len(expected)
    for ours, wanted in zip(actual, expected):
        np.testing.assert_array_equal(np.ravel(ours), np.ravel(wanted))


def test_settings_may_be_tensors_of_unknown_shape():
    specs = [tf.TensorSpec(None), tf.TensorSpec(None), tf.TensorSpec(None, tf.int32)]
    function = tf.function(everything, [*specs, tf.TensorSpec(None)], autograph=False)
    assert_equal(function(POINTS, FEATURES, 5, 1.5), everything(POINTS, FEATURES))
    assert_equal(function(POINTS, FEATURES, 5, [1.5] * 3), everything(POINTS, FEATURES))


def test_ragged_inputs_in_a_graph_must_have_the_same_rows():
    specs = [tf.RaggedTensorSpec([None, None, width], ragged_rank=1) for width in (3, 2)]
    function = tf.function(lambda *batches: everything(*batches), specs, autograph=False)
    points = ragged([cloud("normal", size) for size in (4, 9)])
    assert_equal(function(points, points[..., :2]), everything(points, points[..., :2]))
    for sizes in [(9, 4), (4, 9, 0), (13,)]:
        with pytest.raises(tf.errors.InvalidArgumentError, match="one row for each point"):
            function(points, ragged([cloud("normal", size, 2) for size in sizes]))


def test_static_shapes():
    def shapes(points, features):
        assert farthest_point_sample(points, 5).shape == [2, 5]
        assert farthest_point_sample(points, tf.constant(5)).shape == [2, 5]
        found = [part.shape.as_list() for part in voxel_subsample(points, 1, features)]
        assert found == [[2, None, 3], [2, None, 18], [2, 12], [2, None]]

    tf.function(shapes, autograph=False).get_concrete_function(POINTS, FEATURES)


def ours(points, features):
    found = voxel_subsample(points, 1.5, features)
    return tf.concat([found.points.values, found.features.values], 1) ** 3


def composed(points, features):
    found = voxel_subsample(POINTS, 1.5)
    voxels = tf.cast(found.indices, tf.int64) + found.counts.row_starts()[:, None]
    members = tf.one_hot(tf.reshape(voxels, [-1]), tf.size(found.counts.values), axis=0)
    sums = members @ tf.reshape(tf.concat([points, features], 2), [24, -1])
    return (sums / tf.reduce_sum(members, 1, keepdims=True)) ** 3


def derivatives(function):
    inputs = [POINTS, FEATURES]
    with tf.autodiff.ForwardAccumulator(inputs, [x + 1 for x in inputs]) as forward:
        tangent = forward.jvp(function(*inputs))
    with tf.GradientTape() as outer:
        outer.watch(inputs)
        with tf.GradientTape() as inner:
            inner.watch(inputs)
            y = function(*inputs)
        first = inner.gradient(y, inputs)
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        sums = tf.reduce_sum(function(*inputs), 0)
    return [tangent, *first, *outer.gradient(first, inputs), *tape.jacobian(sums, inputs)]


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
def test_every_kind_of_derivative(wrap):
    for actual, expected in zip(derivatives(wrap(ours)), derivatives(composed)):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def test_a_gradient_passes_through_the_gathered_picks():
    @tf.function
    def picked(points):
        return tf.gather(points, farthest_point_sample(points, 12), batch_dims=1)

    with tf.GradientTape() as tape:
        tape.watch(POINTS)
        y = picked(POINTS)
    np.testing.assert_array_equal(tf.convert_to_tensor(tape.gradient(y, POINTS)), 1)


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
def test_a_keras_model_is_saved_and_loaded(policy, tmp_path):
    keras = pytest.importorskip("keras", "3")
    points, features = keras.Input((None, 3)), keras.Input((None, 18))
    keras.config.set_dtype_policy(policy)
    try:
        dense = keras.layers.Dense(4)
        found = voxel_subsample(points, [1.5, 1, 2], dense(features))
        picks = farthest_point_sample(voxel_subsample(points, 1).points, 3)
        model = keras.Model([points, features], [found.features, picks])
    finally:
        keras.config.set_dtype_policy("float32")
    assert [output.shape for output in model.outputs] == [(None, None, 4), (None, 3)]
    model.save(tmp_path / "model.keras")
    means, picks = keras.saving.load_model(tmp_path / "model.keras")([POINTS, FEATURES])
    expected = voxel_subsample(POINTS, [1.5, 1, 2], dense(FEATURES)).features
    assert (means.dtype, means.to_list()) == (dense.compute_dtype, expected.to_list())
    assert_equal(picks, farthest_point_sample(voxel_subsample(POINTS, 1).points, 3))


@exhaustive
def test_the_checks_find_nothing_in_the_pruned_search():
    points = ragged([cloud("every scale", size) for size in (4200, 7)])
    assert tfops.check(farthest_point_sample, points, 800, sanitize=True).findings == []


@exhaustive
def test_offsets_beyond_32_bits():
    with open("/proc/meminfo") as memory:
        free = next(int(line.split()[1]) for line in memory if line.startswith("MemAvailable"))
    if free < 7 << 20:
        pytest.skip("needs 7 GiB of free memory")
    rows, channels = 2**15 + 2, 2**16
    column = tf.cast(tf.range(rows) >= rows - 2, tf.float16)[None, :, None]
    features = tf.broadcast_to(column, [1, rows, channels])
    points = (tf.range(rows, dtype=tf.float32) / 128)[None, :, None]
    means = voxel_subsample(points, 1, features).features.values.numpy()
    assert (means[-1] == 1).all() and not means[:-1].any()
