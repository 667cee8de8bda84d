"""An op's function is an object, and must still behave like a plain function."""

import copy
import inspect
import logging
import pydoc

import tensorflow as tf

X = tf.constant([[1.0, 3.0, 5.0, 7.0]])


def test_help_and_inspect_show_the_ops_parameters(bin_mean):
    assert [*inspect.signature(bin_mean).parameters] == ["x", "width", "name"]
    assert inspect.getfullargspec(bin_mean).args == ["x", "width", "name"]
    text = pydoc.render_doc(bin_mean, renderer=pydoc.plaintext)
    assert "bin_mean(x" in text and "Args:" in text


def test_tf_function_and_autograph_take_it_without_a_warning(bin_mean, caplog):
    with caplog.at_level(logging.WARNING):
        traced = tf.function(bin_mean).get_concrete_function(x=X, width=2)
        assert traced(X).numpy().tolist() == [[2, 6]]
        assert tf.function(lambda x: bin_mean(x, 2))(X).numpy().tolist() == [[2, 6]]
    assert traced.graph.name == "bin_mean" and not caplog.records


def test_a_copy_holds_the_same_functions_and_libraries(sample_ops):
    held = {"function": sample_ops.weighted_sum, "raw": sample_ops.WeightedSum}
    held["library"] = sample_ops
    for copied in (copy.deepcopy(held), {key: copy.copy(held[key]) for key in held}):
        assert all(copied[key] is held[key] for key in held)


def test_a_lambda_layer_of_any_keras_can_be_cloned(bin_mean):
    x = tf.keras.Input((4,))
    model = tf.keras.Model(x, tf.keras.layers.Lambda(bin_mean, arguments={"width": 2})(x))
    assert tf.keras.models.clone_model(model)(X).numpy().tolist() == [[2, 6]]
