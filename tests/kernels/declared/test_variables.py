"""Ops that update a tf.Variable in place."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from forking import run_forked
from support import FIXTURES

import tf_custom_ops as tfops


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "function"])
def test_reads_before_and_after_keep_their_order_and_values(stateful, wrap):
    initial = tf.constant([1.0, 2.0])
    source, target = tf.Variable(initial), tf.Variable(initial)

    def step():
        before = source.read_value()
        stateful.move_between(source, target, source)
        return before, source.read_value(), target.read_value()

    assert np.array(wrap(step)()).tolist() == [[1, 2], [0, 0], [2, 4]]
    assert initial.numpy().tolist() == [1, 2]


def test_a_variable_that_is_read_sparsely(stateful):
    variable = tf.Variable([2.0, 4.0])
    assert variable.sparse_read(1) == 4  # This makes TensorFlow copy on each read.
    before = variable.read_value()
    stateful.halve_all([variable])
    assert before.numpy().tolist() == [2, 4] and variable.sparse_read(1) == 2


def test_the_variables_give_the_dtype(stateful):
    source, target = (tf.Variable(0, dtype=tf.float64) for _ in range(2))
    stateful.move_between(source, target, 0.1)
    assert target.numpy() == 0.1
    variables = [tf.Variable(np.full(shape, 6, np.int64)) for shape in [(), (2, 1), (0,)]]
    halve = tf.function(lambda: stateful.halve_all(variables))
    assert halve.get_concrete_function().output_shapes == [[], [2, 1], [0]]
    assert halve()[0] == 6 and variables[1].numpy().tolist() == [[3], [3]]


def test_threads_lose_no_update_and_do_not_deadlock(stateful):
    a, b = tf.Variable(tf.zeros(20)), tf.Variable(tf.zeros(20))

    def work(number):
        for _ in range(100):
            stateful.move_between(*((a, b) if number % 2 else (b, a)), tf.fill([20], number + 1.0))
            a.assign_add(tf.ones(20))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4), timeout=60))
    assert set(a.numpy()) == {200} and set(b.numpy()) == {200}


@pytest.mark.parametrize(
    ("make_target", "amounts", "error", "words"),
    [
        (lambda v: v, [1.0], tf.errors.InvalidArgumentError, "source and target are the same"),
        (tf.identity, [1.0], TypeError, "target is updated in place, so it must be a tf.Variable"),
        (lambda _: tf.Variable([1]), [1.0], tf.errors.InvalidArgumentError, "target is a variable"),
        (lambda _: tf.Variable(1.0), [1.0], tf.errors.InvalidArgumentError, r"target is \[\] and"),
        (tf.Variable, tf.ones(1, tf.float64), TypeError, "amounts is float64, but must be float32"),
    ],
)
def test_bad_input_changes_nothing(stateful, make_target, amounts, error, words):
    source = tf.Variable([5.0])
    with pytest.raises(error, match=words):
        stateful.move_between(source, make_target(source), amounts)
    assert source.numpy() == 5


def test_a_variable_that_was_never_initialised(stateful):
    handle = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name="never_initialised")
    with pytest.raises(tf.errors.FailedPreconditionError, match="no initialised variable"):
        stateful.HalveAll(variables=[handle])


def test_an_op_without_outputs_can_be_a_tf_function(stateful):
    source, target = tf.Variable(3.0), tf.Variable(0.0)
    assert tf.function(stateful.move_between)(source, target, 1.0) is None
    assert target.numpy() == 1


def test_a_vectorized_map_is_refused(stateful):
    variable = tf.Variable(8.0)
    with pytest.raises(tfops.Error, match="HalveAll has a variable or a state"):
        tf.vectorized_map(lambda x: x * stateful.halve_all([variable])[0], tf.ones(3))
    assert variable.numpy() == 8


def test_the_weight_of_a_mixed_precision_layer(stateful):
    keras = pytest.importorskip("keras", "3")

    class Halving(keras.layers.Layer):
        def build(self, shape):
            self.weight = self.add_weight((), "ones")

        def call(self, x):
            return stateful.halve_all([self.weight])[0]

    layer = Halving(dtype="mixed_float16")
    assert [float(layer(tf.ones(1))) for _ in range(2)] == [1, 0.5]


@pytest.mark.slow
def test_replicas_never_drift_apart(stateful):
    program = """
        import sys, pytest, tensorflow as tf, tf_custom_ops as tfops
        (cpu,) = tf.config.list_physical_devices("CPU")
        halves = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(cpu, halves)
        lib, strategy = tfops.load(sys.argv[1]), tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        with strategy.scope():
            counter, variable = tfops.State(), tf.Variable(8.0)
        count = lambda: strategy.run(lambda: lib.count_up(counter))
        count(), tf.function(count)()
        halve = lambda: lib.halve_all([variable])
        for wrong in (halve, lambda: strategy.run(halve)):
            pytest.raises(TypeError, wrong).match("would update only one replica's copy")
        strategy.extended.update(variable, lambda _: halve(), group=False)
        print(int(lib.count_up(counter)), *(int(copy) for copy in variable.values))
    """
    assert run_forked(program, FIXTURES / "stateful_ops.cc").stdout.split() == ["5", "4", "4"]
