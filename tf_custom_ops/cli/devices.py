"""`tfops devices` prints what `tfops.devices()` returns."""

from __future__ import annotations

import argparse
import json

import tensorflow as tf

from ..base.errors import Error
from ..scheduling.devices import Device, devices

_NO_CAP = 1_000_000  # TensorFlow reports this parallelism when nothing limits it.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print a list of objects instead")


def run(arguments: argparse.Namespace) -> None:
    try:
        seen = devices()
    except tf.errors.OpError as error:
        raise Error(error.message) from None
    if arguments.json:
        print(
            json.dumps([{**d._asdict(), "locality": d.locality._asdict()} for d in seen], indent=2)
        )
    else:
        print("\n\n".join(map(_describe, seen)))


def _describe(device: Device) -> str:
    node, bus, links = device.locality
    rows = {
        "type": device.type,
        "memory limit": f"{device.memory_limit / 2**20:,.0f} MiB",
        "locality": f"NUMA node {node}, bus {bus}" + (f", links to {links}" if links else ""),
        "incarnation": device.incarnation,
        "description": device.description or "none",
        "worker threads": device.worker_threads,
        "Eigen threads": device.eigen_threads,
        "parallelism cap": "none" if device.max_parallelism >= _NO_CAP else device.max_parallelism,
        "GPU stream": hex(device.gpu_stream) if device.gpu_stream else "none",
        "instruction set": device.isa,
    }
    return "\n".join([device.name, *(f"  {label:17}{value}" for label, value in rows.items())])
