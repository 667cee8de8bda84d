"""The Keras layers: in functional models, in training, in mixed precision and in files."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from forking import run_forked
from support import FIXTURES

import tf_custom_ops as tfops

if keras.__version__ < "3":
    pytest.skip("needs Keras 3", allow_module_level=True)

RNG = np.random.default_rng(0)
IMAGES = RNG.standard_normal((8, 12, 16, 3)).astype(np.float32)
BOXES = np.float32(np.sort(RNG.uniform(0, 12, (8, 3, 2, 2)), axis=2).reshape(8, 3, 4))
# By class: the function, and arguments that differ from the defaults.
ROI_LAYERS = {
    "RoiPool": ("roi_pool", {"spatial_scale": 0.9}),
    "RoiAlign": ("roi_align", {"spatial_scale": 0.9, "sampling_ratio": 3, "aligned": False}),
    "PsRoiPool": ("ps_roi_pool", {"box_format": "yxyx"}),
    "PsRoiAlign": ("ps_roi_align", {"box_format": "rel_xyxy", "image_size": (1, 2)}),
    "MultilevelRoiAlign": (
        "multilevel_roi_align",
        {"spatial_scales": [1, 0.5], "canonical_scale": 3, "canonical_level": 1},
    ),
}


def roi_layer(name, **options):
    return getattr(tfops.layers, name)((2, 1), **ROI_LAYERS[name][1], **options)


def features_for(name, features):
    return [features, features[:, ::2, ::2]] if name.startswith("Multi") else features


def every_layer_model():
    images, boxes = keras.Input((None, None, 3)), keras.Input((None, 4))
    offset = keras.layers.Conv2D(36, 3, padding="same")(images)
    modulation = keras.layers.Conv2D(18, 3, padding="same", activation="sigmoid")(images)
    features = keras.layers.Conv2D(4, 1)(images)
    features = tfops.layers.DeformConv2D(
        6, 3, padding="same", groups=2, activation="tanh", kernel_regularizer="l2"
    )(features, offset, modulation)
    offset = keras.layers.Conv2D(2, 1)(images)
    features = tfops.layers.DeformConv2D(4, 1, use_bias=False)(features, offset)
    pooled = [roi_layer(name)(features_for(name, features), boxes) for name in ROI_LAYERS]
    output = keras.layers.Dense(1, dtype="float32")(keras.layers.Concatenate()(pooled))
    return keras.Model([images, boxes], output)


@pytest.fixture(params=["float32", "mixed_float16", "mixed_bfloat16"])
def policy(request):
    keras.config.set_dtype_policy(request.param)
    yield keras.config.dtype_policy()
    keras.config.set_dtype_policy("float32")


@pytest.mark.parametrize("name", ROI_LAYERS)
def test_a_roi_layer_is_its_op_and_leaves_the_boxes_unrounded(name, policy):
    function, settings = ROI_LAYERS[name]
    features = np.tile(IMAGES, 2)
    narrow = features_for(name, tf.cast(features, policy.compute_dtype))
    expected = getattr(tfops.ops, function)(narrow, BOXES, (2, 1), **settings)
    inputs = [keras.Input((12, 16, 6)), keras.Input((3, 4))]
    symbolic = roi_layer(name)(features_for(name, inputs[0]), inputs[1])
    assert (symbolic.shape, symbolic.dtype) == ((None, *expected.shape[1:]), policy.compute_dtype)
    shapes = [(None, 12, 16, 6), (None, 6, 8, 6)] if name.startswith("Multi") else inputs[0].shape
    assert roi_layer(name).compute_output_shape(shapes, inputs[1].shape) == symbolic.shape
    for actual in (
        roi_layer(name)(features_for(name, features), BOXES),
        keras.Model(inputs, symbolic)([features, BOXES]),
    ):
        assert actual.dtype == expected.dtype
        np.testing.assert_array_equal(actual, expected)


def test_boxes_may_be_rows_a_list_or_ragged():
    layer, features = tfops.layers.RoiAlign(2), keras.Input((12, 16, 3))
    assert layer(features, keras.Input((5,))).shape == (None, 2, 2, 3)
    parts = [keras.Input((4,)), keras.Input((4,))]
    expected = np.reshape(layer(IMAGES[:2], BOXES[:2]), (6, 2, 2, 3))
    by_list = keras.Model([features, *parts], layer(features, parts))
    np.testing.assert_array_equal(by_list([IMAGES[:2], *BOXES[:2]]), expected)
    boxes = keras.Input((None, 4), ragged=True)
    by_ragged = keras.Model([features, boxes], layer(features, boxes))
    ragged = tf.RaggedTensor.from_tensor(BOXES[:2], lengths=[3, 1])
    np.testing.assert_array_equal(by_ragged([tf.constant(IMAGES[:2]), ragged]).values, expected[:4])


def test_the_convolution_takes_the_weights_of_keras_own():
    settings = {"strides": 2, "padding": "same", "groups": 3, "activation": "relu"}
    plain = keras.layers.Conv2D(6, (2, 3), bias_initializer="random_normal", **settings)
    deformable = tfops.layers.DeformConv2D.from_config(plain.get_config())
    expected, offset = plain(IMAGES), np.zeros((8, 6, 8, 12), np.float32)
    assert deformable.compute_output_shape(IMAGES.shape, offset.shape) == expected.shape
    deformable(IMAGES, offset)
    deformable.set_weights(plain.get_weights())
    np.testing.assert_allclose(deformable(IMAGES, offset), expected, atol=1e-5)


def test_fit_trains_every_weight(policy):
    keras.utils.set_random_seed(0)
    model = every_layer_model()
    before = model.get_weights()
    model.compile(keras.optimizers.Adam(0.02), "mse")
    history = model.fit([IMAGES, BOXES], np.ones((8, 3, 2, 1, 1)), 4, epochs=15, verbose=0)
    assert history.history["loss"][-1] < 0.3 * history.history["loss"][0]
    assert all(w.dtype == "float32" for w in model.weights) and model.losses
    assert all(np.any(old != new) for old, new in zip(before, model.get_weights()))


@pytest.mark.slow
def test_files_reload_in_a_new_process(tmp_path):
    expected = []
    for policy in ("mixed_float16", "float32"):
        keras.config.set_dtype_policy(policy)
        model = every_layer_model()
        model.save(tmp_path / f"{policy}.keras")
        expected.append(model([IMAGES, BOXES]))
    np.savez(tmp_path / "inputs.npz", IMAGES, BOXES)
    code = """
        import keras, numpy as np, tf_custom_ops.layers
        models = [keras.saving.load_model(f"{name}.keras") for name in ("mixed_float16", "float32")]
        np.save("y.npy", [model(list(np.load("inputs.npz").values())) for model in models])
    """
    assert "Warning" not in run_forked(code, cwd=tmp_path).stderr
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), expected)


def test_the_configurations_in_saved_files_still_load():
    stored = json.loads((FIXTURES / "layer_configs.json").read_text())
    for name, config in stored.items():
        layer = keras.saving.get_registered_object(name).from_config(config)
        current = json.loads(json.dumps(layer.get_config()))
        assert {key: current[key] for key in config} == config
    assert sorted(stored) == [f"tf_custom_ops>{name}" for name in tfops.layers.__all__]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda m: m.RoiAlign(2, box_format="xywh"), "box_format must be one of"),
        (lambda m: m.RoiPool(0)(keras.Input((4, 4, 4)), keras.Input((5,))), "pooled_height is 0"),
        (lambda m: m.PsRoiPool(3)(keras.Input((4, 4, 4)), keras.Input((5,))), "number of bins"),
        (lambda m: m.RoiAlign(2, data_format="channels_first"), "takes its channels last"),
        (lambda m: m.DeformConv2D(5, 3, groups=2), "multiple of groups"),
        (lambda m: m.DeformConv2D(4, 0), "kernel_size must be positive"),
        (lambda m: m.DeformConv2D(4, 3, padding="causal"), "padding must be"),
        (lambda m: m.DeformConv2D(4, 1)(*[keras.Input((4, 4, None))] * 2), "channels are known"),
        (lambda m: m.DeformConv2D(4, 3)(*[keras.Input((4, 4, 18))] * 2), "must have the size 2"),
    ],
)
def test_a_mistake_shows_when_the_model_is_built(make, words):
    with pytest.raises(ValueError, match=words):
        make(tfops.layers)
