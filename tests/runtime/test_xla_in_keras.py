"""Keras's jit_compile, in a child process in which Keras's query for devices reports a GPU."""

import pytest
from forking import run_forked
from support import FIXTURES

PROGRAM = """
    import sys, warnings, keras, numpy as np, pytest, tensorflow as tf, tf_custom_ops as tfops
    from keras.layers import Dense, Lambda

    warnings.filterwarnings("error", message=".*jit_compile")
    cpus, gpu = tf.config.list_physical_devices("CPU"), tf.config.PhysicalDevice("GPU:0", "GPU")
    tf.config.list_physical_devices = lambda kind=None: [
        device for device in [*cpus, gpu] if kind in (None, device.device_type)
    ]
    x = np.ones((4, 2), "float32")

    class Subclassed(keras.Model):
        def call(self, x):
            return tfops.load(sys.argv[1]).bridged_stateful(x)

    # This model is not built at compile(), and its step is what loads the first library.
    model = Subclassed()
    model.compile(loss="mse")
    assert model.jit_compile
    model.evaluate(x, x, verbose=0)
    assert not model.jit_compile and model.get_compile_config()["jit_compile"] == "auto"

    lib = tfops.load(sys.argv[1])
    tfops.gradient(lib.bridged_negate)(lambda op, dy: lib.bridged_negate(dy))

    class Negate(keras.layers.Layer):
        def call(self, x):
            return lib.bridged_negate(x)

    def fit(*layers, loss="mse", **options):
        model = keras.Sequential([keras.Input([2]), Dense(2, kernel_initializer="ones"), *layers])
        model.compile("sgd", loss, **options)
        assert model.jit_compile
        assert model.get_compile_config()["jit_compile"] == options.get("jit_compile", "auto")
        model.fit(x, x, verbose=0)
        return model.jit_compile, round(float(model.get_weights()[0][0, 0]), 4)

    assert fit(Negate()) == (False, 0.97)
    assert fit(loss=lambda y, found: (y - lib.bridged_negate(found)) ** 2) == (False, 0.97)
    never_compiled = keras.Sequential([Lambda(lambda x: lib.bridged_negate(x))])
    assert (never_compiled.predict(x, verbose=0) == -1).all() and not never_compiled.jit_compile
    inputs = [keras.Input([2, 2, 1]), keras.Input([1, 4])]
    pooling = keras.Model(inputs, tfops.layers.RoiPool(1)(*inputs))
    pooling.predict([np.ones((1, 2, 2, 1)), np.zeros((1, 1, 4))], verbose=0)
    assert not pooling.jit_compile
    assert "xla_bridge" not in open("/proc/self/maps").read()

    assert fit() == (True, 0.99)
    assert fit(Negate(), jit_compile=True) == (True, 0.97)
    assert "xla_bridge" in open("/proc/self/maps").read()
    model.compile(jit_compile=True)
    with pytest.raises(tf.errors.InvalidArgumentError, match="Stateful cannot run under XLA"):
        model.predict(x, verbose=0)
"""


@pytest.mark.slow
def test_auto_leaves_xla_off_for_custom_ops_and_true_compiles_them(bridged):
    pytest.importorskip("keras", "3")
    run_forked(PROGRAM, FIXTURES / "xla_ops.cc")
