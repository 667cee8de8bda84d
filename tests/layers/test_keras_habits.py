"""What Keras does to a layer's inputs and results must not change which place is pooled."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_custom_ops as tfops

if keras.__version__ < "3":
    pytest.skip("needs Keras 3", allow_module_level=True)

# Keras turns an error into this warning as it builds a subclassed model, and then calls the model.
pytestmark = pytest.mark.filterwarnings("ignore:.*unbuilt state")

# Each pixel holds its image's number.
IMAGES = np.ones((4, 4, 4, 1), np.float32) * np.arange(4, dtype=np.float32)[:, None, None, None]
ROWS = np.float32([[image, 0, 0, 4, 4] for image in (1, 0, 1, 0)])
# Each pixel holds 1 where this box lies, which is not where either 16-bit type puts it.
STRIPE, FAR_BOX = np.float32(np.arange(2100) == 2049).reshape(1, 1, -1, 1), [2049, 0, 2050, 1]


class Pooling(keras.Model):
    def __init__(self, pool):
        super().__init__()
        self.pool = pool

    def call(self, inputs):
        return self.pool(inputs) if isinstance(self.pool, keras.Model) else self.pool(*inputs)


def functional(*box_shape, after=lambda x: x, **options):
    inputs = [keras.Input((None, None, 1)), keras.Input(box_shape, **options)]
    return keras.Model(inputs, after(tfops.layers.RoiAlign(1)(*inputs)))


def ragged_boxes(*counts):
    return tf.ragged.constant([[[0, 0, 4, 4.0]] * count for count in counts], ragged_rank=1)


@pytest.fixture(params=["float16", "bfloat16"])
def short(request):
    keras.config.set_dtype_policy(f"mixed_{request.param}")
    yield request.param
    keras.config.set_dtype_policy("float32")


def test_boxes_that_a_model_rounds_are_refused_until_it_stops(short):
    model, inputs = Pooling(tfops.layers.RoiAlign(1)), [STRIPE, np.float32([[FAR_BOX]])]
    with pytest.raises(TypeError, match=f"rois is {short}.*self.autocast = False"):
        model(inputs)
    model.autocast = False
    assert float(tf.squeeze(model(inputs))) == 1


def test_boxes_that_a_functional_model_widens_again_are_refused(short):
    model, inputs = Pooling(functional(None, 4)), [STRIPE, np.float32([[FAR_BOX]])]
    for call in (lambda: model.predict(inputs, verbose=0), lambda: model(inputs)):
        with pytest.raises(TypeError, match=f"rois was cast to {short} and back"):
            call()
    model.autocast = False
    assert model.predict(inputs, verbose=0).item() == model(inputs).numpy().item() == 1


def test_boxes_from_a_16_bit_layer_are_refused_as_the_model_is_built(short):
    features, boxes = keras.Input((4, 4, 1)), keras.Input((None, 4))
    with pytest.raises(TypeError, match='dtype="float32"'):
        tfops.layers.RoiPool(1)(features, keras.layers.Rescaling(2)(boxes))
    rescaled = keras.layers.Rescaling(2, dtype="float32")(boxes)
    assert tfops.layers.RoiPool(1)(features, rescaled).dtype == short


def test_the_convolution_leaves_float32_offsets_unrounded(short):
    layer = tfops.layers.DeformConv2D(1, 1, kernel_initializer="ones")
    offset = np.tile(np.float32([0, 2048.25]), (1, 1, 2100, 1))
    inputs = [keras.Input((1, 2100, 1)), keras.Input((1, 2100, 2))]
    model = keras.Model(inputs, layer(*inputs))
    for result in (layer(STRIPE, offset), model([STRIPE, offset])):
        assert result.dtype == model.output.dtype == short
        assert np.float32(result).ravel()[:3].tolist() == [0.25, 0.75, 0]


@pytest.mark.parametrize("eagerly", [False, True])
@pytest.mark.parametrize("method", ["predict", "evaluate", "fit"])
@pytest.mark.parametrize("kind", ["functional", "subclassed"])
def test_rows_of_boxes_are_not_cut_into_batches(kind, method, eagerly):
    model = functional(5) if kind == "functional" else Pooling(tfops.layers.RoiAlign(1))
    assert np.ravel(model([IMAGES, ROWS])).tolist() == [1, 0, 1, 0]
    model.compile(loss="mse", run_eagerly=eagerly)
    targets = [] if method == "predict" else [np.zeros((4, 1, 1, 1))]
    with pytest.raises(ValueError, match=rf"{method} would cut .* \[images, boxes, 4\]"):
        getattr(model, method)([IMAGES, ROWS], *targets, batch_size=2, verbose=0)


def test_a_list_of_boxes_is_not_cut_into_batches():
    with pytest.raises(ValueError, match=r"a list of \[boxes, 4\], and predict would cut"):
        Pooling(tfops.layers.RoiAlign(1)).predict([IMAGES, [ROWS[:, 1:]] * 4], verbose=0)


def test_rows_of_boxes_may_come_in_whole_batches():
    batches = tf.data.Dataset.from_tensors(((IMAGES, ROWS[:3]),)).repeat(2)
    assert functional(5).predict(batches, verbose=0).ravel().tolist() == [1, 0, 1] * 2


def test_a_model_may_make_its_own_rows_of_boxes():
    class Whole(Pooling):
        def call(self, images):
            indices = tf.range(tf.shape(images)[0], dtype=tf.float32)[:, None]
            return self.pool(images, indices * [1, 0, 0, 0, 0] + [0, 0, 0, 4, 4])

    found = Whole(tfops.layers.RoiAlign(1)).predict(IMAGES, batch_size=2, verbose=0)
    assert found.ravel().tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("mode", ["eager", "function", "xla"])
@pytest.mark.parametrize("layer", [keras.layers.Flatten, lambda: keras.layers.Reshape((-1,))])
def test_reshaping_never_moves_boxes_between_images(layer, mode, request):
    model = functional(None, 4, ragged=True, after=lambda x: layer()(keras.layers.ReLU()(x)))
    if mode == "xla":
        request.getfixturevalue("bridge")
    if mode != "eager":
        model = tf.function(model, jit_compile=mode == "xla")
    images = tf.constant(IMAGES[1:3])
    assert model([images, ragged_boxes(2, 2)]).numpy().tolist() == [[1, 1], [2, 2]]
    with pytest.raises(tf.errors.OpError, match="would move values between the rows"):
        model([images, ragged_boxes(3, 1)])


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda m: m.RoiAlign(2**64), "output_size is 18446744073709551616, but must be from 1"),
        (lambda m: m.RoiPool(1, 10**400), "spatial_scale is an integer that does not fit"),
        (lambda m: m.PsRoiAlign(1, 1e-50), "spatial_scale is 1e-50, which does not fit in float32"),
        (lambda m: m.DeformConv2D(2**64, 1), "filters must be positive and below"),
        (lambda m: m.DeformConv2D(1, 2**64), "kernel_size must be positive and below"),
        (lambda m: m.DeformConv2D(1, 1, padding=2**64), "padding is 18446744073709551616, but"),
    ],
)
def test_a_number_that_does_not_fit_is_named_as_the_model_is_built(make, words):
    with pytest.raises(ValueError, match=words):
        make(tfops.layers)(keras.Input((4, 4, 1)), keras.Input((None, 4)))
