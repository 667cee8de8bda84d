"""What a PriorityRunner can wrap, and the settings that it refuses."""

import collections
import gc
import weakref

import numpy as np
import psutil
import pytest
import tensorflow as tf
from support import one_op, run_python

import tf_custom_ops as tfops

Config = tf.compat.v1.ConfigProto
Pair = collections.namedtuple("Pair", "first second")
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def assert_equal(actual, expected):
    tf.nest.assert_same_structure(actual, expected, expand_composites=True)
    for ours, theirs in zip(*(tf.nest.flatten(each, True) for each in (actual, expected))):
        assert type(ours) is type(theirs)
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda f, x: f(x),
        lambda f, x: tf.function(f)(x),
        lambda f, x: tf.cond(x[0] > -1, lambda: f(x), lambda: x),
        lambda f, x: tf.switch_case(tf.size(x) * 0, [lambda: f(x), lambda: x]),
        lambda f, x: tf.map_fn(f, x[None]),
    ],
    ids=["plain", "nested", "cond", "case", "while"],
)
def test_the_blocks_of_a_users_kernel_run_on_handler_threads(nap, wrap):
    function = tf.function(lambda x: wrap(lambda x: nap(x, 100, 10**7), x))
    assert not function(tf.zeros(64)).numpy().any()
    with tfops.PriorityRunner(function) as runner:
        assert runner(tf.zeros(64)).numpy().all()


def test_nested_inputs_and_outputs():
    @tf.function
    def function(inputs, factor, shift=X, *, ragged, text, suffix="\0"):
        scaled = Pair(inputs["x"] * factor, [tf.sparse.from_dense(inputs["y"][0]), None])
        return {"scaled": scaled, "ragged": ragged + 1, "text": text + suffix, "same": shift}

    inputs = {"x": tf.constant(X, tf.bfloat16), "y": [X > 2]}
    named = {"ragged": tf.ragged.constant([[1], [2, 3]]), "text": tf.constant("é")}
    with tfops.PriorityRunner(function) as runner:
        for factor in (2, 3):
            expected = function(inputs, factor, **named)
            assert_equal(runner(inputs, factor, priority=-5, timeout=60, **named), expected)


def test_inputs_are_never_written_to():
    array, tensor = np.full(4096, -1, np.float32), tf.fill([4096], -1.0)
    with tfops.PriorityRunner(lambda x: tf.nn.relu(x)) as runner:
        assert not runner(array).numpy().any() and not runner(tensor).numpy().any()
    assert array.max() == tensor.numpy().max() == -1


def test_an_input_signature_converts_and_traces_once():
    function = tf.function(lambda x: x * 2, input_signature=[tf.TensorSpec([None])])
    for model in (function, function.get_concrete_function()):
        runner = tfops.PriorityRunner(model)
        assert_equal(runner([1, 2]), tf.constant([2.0, 4.0]))
        assert_equal(runner(np.ones(3)), tf.fill([3], 2.0))
        assert len(runner._programs) == 1
        with pytest.raises(TypeError, match="shape"):
            runner(X)


def test_variables_and_tables_are_the_callers_own():
    count, other = tf.Variable(0), tf.Variable(10)
    table = tf.lookup.experimental.MutableHashTable(tf.int32, tf.int32, -1)

    def step(variable):
        count.assign_add(table.lookup(variable))

    runner = tfops.PriorityRunner(step)
    assert runner(other) is None
    assert count == -1
    table.insert([20, 30], [5, 7])
    count.assign(100)
    other.assign(20)
    runner(other)
    runner(tf.Variable(30))
    assert count == 112


def keras_model():
    images = tf.keras.Input([3])
    hidden = tf.keras.layers.Dropout(0.5)(tf.keras.layers.Dense(4)(images))
    return tf.keras.Model(images, tf.keras.layers.BatchNormalization()(hidden))


def test_a_keras_model_with_new_weights_and_batch_sizes():
    model = keras_model()
    with tfops.PriorityRunner(model) as runner:
        for size in range(1, 8):
            model.set_weights([weights + 0.1 for weights in model.get_weights()])
            x = np.ones([size, 3], np.float32)
            np.testing.assert_allclose(runner(x), model(x), rtol=1e-5)
        assert len(runner._programs) == 2
        mean = model.layers[-1].moving_mean.numpy()
        assert (runner(x, training=True) != runner(x, training=True)).numpy().any()
        assert (model.layers[-1].moving_mean.numpy() != mean).any()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    module = tf.Module()
    module.gain = tf.Variable(2.0)
    module.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [5.0]), 0)

    @tf.function(input_signature=[tf.TensorSpec([1, None, None, 1], name="features")])
    def pool(features):
        pooled = tfops.ops.roi_pool(features, [[0, 0, 0, 9, 9]], 1)
        return {"top": tf.squeeze(pooled) * module.gain + module.table.lookup(tf.constant(1))}

    module.pool = pool
    path = tmp_path_factory.mktemp("saved model")
    tf.saved_model.save(module, str(path), signatures={"serving_default": pool, "other": pool})
    return path


def test_a_saved_model(folder):
    features, expected = X.reshape(1, 2, 3, 1), {"top": tf.constant(15.0)}
    loaded = tf.saved_model.load(str(folder))
    for model in (folder, str(folder), loaded, loaded.pool, loaded.signatures["other"]):
        with tfops.PriorityRunner(model) as runner:
            gc.collect()
            assert_equal(runner(features), expected)
            assert_equal(runner(features=features), expected)
    runner = tfops.PriorityRunner(loaded, signature="other")
    loaded.gain.assign(3)
    assert runner({"features": features})["top"] == 20
    with pytest.raises(tfops.Error, match=r"no signature 'absent'.*serving_default"):
        tfops.PriorityRunner(loaded, signature="absent")


@pytest.mark.slow
def test_a_reloaded_op_is_not_stale(write):
    library = tfops.load(write("op.cc", one_op("Served", "y() = 1;")))
    runner = tfops.PriorityRunner(lambda: library.served())
    assert runner() == 1
    tfops.load(write("op.cc", one_op("Served", "y() = 2;")))
    assert runner() == 2


def test_closing_frees_the_session_and_the_model():
    def sessions():
        return [each for each in gc.get_objects() if type(each) is tf.compat.v1.Session]

    model = keras_model()
    before = weakref.WeakSet(sessions())
    with tfops.PriorityRunner(model) as runner:
        runner(X, timeout=60)
        (session,) = (weakref.ref(each) for each in sessions() if each not in before)
    assert session() is None
    model = weakref.ref(model)
    gc.collect()
    assert model() is None
    runner.close()
    with pytest.raises(tfops.Error, match="closed"):
        runner(X)


def test_an_ops_error_leaves_the_runner_usable():
    runner = tfops.PriorityRunner(lambda rois: tfops.ops.roi_pool(tf.ones([1, 4, 4, 1]), rois, 1))
    for timeout in (None, 60):
        with pytest.raises(tf.errors.InvalidArgumentError, match="image"):
            runner(tf.constant([[7.0, 0, 0, 1, 1]]), timeout=timeout)
        assert runner(tf.constant([[0.0, 0, 0, 1, 1]]), timeout=timeout) == 1


@pytest.mark.parametrize(
    "config",
    [
        {"use_per_session_threads": True},
        {"inter_op_parallelism_threads": -1},
        {"session_inter_op_thread_pool": [{"num_threads": 1}]},
        {"experimental": {"executor_type": "SINGLE_THREADED_EXECUTOR"}},
    ],
    ids=str,
)
def test_settings_that_would_turn_priorities_off(config):
    with pytest.raises(tfops.Error, match="priorities would have no effect"):
        tfops.PriorityRunner(tf.sin, config=Config(**config))


def test_a_variable_that_would_turn_priorities_off(monkeypatch):
    monkeypatch.setenv("TF_RUN_HANDLER_USE_SUB_THREAD_POOL", "True")
    with pytest.raises(tfops.Error, match="SUB_THREAD_POOL"):
        tfops.PriorityRunner(tf.sin)


@pytest.mark.parametrize(
    "options",
    [
        {"rewrite_options": {"disable_meta_optimizer": True}},
        {"rewrite_options": {"function_optimization": "OFF"}},
        {"rewrite_options": {"min_graph_nodes": 1000}},
        {"optimizer_options": {"opt_level": "L0"}},
    ],
    ids=str,
)
def test_blocks_stay_on_the_pool_with_less_optimisation(nap, options):
    inner = tf.function(lambda x: nap(x, 100, 10**7))
    runner = tfops.PriorityRunner(lambda x: inner(x), config=Config(graph_options=options))
    assert runner(tf.zeros(64)).numpy().all()


def test_a_function_that_is_not_inlined_is_refused_every_time():
    inner = tf.function(lambda x: x + 1, experimental_attributes={"_noinline": True})
    runner = tfops.PriorityRunner(lambda x: inner(x))
    for _ in range(2):
        with pytest.raises(tfops.Error, match="did not inline"):
            runner(X)


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize(
    "update",
    [
        lambda v: v.assign(v * 2),
        lambda v: v.assign_sub([1.0, 1.0]),
        lambda v: v.scatter_update(tf.IndexedSlices([9.0], [1])),
        lambda v: v.scatter_nd_add([[0]], [2.0]),
        lambda v: v[1].assign(v[0]),
        lambda v: tf.raw_ops.ResourceApplyGradientDescent(var=v.handle, alpha=0.5, delta=v),
    ],
    ids=["assign", "subtract", "scatter", "scatter_nd", "slice", "optimizer"],
)
def test_every_kind_of_update_reaches_the_caller(update, jit_compile):
    def two_steps(wrap):
        variable = tf.Variable([3.0, 5.0])

        def step():
            update(variable)
            return variable + 0

        function = wrap(tf.function(step, jit_compile=jit_compile))
        return [function(), variable.assign_add([1, 1]) + 0, function(), variable + 0]

    assert_equal(two_steps(tfops.PriorityRunner), two_steps(lambda function: function))


def test_a_variable_is_freed_with_its_runner():
    def resident():
        return psutil.Process().memory_info().rss

    for round in range(8):
        variable = tf.Variable(tf.ones([16 << 20]))
        with tfops.PriorityRunner(lambda v: v[0]) as runner:
            assert runner(variable) == 1
        gc.collect()
        if round == 2:
            settled = resident()
    assert resident() - settled < 128 << 20  # Each takes 64 MiB.


@pytest.mark.parametrize(
    "value",
    [b"a\0\0", [b"\0", b""], True, 1j, np.float16(2), np.uint64(2**63), np.zeros([0, 2]), "quint8"],
    ids=repr,
)
def test_values_pass_unchanged(value):
    is_quantized = isinstance(value, str)
    tensor = tf.quantization.quantize([1.0], 0, 3, value)[0] if is_quantized else tf.constant(value)
    result = tfops.PriorityRunner(lambda x: x)(tensor)
    assert (result.dtype, result.shape) == (tensor.dtype, tensor.shape)
    assert np.array(result.numpy(), object).tolist() == np.array(tensor.numpy(), object).tolist()


def test_a_critical_section_is_refused_rather_than_copied():
    section = tf.CriticalSection()
    with pytest.raises(tf.errors.UnimplementedError, match="CriticalSection"):
        tfops.PriorityRunner(lambda x: section.execute(lambda: x + 1))(X)


@pytest.fixture
def seeded():
    tf.random.set_seed(1)
    yield
    tf.random.set_seed(None)


def test_set_seed_restarts_random_numbers_and_nothing_else_does(seeded, monkeypatch):
    monkeypatch.setattr("tf_custom_ops.scheduling.priority._MOST_PROGRAMS", 1)
    function = tf.function(lambda size: tf.random.uniform([size])[0])

    def draws(draw):
        tf.random.set_seed(1)
        return [float(draw(size)) for size in (1, 2, 3, 1, 1)]

    expected, runner = draws(function), tfops.PriorityRunner(function)
    assert expected[0] != expected[3]
    assert draws(runner) == draws(runner) == expected


def test_random_numbers_are_not_repeated_for_another_variable(seeded):
    runner = tfops.PriorityRunner(lambda variable: variable + tf.random.uniform([]))
    runner(tf.Variable(0.0))
    with pytest.raises(tfops.Error, match="would repeat its random numbers"):
        runner(tf.Variable(0.0))


@pytest.mark.parametrize("timeout", [None, 60])
def test_a_gradient_through_the_runner_is_refused_rather_than_partial(timeout):
    gain, x = tf.Variable(3.0), tf.constant(2.0)
    runner = tfops.PriorityRunner(lambda x: gain * x)
    with tf.GradientTape(persistent=True) as tape:
        y = runner(x, timeout=timeout)
        through, around = y + gain, tf.stop_gradient(y) * gain
    assert tape.gradient(around, gain) == 6
    with pytest.raises(tfops.Error, match="no gradient"):
        tape.gradient(through, gain)


@pytest.mark.parametrize("wrap", [lambda function: function, tf.function], ids=["plain", "traced"])
def test_a_models_own_priority_is_not_taken_for_the_runners(wrap):
    runner = tfops.PriorityRunner(wrap(lambda x, priority=5: x * priority))
    x = tf.constant(1)
    assert (runner(x), runner(x, 2, priority=9)) == (5, 2)
    with pytest.raises(tfops.Error, match="parameter named priority"):
        runner(x, priority=0)


def test_other_mistakes(tmp_path):
    runner = tfops.PriorityRunner(lambda x: x)
    for option, values in {"priority": (1.5, None, 2**31), "timeout": (-1, np.nan, "1")}.items():
        for value in values:
            with pytest.raises(tfops.Error, match=f"{option} must be"):
                runner(X, **{option: value})
    assert_equal(runner(X, timeout=np.inf, priority=np.int64(3)), tf.constant(X))
    with pytest.raises(tfops.Error, match="variant"):
        runner(tf.data.Dataset.range(1))
    with pytest.raises(tfops.Error, match="eager"):
        tf.function(lambda: runner(X), autograph=False)()
    with pytest.raises(tfops.Error, match="not the folder of a SavedModel"):
        tfops.PriorityRunner(tmp_path)
    with pytest.raises(TypeError, match="Expected a function"):
        tfops.PriorityRunner(3)
    with pytest.raises(tfops.Error, match="one RunHandlerPool"):
        tfops.PriorityRunner(tf.sin, config=Config(intra_op_parallelism_threads=999))


@pytest.mark.slow
def test_a_new_process_sizes_the_pool_loads_built_in_ops_and_ends_cleanly(folder):
    code = """
        import os, sys, tensorflow as tf, tf_custom_ops as tfops
        sizes = {"inter_op_parallelism_threads": 5, "intra_op_parallelism_threads": 2}
        probe = tfops.PriorityRunner(tfops.probe_device, config=tf.compat.v1.ConfigProto(**sizes))
        print(int(probe().worker_threads))
        print(float(tfops.PriorityRunner(sys.argv[1])(tf.ones([1, 2, 2, 1]))["top"]))
        if (child := os.fork()) == 0:
            try:
                probe()
            except tfops.Error:
                os._exit(5)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        endless = tfops.PriorityRunner(lambda x: tf.while_loop(lambda i: i > 0, lambda i: [i], [x]))
        try:
            endless(tf.constant(1), timeout=2)
        except tf.errors.DeadlineExceededError:
            print("late")
    """
    assert run_python(code, folder, timeout=120).stdout.split() == ["7", "7.0", "5", "late"]
