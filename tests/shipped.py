"""A model with a built-in op and a user's op, for tests and for the processes that they start."""

import functools
import json
import secrets
from pathlib import Path

import numpy as np
import tensorflow as tf

import tf_custom_ops as tfops

SOURCES = Path(__file__).parent / "fixtures" / "shipped"
BUNDLE = Path("assets.extra", "tfops")

# The largest value of the box is 10, so the model gives (10 * weight) ** 3.
FEATURES = np.arange(16, dtype=np.float32).reshape(1, 4, 4, 1)
SPEC = [tf.TensorSpec([None, 4, 4, 1])]
WEIGHT, RESULT = 0.5, 125.0

RESTORE = """
    import sys, shipped, tf_custom_ops as tfops
    shipped.add_gradient(tfops.restore_ops(sys.argv[1])["power"])
    model = tfops.restore(sys.argv[1])
    print(*shipped.value_and_slope(model))
"""


def add_gradient(library):
    tfops.gradient(library.shipped_power)(lambda op, dy: library.shipped_power_grad(*op.inputs, dy))


@functools.cache
def power():
    options = {"include_dirs": [SOURCES / "include"], "defines": {"EXPONENT": 3}}
    library = tfops.load(SOURCES / "src" / "power.cc", **options)
    add_gradient(library)
    return library.shipped_power


def forward(features, weight):
    count = tf.shape(features)[0]
    boxes = tf.tile([[[0.0, 0, 2, 2]]], [count, 1, 1])
    return tf.reshape(power()(tfops.ops.roi_pool(features * weight, boxes, 1)), [count])


def model(jit_compile=False, weight=WEIGHT):
    power()
    module = tf.Module()
    module.weight = tf.Variable(weight)
    module.run = tf.function(
        lambda x: forward(x, module.weight), SPEC, jit_compile=jit_compile, autograph=False
    )
    return module


def value_and_slope(restored):
    with tf.GradientTape() as tape:
        y = restored.run(FEATURES)
    return y.numpy().item(), tape.gradient(y, restored.weight).numpy().item()


def train(strategy):
    """The weights after a few steps. Each replica takes its own share of the batch."""
    power()
    data = np.random.default_rng(0).random((8, 4, 4, 1), np.float32)
    with strategy.scope():
        weights = tf.Variable(tf.ones([4, 4, 1]), aggregation=tf.VariableAggregation.SUM)

    def step():
        replica = tf.distribute.get_replica_context()
        shares = tf.reshape(data, [replica.num_replicas_in_sync, -1, 4, 4, 1])
        with tf.GradientTape() as tape:
            y = forward(shares[replica.replica_id_in_sync_group], weights)
            loss = tf.reduce_sum((y - 0.3) ** 2)
        weights.assign_sub(0.02 * tape.gradient(loss, weights))

    run = tf.function(lambda: strategy.run(step), autograph=False)
    for _ in range(5):
        run()
    return weights.numpy().ravel().tolist()


def edit_manifest(bundle, change):
    path = bundle / "manifest.json"
    data = json.loads(path.read_text())
    change(data)
    path.write_text(json.dumps(data))


def miss_the_cache(bundle):
    """Gives the user's library a new macro, since a rebuild would find its first build."""

    def change(data):
        for entry in data["libraries"]:
            if not entry["is_own"]:
                entry["sources"]["options"]["defines"]["UNUSED"] = secrets.token_hex(8)

    edit_manifest(bundle, change)


def drop_portable_code(bundle):
    """Leaves the sources as the only way to a library for another TensorFlow."""
    edit_manifest(bundle, lambda data: [entry.update(portable=None) for entry in data["libraries"]])


def pretend_built_for(bundle, **facts):
    def change(data):
        for build in (build for entry in data["libraries"] for build in entry["builds"]):
            build["target"].update(facts)

    edit_manifest(bundle, change)
