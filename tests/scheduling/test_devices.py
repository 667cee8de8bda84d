"""What a kernel sees in each place where it can run, and that ROI pooling is right there."""

import json

import numpy as np
import pytest
import roi_reference as reference
import tensorflow as tf
from checking import normal
from forking import run_forked
from roi_reference import assert_same_bits
from support import run_tfops
from tensorflow.python.client import device_lib
from tensorflow.python.eager import context
from tensorflow.python.grappler import tf_optimizer

import tf_custom_ops as tfops

# Grappler leaves large results unfolded.
FEATURES, UPSTREAM = normal(2, 6, 6, 8), normal(3, 2, 3, 8, seed=1)
ROIS = np.float32([[0, 0, 0, 9, 9], [1, 2, 3, 11, 8], [0, 4, 4, 7, 5]])
SIZE, SCALE = (2, 3), 0.5
POOLED, ARGMAX = reference.roi_pool(FEATURES, ROIS, SIZE, SCALE)
GRADIENT = reference.roi_pool_gradient(FEATURES.shape, ROIS, ARGMAX, UPSTREAM)
NO_CAP = 1_000_000


def look(features, foldable=False):
    """The probe, and the results of all three of ROI pooling's kernels."""
    features, upstream = tf.convert_to_tensor(features), tf.constant(UPSTREAM)
    with tf.GradientTape() as outer:
        outer.watch(upstream)
        with tf.GradientTape() as tape:
            tape.watch(features)
            pooled = tfops.ops.roi_pool(features, ROIS, SIZE, SCALE)
        gradient = tape.gradient(pooled, features, upstream)
    gathered = outer.gradient(gradient, upstream, features)
    return tfops.probe_device(foldable=foldable), (pooled, gradient, gathered)


def checked(seen):
    device, results = seen
    for result, expected in zip(results, (POOLED, GRADIENT, POOLED)):
        assert_same_bits(result, expected)
    return tf.nest.map_structure(lambda value: np.asarray(value).tolist(), device)


@pytest.fixture(scope="module")
def cpu():
    return tfops.devices()[0]


def test_devices_agree_with_tensorflows_list(cpu):
    listed = device_lib.list_local_devices()[0]
    assert cpu.name == context.context().devices()[0]
    assert (cpu.type, cpu.memory_limit) == (listed.device_type, listed.memory_limit)
    assert cpu.locality == (listed.locality.numa_node, listed.locality.bus_id, [])
    assert cpu.incarnation == tfops.devices()[0].incarnation != listed.incarnation
    assert (cpu.description, cpu.gpu_stream, cpu.max_parallelism) == ("", 0, NO_CAP)
    assert cpu.worker_threads == cpu.eigen_threads == len(cpu.shard_threads)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "function"])
def test_eagerly_and_in_a_function(cpu, wrap):
    seen = checked(wrap(look)(FEATURES))
    assert (seen.incarnation, seen.worker_threads) == (cpu.incarnation, cpu.worker_threads)
    assert seen.max_parallelism == NO_CAP


def test_a_session_has_a_device_of_its_own(cpu):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        features = tf.compat.v1.placeholder(tf.float32)
        seen = checked(session.run(look(features), {features: FEATURES}))
        assert seen.incarnation == session.list_devices()[0].incarnation % 2**64 != cpu.incarnation
        assert tfops.devices()[0].name == cpu.name


def test_a_dataset_caps_parallelism_but_reports_the_whole_pool(cpu):
    seen = checked(next(iter(tf.data.Dataset.from_tensors(FEATURES).map(look))))
    assert (seen.max_parallelism, seen.eigen_threads) == (1, 1)
    assert seen.worker_threads == cpu.worker_threads
    assert set(seen.shard_threads) == {seen.thread}


def test_a_run_handler_has_both_kinds_of_thread():
    with tfops.PriorityRunner(look) as runner:
        seen = checked(runner(FEATURES))
    assert seen.thread.startswith(b"tf_run_handler_pool_blocking")
    assert all(name.startswith(b"tf_run_handler_pool") for name in seen.shard_threads)
    assert seen.worker_threads == seen.eigen_threads > tfops.devices()[0].worker_threads


def test_shape_inference_runs_kernels_on_one_thread():
    def inferred(value):
        """Only a kernel that has run can have told the shape function this."""
        sizes = tf.reshape(tf.cast(value, tf.int32), [-1])
        return tf.raw_ops.Fill(dims=sizes, value=0).shape.as_list()

    with tf.Graph().as_default():
        seen, results = look(FEATURES, foldable=True)
        assert inferred(seen.worker_threads) == inferred(seen.eigen_threads) == [1]
        assert inferred(tf.equal(seen.name, "/device:CPU:0")) == [1]
        assert inferred(tfops.probe_device().worker_threads) == [None]
        for result, expected in zip(results, (POOLED, GRADIENT, POOLED)):
            assert inferred(tf.reduce_all(tf.equal(result, expected))) == [1]


def test_grappler_on_its_own_has_no_device_attributes():
    with tf.Graph().as_default() as graph:
        seen = look(FEATURES, foldable=True)
        fetches = [tf.identity(tensor) for tensor in tf.nest.flatten(seen)]
        graph.get_collection_ref("train_op").extend(fetches)
        meta_graph = tf.compat.v1.train.export_meta_graph()
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.optimizers.append("constfold")
    nodes = {node.name: node for node in tf_optimizer.OptimizeGraph(config, meta_graph).node}
    assert {node.op for node in nodes.values()} <= {"Const", "Identity"}
    folded = [nodes[fetch.op.name] for fetch in fetches]
    folded = [nodes[node.input[0]] if node.op == "Identity" else node for node in folded]
    values = [tf.make_ndarray(node.attr["value"].tensor) for node in folded]
    device = checked(tf.nest.pack_sequence_as(seen, values))
    assert (device.name, device.incarnation) == (b"", 0)
    assert device.worker_threads >= 1


def test_grappler_in_a_function_folds_only_the_foldable_probe(cpu):
    def both():
        return look(FEATURES, foldable=True), tfops.probe_device()

    folded, live = tf.function(both)()
    assert checked(folded).type == b"CPU"
    assert live.incarnation == cpu.incarnation


@pytest.mark.slow
def test_the_command():
    settings = {"TF_NUM_INTRAOP_THREADS": 3, "TFOPS_ISA": "baseline"}
    seen = json.loads(run_tfops("devices", "--json", **settings).stdout)[0]
    assert (seen["worker_threads"], seen["eigen_threads"], seen["isa"]) == (3, 3, "baseline")
    assert seen["locality"]["numa_node"] == 0


def test_the_commands_table(cpu, capsys):
    from tf_custom_ops.cli import main

    assert main(["devices"]) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert text.startswith(f"{cpu.name} type CPU")
    assert f"worker threads {cpu.worker_threads}" in text and "parallelism cap none" in text


@pytest.mark.slow
def test_each_logical_device_and_graph_mode():
    code = """
        import tensorflow as tf, tf_custom_ops as tfops
        parts = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], parts)
        for _ in range(2):
            print(*(device.name[-5:] for device in tfops.devices() if device.type == "CPU"))
            tf.compat.v1.disable_eager_execution()
    """
    assert run_forked(code).stdout == "CPU:0 CPU:1\n" * 2
