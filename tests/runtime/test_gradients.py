import pytest
import tensorflow as tf

import tf_custom_ops as tfops


def gradients(library):
    inputs = [tf.constant(value) for value in (1.0, 2.0, 10.0)]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        y = library.weighted_sum(inputs[:2], inputs[2])
    return tape.gradient(y, inputs)


def as_numbers(tensors):
    return [None if tensor is None else float(tensor) for tensor in tensors]


def true_gradient(op, dy):
    *xs, weight = op.inputs
    return {"weight": dy * tf.add_n(xs), "xs": [dy * weight] * len(xs)}


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "function"])
def test_gradients_by_input_name(sample_ops, wrap):
    assert tfops.gradient(sample_ops.weighted_sum)(true_gradient) is true_gradient
    assert as_numbers(wrap(lambda: gradients(sample_ops))()) == [10, 10, 3]


def test_registering_again_replaces_the_gradient(sample_ops):
    tfops.gradient("WeightedSum")(lambda op, dy: {"weight": dy})
    assert as_numbers(gradients(sample_ops)) == [None, None, 1]
    tfops.gradient(sample_ops.WeightedSum)(lambda op, dy: [dy, None, 2 * dy])
    assert as_numbers(gradients(sample_ops)) == [1, None, 2]


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "function"])
def test_a_gather_after_the_op_gives_the_gradient_a_dense_tensor(bin_mean, wrap):
    tfops.gradient(bin_mean)(lambda op, dy: tf.repeat(dy / 2, 2, axis=1))

    def slopes(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.gather(bin_mean(x, width=2), [0, 0])
        return tape.gradient(y, x)

    assert wrap(slopes)(tf.ones([2, 2])).numpy().tolist() == [[1, 1], [0, 0]]


def test_a_traced_function_follows_a_replaced_gradient(sample_ops):
    traced = tf.function(lambda: gradients(sample_ops)[2])
    for factor in (2.0, 3.0):
        tfops.gradient("WeightedSum")(lambda op, dy, factor=factor: {"weight": factor * dy})
        assert traced() == factor


def test_forward_mode_follows_a_replaced_gradient(sample_ops):
    weight = tf.constant(1.0)
    for factor in (2.0, 3.0):
        tfops.gradient("WeightedSum")(lambda op, dy, factor=factor: {"weight": factor * dy})
        with tf.autodiff.ForwardAccumulator(weight, tf.constant(1.0)) as accumulator:
            y = sample_ops.weighted_sum([1.0], weight)
        assert accumulator.jvp(y) == factor


@pytest.mark.parametrize(
    ("gradient", "message"),
    [
        (lambda op, dy: {"x": dy}, "'x', but the op's inputs are xs, weight"),
        (lambda op, dy: {"xs": dy}, "1 values for 'xs', which is 2 tensors"),
        (lambda op, dy: [dy, dy], "2 values for 3 inputs"),
    ],
)
def test_a_wrong_return_value_is_explained(sample_ops, gradient, message):
    tfops.gradient("WeightedSum")(gradient)
    with pytest.raises(tfops.Error, match=message):
        gradients(sample_ops)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("weighted_sum", "No op named 'weighted_sum'"),
        (true_gradient, "is not an op"),
        (tf.raw_ops.Tanh, "Tanh already has a gradient"),
    ],
)
def test_a_wrong_op_is_explained(op, message):
    with pytest.raises(tfops.Error, match=message):
        tfops.gradient(op)(true_gradient)


def test_a_gradient_keeps_its_own_input_names_when_it_overrides_another(faulty):
    tfops.gradient(faulty.scratch_for_each_worker)(lambda op, dy: {"x": 7 * dy})
    with tf.Graph().as_default() as graph:
        x = tf.constant(1.0)
        with graph.gradient_override_map({"Identity": "ScratchForEachWorker"}):
            y = tf.identity(x)  # Its input is named "input".
        assert tf.compat.v1.Session().run(tf.gradients(y, x)) == [7]
