"""Seeded calls of the built-in ops, and their fallbacks as each runtime runs them."""

import re
from dataclasses import dataclass, field

import numpy as np
import pytest
import tensorflow as tf

import tf_custom_ops as tfops
from tf_custom_ops.ops.common import fallback_for

CHANNELS = 3
SPECIAL_VALUES = (np.nan, np.inf, -np.inf)


def kernel_for(op_name):
    return getattr(tfops.ops.load(), re.sub("(?<=[a-z])>?(?=[A-Z])", "_", op_name).lower())


@dataclass
class Node:
    """An op with its attributes. Its inputs are flat: a pyramid's maps are `level0` and so on."""

    op: str
    attributes: dict
    levels: int = 1
    optional: tuple = ()
    filters: tuple = (3, 2, 4, 2)
    offset_groups: int = 1
    groups: int = 1
    dtype: tf.DType = field(default=tf.float32)

    def kernel(self, inputs):
        outputs = self._call(kernel_for(f"TfOps>{self.op}"), inputs)
        if not self.attributes.get("with_argmax", True):
            del outputs["out1"]
        return {name: output.numpy() for name, output in outputs.items()}

    def fallback(self, inputs):
        return self._call(fallback_for(f"TfOps>{self.op}"), inputs)

    def _call(self, function, inputs):
        inputs = {name: tf.convert_to_tensor(value) for name, value in inputs.items()}
        if self.op == "MultilevelRoiAlign":
            inputs["features"] = [inputs.pop(f"level{i}") for i in range(self.levels)]
        outputs = tf.nest.flatten(function(**inputs, **self.attributes))
        return {f"out{i}": output for i, output in enumerate(outputs) if output is not None}

    def specs(self):
        """The batch, the map's size and the number of boxes are unknown."""
        specs = {}
        for name, value in self.inputs(0).items():
            shape = list(value.shape)
            if name == "rois":
                shape[0] = None
            elif len(shape) == 4 and name != "filters":
                shape[:3] = [None] * 3
            specs[name] = tf.TensorSpec(shape, value.dtype, name)
        return specs

    def inputs(self, seed):
        """Seed 1 has an empty result, seed 2 an empty map, and every third has NaN and infinity."""
        if self.op == "Require":
            return {"holds": np.array(True), "numbers": np.array([seed, 7])}
        rng = np.random.default_rng(seed)
        make = self._convolution if self.op == "DeformConv2D" else self._boxes_on_maps
        return make(rng, seed)

    def _values(self, rng, seed, *shape):
        values = rng.standard_normal(shape)
        if self.op == "RoiPool":
            values = values.round(1)  # Ties go to the first maximum.
        if seed % 3 == 0:
            is_special = rng.random(shape) < (0.3 if self.op == "RoiPool" else 0.01)
            values = np.where(is_special, rng.choice(SPECIAL_VALUES, shape), values)
        return values.astype(self.dtype.as_numpy_dtype)

    def _boxes_on_maps(self, rng, seed):
        real = np.float64 if self.dtype == tf.float64 else np.float32
        bins = self.attributes["pooled_height"] * self.attributes["pooled_width"]
        channels = CHANNELS * (bins if self.op.startswith("Ps") else 1)
        images, size = rng.integers(1, 4), rng.integers(1, 40, 2) * [seed != 2, 1]
        scale = rng.choice([1, 0.5, 1 / 16, 0.7])
        count = 0 if seed == 1 else rng.integers(30, 80)
        corners = random_corners(rng, count, size[::-1]) / scale
        inputs = {"rois": np.hstack([rng.integers(images, size=(count, 1)), corners]).astype(real)}
        maps = [
            self._values(rng, seed, images, *-(-size // 2**i), channels) for i in range(self.levels)
        ]
        if self.op != "MultilevelRoiAlign":
            return {"features": maps[0], "spatial_scale": np.array(scale, real), **inputs}
        inputs["spatial_scales"] = (scale / 2 ** np.arange(self.levels)).astype(real)
        return {f"level{i}": level for i, level in enumerate(maps)} | inputs

    def _convolution(self, rng, seed):
        settings = {"strides": (1, 1), "padding": (0, 0), "dilations": (1, 1)} | self.attributes
        reach = np.multiply(settings["dilations"], np.subtract(self.filters[:2], 1))
        images, size = rng.integers(1, 4) * (seed != 1), reach + rng.integers(1, 9, 2)
        if seed == 2 and (settings.get("same_padding") or 2 * settings["padding"][0] >= reach[0]):
            size[0] = 0
        reach *= not settings.get("same_padding")
        out = (size + np.multiply(2, settings["padding"]) - reach - 1) // settings["strides"] + 1
        samples = self.offset_groups * self.filters[0] * self.filters[1]
        offset = 2 * self._values(rng, seed, images, *out, 2 * samples)
        inputs = {
            "input": self._values(rng, seed, images, *size, self.filters[2] * self.groups),
            "offset": np.where(rng.random(offset.shape) < 0.3, offset.round(), offset),
            "filters": self._values(rng, 1, *self.filters),
        }
        if "mask" in self.optional:
            inputs["mask"] = self._values(rng, seed, images, *out, samples)
        if "bias" in self.optional:
            inputs["bias"] = self._values(rng, 1, self.filters[3])
        return {name: value.astype(self.dtype.as_numpy_dtype) for name, value in inputs.items()}


def random_corners(rng, count, extent):
    """Ordinary boxes, boxes on whole and half pixels, and reversed, empty, far and huge ones."""
    corners = np.sort(rng.uniform(-0.3, 1.3, (count, 2, 2)) * (extent + 1), axis=1)
    corners[::2] = (2 * corners[::2]).round() / 2
    corners[::4] = corners[::4].round()
    corners[1::11] = corners[1::11, ::-1].copy()
    corners[2::11, :, 0] = corners[2::11, ::-1, 0].copy()
    corners[3::11, 1] = corners[3::11, 0]
    corners[4::11] += rng.choice([-1e9, -1e4, 1e4, 1e9])
    corners[5::11, rng.integers(2), rng.integers(2)] = rng.choice([-1e9, -3e7, -1e3, 1e3, 1e9])
    corners[6:7] = np.array([[-1], [1]]) * rng.choice([100, 1e6, 1e9])
    return corners.reshape(count, 4)


def assert_same(actual, expected):
    """NaN and infinities must be in the same places, and integers must be equal."""
    assert sorted(actual) == sorted(expected)
    for name, wanted in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (wanted.dtype, wanted.shape)
        tolerance = {"float64": 1e-12, "float32": 2e-5, "float16": 2e-3, "bfloat16": 2e-2}
        limit = tolerance.get(wanted.dtype.name, 0)
        np.testing.assert_allclose(
            actual[name].astype(float), wanted.astype(float), rtol=limit, atol=limit
        )


def traced(function, specs):
    """Traces a function from one dict of tensors to another."""
    flat = tf.function(lambda *tensors: function(dict(zip(specs, tensors))), autograph=False)
    return flat.get_concrete_function(*specs.values())


def save(concrete, folder):
    tf.saved_model.save(tf.Module(), str(folder), signatures=concrete)


def in_tensorflow(concrete, folder):
    save(concrete, folder)
    model = tf.saved_model.load(str(folder))

    def run(inputs):
        outputs = model.signatures["serving_default"](**inputs)
        return {name: output.numpy() for name, output in outputs.items()}

    return run


def in_onnx_runtime(concrete, folder):
    onnxruntime = pytest.importorskip("onnxruntime")
    pytest.importorskip("tf2onnx")
    from tf_custom_ops.shipping.export.to_onnx.converting import convert

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(_converted(convert, concrete, folder), options)
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs)))


def in_litert(concrete, folder):
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    from tf_custom_ops.shipping.export.to_litert.converting import convert

    runner = litert.Interpreter(_converted(convert, concrete, folder)).get_signature_runner()
    return lambda inputs: runner(**inputs)


RUNTIMES = {"tensorflow": in_tensorflow, "onnx": in_onnx_runtime, "litert": in_litert}


def assert_fails_in(runtime, run, inputs, words):
    """ONNX Runtime quotes the name of the check's node, and LiteRT only says what a gather did."""
    said = {"tensorflow": words, "onnx": words.replace(" ", "_"), "litert": "out of bounds"}
    with pytest.raises(Exception, match=said[runtime]):
        run(inputs)


def _converted(convert, concrete, folder):
    save(concrete, folder / "saved")
    convert(folder / "saved", ["serving_default"], {}, folder / "model")
    return str(folder / "model")
