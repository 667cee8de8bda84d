"""Converting a function for ONNX Runtime, and running it there. Importing this needs the extra."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("tf2onnx")

from tf_custom_ops.builder.runtimes import build_for_runtime, label_of  # noqa: E402
from tf_custom_ops.runtime import interfaces, registry  # noqa: E402
from tf_custom_ops.shipping.export.nodes import HostedOp  # noqa: E402
from tf_custom_ops.shipping.export.to_onnx import converting, runner  # noqa: E402


@dataclass
class Converted:
    path: Path
    libraries: list

    def run(self, *calls):
        return runner.run(str(self.path), self.libraries, [("key", inputs) for inputs in calls])

    def session(self, threads=2):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        for library in self.libraries:
            options.register_custom_ops_library(library)
        return onnxruntime.InferenceSession(str(self.path), options)

    def operators(self):
        return [node.op_type for node in onnx.load(self.path).graph.node]


def spec(*shape, dtype="float32"):
    return tf.TensorSpec(shape, dtype)


def converted(folder, function, *libraries, keeping=None, **specs):
    """`function` takes the `specs` by name. The ops of the `libraries` are hosted."""
    module = tf.Module()
    module.kept = keeping
    traced = tf.function(lambda **inputs: function(**inputs), autograph=False)
    named = {name: tf.TensorSpec.from_spec(given, name) for name, given in specs.items()}
    tf.saved_model.save(module, folder / "saved", {"key": traced.get_concrete_function(**named)})
    hosted, files = {}, []
    for library in libraries:
        built = registry.owner_of(library.op_names[0]).code.built
        files.append(str(build_for_runtime(built, "onnxruntime")))
        for name in library.op_names:
            hosted[name] = HostedOp(label_of(built), interfaces.declared_name(name))
    converting.convert(folder / "saved", ["key"], hosted, folder / "model.onnx")
    return Converted(folder / "model.onnx", files)


def assert_same(model, function, *calls, tolerance=0):
    """One session runs all the calls."""
    for inputs, results in zip(calls, model.run(*calls)):
        expected = function(**{name: tf.constant(array) for name, array in inputs.items()})
        assert sorted(results) == sorted(expected)
        for name, tensor in expected.items():
            wanted = tf.cast(tensor, "float32") if tensor.dtype == tf.bfloat16 else tensor
            wanted = np.asarray(wanted.numpy(), wanted.dtype.as_numpy_dtype)
            got = results[name]
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), name
            if tolerance:
                np.testing.assert_allclose(got, wanted, tolerance, tolerance, err_msg=name)
            else:
                np.testing.assert_array_equal(got, wanted, err_msg=name)
