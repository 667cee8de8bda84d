"""Converts functions for LiteRT without tfops.export, which would also run and compare them."""

import os

import pytest
import tensorflow as tf

from tf_custom_ops.builder.runtimes import build_for_runtime, label_of
from tf_custom_ops.runtime import interfaces, registry
from tf_custom_ops.shipping.export.nodes import HostedOp
from tf_custom_ops.shipping.export.to_litert.converting import convert

litert = pytest.importorskip("ai_edge_litert.interpreter")


def spec(*shape, dtype=tf.float32):
    return tf.TensorSpec(shape, dtype)


def flattened(function):
    """Gives the function the inputs x0, x1... and the outputs y0, y1..., and no ragged tensors."""

    def call(*inputs):
        outputs = tf.nest.flatten(function(*inputs), expand_composites=True)
        return {f"y{i}": output for i, output in enumerate(outputs)}

    return call


class Converted:
    """`signatures` maps each key to a function and the specs of its inputs."""

    def __init__(self, folder, signatures, variables=()):
        self.functions = {key: flattened(function) for key, (function, *_) in signatures.items()}
        traced = {
            key: tf.function(self.functions[key], autograph=False).get_concrete_function(
                *(tf.TensorSpec(x.shape, x.dtype, f"x{i}") for i, x in enumerate(specs))
            )
            for key, (_, *specs) in signatures.items()
        }
        module = tf.Module()
        module.held = list(variables)
        tf.saved_model.save(module, os.fspath(folder / "saved"), traced)

        graphs = [function.graph.as_graph_def() for function in traced.values()]
        nodes = [node for graph in graphs for node in graph.node]
        nodes += [node for graph in graphs for f in graph.library.function for node in f.node_def]
        owners = {node.op: registry.owner_of(node.op) for node in nodes}
        self.builts = {op: owner.code.built for op, owner in owners.items() if owner}
        self.hosted = {
            op: HostedOp(label_of(built), interfaces.declared_name(op))
            for op, built in self.builts.items()
        }
        self.path = folder / "model.tflite"
        convert(folder / "saved", list(signatures), self.hosted, self.path)
        self.libraries = [
            os.fspath(build_for_runtime(built, "litert"))
            for built in dict.fromkeys(self.builts.values())
        ]

    def interpreter(self, **options):
        options.setdefault("experimental_delegates", [*map(litert.load_delegate, self.libraries)])
        return litert.Interpreter(os.fspath(self.path), **options)
