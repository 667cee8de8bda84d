"""What a kernel sees of its device, as the kernel itself reports it."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..base import forks
from ..loading.builtin import load_own
from ..loading.own_recipes import device_recipe
from ..runtime.library import Library


class Locality(NamedTuple):
    numa_node: Any
    bus_id: Any
    links: Any  # The ids of the devices that it has a direct connection to.


class Device(NamedTuple):
    """The fields are Python values from `tfops.devices`, and tensors from `tfops.probe_device`.

    Attributes:
        name: From `DeviceAttributes`, like the next five.
        type: "CPU", for instance.
        memory_limit: In bytes. A CPU's is nominal.
        locality: Its `numa_node`, `bus_id` and `links`.
        incarnation: A random number that differs for each creation of the device.
        description: Of the physical device.
        worker_threads: `CpuWorkerThreads.num_threads`, the size of the pool that Shard uses.
        eigen_threads: The threads of the Eigen device, or 0 if there is none.
        max_parallelism: `GetPerThreadMaxParallelism()`, which is 1,000,000 without a cap.
        gpu_stream: The address of the kernel's stream, or 0 if it has none.
        isa: The instruction set that vectorised loops use.
        thread: The name of the kernel's thread.
        shard_threads: The name of the thread that ran each unit, in a Shard of one unit a thread.
    """

    name: Any
    type: Any
    memory_limit: Any
    locality: Locality
    incarnation: Any
    description: Any
    worker_threads: Any
    eigen_threads: Any
    max_parallelism: Any
    gpu_stream: Any
    isa: Any
    thread: Any
    shard_threads: Any


@functools.cache
@forks.postponed()
def device_ops() -> Library:
    return load_own(device_recipe({}))


@tf.autograph.experimental.do_not_convert  # AutoGraph would otherwise rewrite the builder's code.
def probe_device(*, foldable: bool = False, name: str | None = None) -> Device:
    """An op that reports what it sees where it runs: eagerly, in a graph, or in a dataset.

    Args:
        foldable: Makes the op stateless, so that shape inference and constant folding may run it
            early, on their own device, as they do any op with constant inputs.
        name: A name for the operation.

    Returns:
        A `Device` of tensors.
    """
    library = device_ops()
    probe = library.tf_ops_foldable_device_probe if foldable else library.tf_ops_device_probe
    outputs = probe(0, name=name)  # TensorFlow never folds an op that has no input.
    return Device._make([*outputs[:3], Locality(*outputs[3:6]), *outputs[6:]])


def devices() -> list[Device]:
    """Runs a kernel on each of TensorFlow's logical devices, and returns what it saw there."""
    return [_probe(device.name) for device in tf.config.list_logical_devices()]


def _probe(device_name: str) -> Device:
    with tf.init_scope():
        if tf.executing_eagerly():
            with tf.device(device_name):
                seen = tf.nest.map_structure(lambda tensor: tensor.numpy(), probe_device())
        else:
            with tf.Graph().as_default(), tf.device(device_name), tf.compat.v1.Session() as session:
                seen = session.run(probe_device())
    plain: Device = tf.nest.map_structure(_as_python, seen)
    return plain


def _as_python(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return [*map(_as_python, value)] if isinstance(value, np.ndarray) else value.item()
