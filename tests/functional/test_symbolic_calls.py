"""Op functions take Keras's symbolic tensors."""

import copy
import json

import numpy as np
import pytest
import shipped
import tensorflow as tf
from support import FIXTURES

import tf_custom_ops as tfops

keras = pytest.importorskip("keras", "3")

RNG = np.random.default_rng(0)
IMAGES = RNG.standard_normal((2, 8, 8, 4)).astype(np.float32)
BOXES = np.float32([[[0, 0, 4, 5], [1, 2, 7, 7]], [[2, 1, 6, 3], [0, 0, 7, 7]]])
OFFSET = RNG.standard_normal((2, 8, 8, 2)).astype(np.float32)
FILTERS = RNG.standard_normal((1, 1, 4, 3)).astype(np.float32)


@pytest.fixture(scope="module")
def optional():
    return tfops.load(FIXTURES / "optional_ops.cc")


def through_json(model):
    config = json.dumps(keras.saving.serialize_keras_object(model))
    return keras.saving.deserialize_keras_object(json.loads(config))


def compare(function, *arrays):
    """Checks a model of the function, and a copy from its config, against a direct call."""
    inputs = [keras.Input(batch_shape=(None, *x.shape[1:]), dtype=x.dtype) for x in arrays]
    symbolic, expected = function(*inputs), function(*map(tf.constant, arrays))
    tf.nest.assert_same_structure(symbolic, expected)
    model = keras.Model(inputs, tf.nest.flatten(symbolic))
    for results in (model(list(arrays)), through_json(model)(list(arrays))):
        for spec, result, wanted in zip(*map(tf.nest.flatten, (symbolic, results, expected))):
            assert spec.dtype == result.dtype == wanted.dtype
            assert wanted.shape.is_compatible_with(spec.shape)
            np.testing.assert_array_equal(result, wanted)
    return symbolic


def test_shapes_come_from_the_shape_function(bin_mean):
    assert compare(lambda x: bin_mean(x, 2), IMAGES[0, 0]).shape == (None, 2)
    with pytest.raises(ValueError, match="cols % width == 0"):
        bin_mean(keras.Input((4,)), 3)


def test_lists_constants_and_several_outputs(list_ops):
    rows, constant = IMAGES[0, 0], IMAGES[1, 1]
    starts = np.float32([1, 2, 3])
    result = compare(lambda x: list_ops.row_sums([x, constant, x], starts), rows)
    assert [y.shape for y in result.ys] == [(None,), (8,), (None,)]
    compare(lambda x: list_ops.RowSums(xs=(tf.constant(constant), x), starts=[0.5, 1]), rows)


def test_optional_inputs(optional):
    rows = IMAGES[0, 0]
    compare(lambda x: optional.shift(x, times=np.int64(2)), rows)
    compare(lambda x: optional.shift(x, None, [1, 2, 3, 4.5], times=1), np.float64(rows))


@pytest.mark.parametrize("name", ["roi_pool", "roi_align", "ps_roi_pool", "ps_roi_align"])
def test_roi_functions(name):
    function = getattr(tfops.ops, name)
    result = compare(lambda x, boxes: function(x, boxes, (2, 1), box_format="yxyx"), IMAGES, BOXES)
    assert result.shape[:4] == (None, 2, 2, 1)


def test_the_other_built_in_functions():
    def pyramid(x, boxes):
        return tfops.ops.multilevel_roi_align([x, x[:, ::2, ::2]], boxes, 2, [1, 0.5])

    compare(pyramid, IMAGES, BOXES)
    compare(lambda x, d: tfops.ops.deform_conv2d(x, d, FILTERS, padding="SAME"), IMAGES, OFFSET)
    functions = {name for name in tfops.ops.__all__ if name not in ("load", "enable_gpu")}
    assert functions == set(tfops.runtime.functions.builtin_functions)


def test_ragged_boxes_give_a_ragged_result():
    inputs = [keras.Input((8, 8, 4)), keras.Input((None, 4), ragged=True)]
    pooled = tfops.ops.roi_align(*inputs, 1)
    assert pooled.ragged and pooled.shape == (None, None, 1, 1, 4)
    boxes = tf.RaggedTensor.from_row_lengths(BOXES.reshape(4, 4), [3, 1])
    result = through_json(keras.Model(inputs, pooled))([tf.constant(IMAGES), boxes])
    assert result.to_list() == tfops.ops.roi_align(IMAGES, boxes, 1).to_list()


def test_strings_ragged_tensors_and_seeds(varied):
    words = keras.Input((), dtype="string")
    letters, codes = varied.letters(varied.reversed(words, b"\xff"))
    assert letters.ragged and (letters.dtype, codes.shape) == ("string", (None, None))
    model = through_json(keras.Model(words, codes))
    assert model(tf.constant(["ab", ""])).to_list() == [[98, 97, 255], [255]]

    x = keras.Input((None,), ragged=True)
    model = keras.Model(x, varied.tripled(varied.tripled(x)))
    assert model(tf.ragged.constant([[1.0, 2], []])).to_list() == [[9, 18], []]

    compare(lambda x: varied.noisy(x, seed=[1, 2]), IMAGES[0, 0])
    x = keras.Input((4,))
    model = keras.Model(x, varied.noisy(x))
    first, second = (model.predict(IMAGES[0, 0], verbose=0) for _ in range(2))
    assert (first != second).any()


def test_state_is_refused(stateful):
    with pytest.raises(TypeError, match="diary of note is a variable or other state"):
        stateful.note(tfops.State(), keras.Input((), dtype="string"))


def test_predict_may_not_separate_boxes_from_their_images():
    inputs = [keras.Input((8, 8, 4)), keras.Input((5,))]
    model = keras.Model(inputs, tfops.ops.roi_align(*inputs, 1))
    with pytest.raises(ValueError, match="roi_align takes its boxes as"):
        model.predict([IMAGES, np.zeros((2, 5), np.float32)], verbose=0)


def test_a_model_trains_and_can_be_copied():
    x = keras.Input((1,))
    dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")
    model = keras.Model(x, shipped.power()(dense(x), name="cube"))
    model.compile(keras.optimizers.SGD(0.01), "mse")
    model.fit(np.ones((1, 1)), np.zeros((1, 1)), verbose=0)
    assert dense.kernel.numpy().item() == pytest.approx(1 - 0.01 * 2 * 3)
    assert copy.deepcopy(model)(np.ones((1, 1))) == model(np.ones((1, 1)))
    assert keras.models.clone_model(model).get_layer("cube").output.shape == (None, 1)
    assert model.compute_output_shape((7, 1)) == (7, 1)


def test_mixed_precision_casts_no_input(derived, bin_mean):
    keras.config.set_dtype_policy("mixed_float16")
    try:
        x = keras.Input((2,))
        model = keras.Model(x, bin_mean(x, 2))
        assert model(np.float32([[2049, 2049]])).numpy().item() == 2049
        short = keras.layers.Dense(2)(x)
        assert [y.dtype for y in derived.precisions(short, [1, 2])] == ["float16", "float64"]
        with pytest.raises(TypeError, match=r"(?s)float16.*keras.ops.cast"):
            bin_mean(short, 2)
        with pytest.raises(TypeError, match="rois is float16"):
            tfops.ops.roi_align(keras.Input((8, 8, 4)), keras.Input((2, 4), dtype="float16"), 1)
    finally:
        keras.config.set_dtype_policy("float32")


@pytest.mark.parametrize("kind", [tf.Variable, keras.Variable])
def test_a_variable_is_refused(derived, kind):
    with pytest.raises(TypeError, match="w of precisions is a variable"):
        derived.precisions(keras.Input((2,)), kind(np.float32([1, 2])))


def test_a_hand_written_op_without_a_shape_function_is_refused(sample_ops):
    with pytest.raises(ValueError, match=r"weighted_sum has an output of unknown rank.*SetShapeFn"):
        sample_ops.weighted_sum([keras.Input((2,))], 2.0)


@pytest.mark.parametrize(
    "value",
    [b"\xff", 1j, float("inf"), tf.int8, np.uint8(3), np.array([b"a", b"\xff"], object), [None]],
    ids=repr,
)
def test_constants_keep_their_type_and_value(value):
    from tf_custom_ops.functional import arguments

    restored = arguments.decode(json.loads(json.dumps(arguments.encode(value, "x", []))))([])
    assert type(restored) is type(value) and np.all(restored == value)
