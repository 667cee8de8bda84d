"""Derived gradients in graphs, under XLA, in forward mode, and at higher orders."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from derivative_cases import assert_close, differences, flat, gradients, random_like, tangents


@pytest.fixture
def case(derived):
    """A function, a point, and two directions."""
    rng = np.random.default_rng(0)
    inputs = [tf.constant(rng.normal(size=shape)) for shape in ([4, 3], [])]
    function = functools.partial(derived.stages, kind="normalize")
    return function, inputs, random_like(rng, inputs), random_like(rng, inputs)


def derivative_nodes(concrete):
    return [op for op in concrete.graph.get_operations() if op.type.endswith("Derivative")]


def test_graphs_give_the_same_bits_and_know_the_shapes(case):
    function, inputs, _, _ = case
    expected = flat(gradients(function, inputs))
    specs = [tf.TensorSpec([None, 3], tf.float64), tf.TensorSpec([], tf.float64)]
    for traced in (lambda *x: gradients(function, x), lambda *x: tf.gradients(function(*x), x)):
        concrete = tf.function(traced, autograph=False).get_concrete_function(*specs)
        assert [shape.as_list() for shape in concrete.output_shapes] == [[None, 3], []]
        np.testing.assert_array_equal(flat(concrete(*inputs)), expected)
    np.testing.assert_array_equal(flat(gradients(tf.function(function), inputs)), expected)


def test_xla_gives_the_same_bits(case, derived, bridge):
    function, inputs, direction, _ = case

    def both_orders(*x):
        return gradients(function, x) + gradients(lambda *x: gradients(function, x), x, direction)

    compiled = tf.function(both_orders, jit_compile=True, autograph=False)
    np.testing.assert_array_equal(flat(compiled(*inputs)), flat(both_orders(*inputs)))


@pytest.mark.parametrize("inner", ["forward", "reverse"])
@pytest.mark.parametrize("outer", ["forward", "reverse"])
def test_second_order_in_each_pair_of_modes(case, inner, outer):
    function, inputs, first, second = case

    def once(*x):
        return tangents(function, x, first) if inner == "forward" else gradients(function, x)

    expected = differences(once, inputs, second)
    if outer == "forward":
        assert_close(flat(tangents(once, inputs, second)), expected)
    else:
        assert_close(flat(gradients(once, inputs)) @ flat(second), expected.sum())


def test_forward_mode(case):
    function, inputs, direction, _ = case
    assert_close(flat(tangents(function, inputs, direction)), differences(*case[:3]))


def test_a_third_derivative_is_refused(case):
    function, inputs, _, _ = case
    with pytest.raises(tf.errors.InvalidArgumentError, match="a third derivative is needed"):
        gradients(lambda *x: gradients(lambda *x: gradients(function, x), x), inputs)


def test_a_slope_in_plain_numbers_gives_first_derivatives_only(derived):
    function, x = (
        functools.partial(derived.habits, kind="stated_plain"),
        tf.constant([0.5], "double"),
    )
    slope = -tf.math.special.bessel_j1(x)
    assert_close(flat(gradients(function, [x])), slope)
    assert_close(flat(tangents(function, [x], [tf.ones_like(x)])), slope)
    with pytest.raises(tf.errors.InvalidArgumentError, match="Compute the slope in T"):
        gradients(lambda x: gradients(function, [x]), [x])


def test_only_watched_inputs_are_asked_for(case):
    function, (x, gain), _, _ = case
    traced = tf.function(lambda gain: gradients(lambda g: function(x, g), [gain]), autograph=False)
    (node,) = derivative_nodes(traced.get_concrete_function(gain))
    assert node.get_attr("tfops_wanted") == [1]
    assert traced(gain)[0] == gradients(function, [x, gain])[1]


def test_an_input_in_plain_numbers_has_no_silent_gradient(derived):
    x, plain = tf.constant([2.0], tf.float64), tf.constant(3.0)

    def function(x, plain):
        return derived.mixed([x], [0], None, plain).squares

    def stopped(x, plain):
        return function(x, tf.stop_gradient(plain))

    for differentiate in (gradients, lambda f, x: tangents(f, x, [*map(tf.ones_like, x)])):
        with pytest.raises(tf.errors.InvalidArgumentError, match="takes plain as plain numbers"):
            differentiate(function, [x, plain])
    capturing = tf.function(lambda x: function(x, plain), autograph=False)
    with pytest.raises(tf.errors.InvalidArgumentError, match="takes plain as plain numbers"):
        gradients(lambda x, _: capturing(x), [x, plain])
    assert flat(gradients(tf.function(stopped), [x, plain])).tolist() == [12, 0]
    twice = gradients(lambda x: gradients(tf.function(stopped), [x, plain])[0], [x])
    over_forward = gradients(lambda x: tangents(lambda x: function(x, plain), [x], [x**0]), [x])
    assert flat(twice + over_forward).tolist() == [6, 6]
    assert flat(tangents(lambda x: function(x, plain), [x], [tf.ones_like(x)])).tolist() == [12]


def test_jacobians_take_one_call_unless_an_input_is_shared(derived):
    x, w = tf.constant([[1.0, 2.0], [3.0, 4.0]]), tf.constant([5.0, 6.0])

    def jacobian(source):
        with tf.GradientTape() as tape:
            tape.watch(source)
            y = derived.precisions(x, w).dot
        return tape.jacobian(y, source)

    assert jacobian(x).numpy().tolist() == [[[5, 6], [0, 0]], [[0, 0], [5, 6]]]
    assert jacobian(w).numpy().tolist() == x.numpy().tolist()

    def rowwise(row):
        return gradients(lambda row: derived.precisions(row, w).dot, [row])

    mapped = tf.function(lambda x: tf.vectorized_map(rowwise, x), autograph=False)
    graph = mapped.get_concrete_function(x).graph.as_graph_def()
    assert not any("While" in node.op for f in graph.library.function for node in f.node_def)
    assert not any("While" in node.op for node in graph.node)
    assert mapped(x)[0].numpy().tolist() == [[5, 6], [5, 6]]


def test_errors_in_the_function_reach_python(derived):
    @tf.function(autograph=False)
    def only_gradient(x):
        return tf.gradients(derived.habits(x, "copy"), x, tf.ones_like(x))

    with pytest.raises(tf.errors.InvalidArgumentError, match="Habits: x is 170"):
        only_gradient(tf.constant([[1.0]] * 70 + [[170.0]] + [[180.0]] * 70, tf.float64))


def test_threads_of_the_authors_own_are_refused(derived):
    with pytest.raises(tf.errors.InternalError, match="use no threads but those of"):
        gradients(functools.partial(derived.habits, kind="own_thread"), [np.ones([2, 2])])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tfops_seeds": [np.ones([3])]}, r"the gradient of y is \[3\], but y is \[2\]"),
        ({"tfops_seeds": [np.ones([3])], "tfops_seed_roles": [1]}, r"the direction of x is \[3\]"),
        ({"tfops_seeds": [np.ones([2], np.int8)]}, "the dtype of its tensor"),
        ({"tfops_result_types": [tf.int8]}, "the dtype of its tensor"),
        ({"tfops_seeds": [np.ones([2])] * 2}, "do not fit its tensors"),
        ({"tfops_seed_tensors": [1]}, "do not fit the op"),
        ({"tfops_seed_roles": [-1]}, "do not fit the op"),
        ({"tfops_wanted": [-1]}, "do not fit the op"),
    ],
)
def test_the_second_op_checks_its_arguments(derived, changes, message):
    from tf_custom_ops.runtime.raw_calls import call_op

    arguments = {"x": np.ones([2]), "kind": "copy", "tfops_seeds": [np.ones([2])]}
    arguments |= {"tfops_seed_roles": [0], "tfops_seed_tensors": [0], "tfops_wanted": [0]}
    arguments |= {"tfops_result_types": [tf.float64], **changes}
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        call_op("HabitsTfopsDerivative", arguments)


def test_the_second_op_stays_out_of_sight(derived):
    assert "Habits" in derived.op_names
    assert not [name for name in (*derived.op_names, *vars(derived)) if "erivative" in name]
