"""A Keras model is saved with the inputs that it declares, and with the options given."""

import numpy as np
import pytest
import tensorflow as tf

import tf_custom_ops as tfops

keras = pytest.importorskip("keras", "3")

IMAGES = tf.reshape(tf.range(32.0), [2, 4, 4, 1])
IDS = tf.constant([[1001, 1002, 1003]], tf.int64)


def saved(model, folder, **options):
    """Stock TensorFlow loads it, which is enough while this process has the ops."""
    tfops.save(model, folder, **options)
    return tf.saved_model.load(str(folder))


def pooling_model(**options):
    inputs = [keras.Input((4, 4, 1), name="images"), keras.Input((None, 4), name="rois", **options)]
    return keras.Model(inputs, tfops.layers.RoiAlign(1)(*inputs))


class Lookup(keras.Model):
    def __init__(self):
        super().__init__(dtype="mixed_bfloat16")
        self.table = keras.layers.Embedding(2000, 1, weights=np.arange(2000.0)[:, None])

    def call(self, ids):
        return self.table(ids)[..., 0]


def test_a_model_is_callable_and_has_a_serving_signature(tmp_path, capsys):
    model, boxes = pooling_model(), tf.constant([[[0, 0, 2, 2.0]]] * 2)
    loaded = saved(model, tmp_path)
    assert capsys.readouterr().out == ""
    (served,) = loaded.signatures["serving_default"](images=IMAGES, rois=boxes).values()
    for result in (loaded([IMAGES, boxes]), loaded.serve([IMAGES, boxes]), served):
        assert np.ravel(result).tolist() == [2.5, 18.5]


def test_a_ragged_input_stays_ragged(tmp_path):
    boxes = tf.ragged.constant([[[0, 0, 2, 2.0]] * 3, [[0, 0, 2, 2.0]]], ragged_rank=1)
    pooled = saved(pooling_model(ragged=True), tmp_path)([IMAGES, boxes])
    assert pooled[:, :, 0, 0, 0].to_list() == [[2.5] * 3, [18.5]]


def test_nested_sparse_and_integer_inputs_stay_as_they_are(tmp_path):
    ids, counts = keras.Input((3,), dtype="int64"), keras.Input((2,), sparse=True)
    total = keras.layers.Dense(1, kernel_initializer="ones")(counts)
    model = keras.Model({"a": [ids], "b": (counts,)}, {"ids": ids + 2**40, "total": total})
    result = saved(model, tmp_path)({"a": [IDS], "b": (tf.sparse.from_dense([[0, 5.0]]),)})
    np.testing.assert_array_equal(result["ids"], IDS + 2**40)
    assert result["total"] == 5


def test_a_sequential_model_takes_its_lookup_table_along(tmp_path):
    lookup = keras.layers.StringLookup(vocabulary=["a", "b"])
    model = keras.Sequential([keras.Input((2,), dtype="string"), lookup])
    assert saved(model, tmp_path)(tf.constant([["b", "a"]])).numpy().tolist() == [[2, 1]]


def test_a_subclassed_model_is_never_saved_with_guessed_inputs(tmp_path):
    model = Lookup()
    model(IDS)
    for wrong in (None, tf.TensorSpec([None, 3], tf.int64), [(None, 3)]):
        with pytest.raises(tfops.Error, match="Give an input_signature"):
            tfops.save(model, tmp_path, input_signature=wrong)
    loaded = saved(model, tmp_path, input_signature=[tf.TensorSpec([None, None], tf.int64)])
    np.testing.assert_array_equal(loaded(IDS), IDS)


def test_a_subclassed_model_may_declare_its_inputs_on_call(tmp_path):
    class Declared(keras.Model):
        @tf.function(input_signature=[tf.RaggedTensorSpec([None, None], tf.int64)])
        def call(self, ids):
            return tf.reduce_sum(ids, axis=1)

    model, ids = Declared(), tf.ragged.constant([[2**40, 1], [3]], tf.int64)
    model(ids)
    assert saved(model, tmp_path)(ids).numpy().tolist() == [2**40 + 1, 3]


def test_the_options_reach_tensorflow(tmp_path):
    with pytest.raises(ValueError, match="non-whitelisted namespaces"):
        saved(pooling_model(), tmp_path, options=tf.saved_model.SaveOptions(namespace_whitelist=[]))
    saved(pooling_model(), tmp_path, options=tf.saved_model.SaveOptions(save_debug_info=True))
    assert (tmp_path / "debug" / "saved_model_debug_info.pb").is_file()
