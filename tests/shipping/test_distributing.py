"""Several devices and threads. tests/project/test_installing.py has several processes."""

import json

import numpy as np
import pytest
import shipped
import tensorflow as tf
from forking import run_forked
from support import ROOT


@pytest.mark.slow
def test_mirrored_replicas_get_the_weights_of_one():
    code = """
        import shipped, tensorflow as tf
        halves = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(*tf.config.list_physical_devices("CPU"), halves)
        print(shipped.train(tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])))
    """
    expected = shipped.train(tf.distribute.get_strategy())
    assert max(abs(np.subtract(expected, 1))) > 0.05
    found = json.loads(run_forked(code, cwd=ROOT / "tests").stdout)
    np.testing.assert_allclose(found, expected, 1e-5)


def test_a_parallel_map():
    shipped.power()
    weights = np.linspace(0, 1, 200, dtype=np.float32)
    mapped = tf.data.Dataset.from_tensor_slices(weights).map(
        lambda weight: shipped.forward(shipped.FEATURES, weight)[0], num_parallel_calls=8
    )
    np.testing.assert_allclose(list(mapped.as_numpy_iterator()), (10 * weights) ** 3, 1e-5)
