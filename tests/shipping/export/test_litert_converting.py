"""Converting a SavedModel for LiteRT, and running the file as an export does."""

import logging
import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf
from litert_support import Converted, spec
from support import FIXTURES, scaling

import tf_custom_ops as tfops
from tf_custom_ops.base.errors import ExportError
from tf_custom_ops.shipping.export.to_litert import runner
from tf_custom_ops.shipping.export.to_litert.flatbuffer import ModelFile

pytestmark = pytest.mark.slow


def run(model, *inputs, key="only"):
    named = {f"x{i}": x for i, x in enumerate(inputs)}
    (results,) = runner.run(str(model.path), model.libraries, [(key, named)])
    return [results[f"y{i}"] for i in range(len(results))]


def test_attributes_arrive_exactly(tmp_path):
    own = tfops.load(FIXTURES / "litert_ops.cc")
    cases = [
        {},
        {"flags": [True, False]},
        {"flags": [False, True]},  # The converter's own custom nodes would lose this difference.
        {"reals": [0.1, -0.0, 1e-37, 3.4028235e38, np.inf, -np.inf, np.nan]},
        {"integers": [-(2**63), 2**63 - 1, 0]},
        {"texts": [b"", b"a\0b", b"\xff%41'; ,="]},
        {"texts": [b""]},
    ]

    def function(x):
        return [own.attribute_bytes(x, **case) for case in cases]

    model = Converted(tmp_path, {"only": (function, spec())})
    assert len(list(ModelFile(model.path.read_bytes()).custom_nodes())) == len(cases)
    results = [result.tobytes() for result in run(model, np.float32(0))]
    assert results == [tensor.numpy().tobytes() for tensor in function(0.0)]
    assert len(set(results)) == len(cases)


def test_a_keras_model_keeps_its_weights_names_and_unknown_sizes(tmp_path, bin_mean):
    dense = keras.Sequential([keras.Input([6]), keras.layers.Dense(4, "relu")])
    inner = tf.function(lambda x: bin_mean(dense(x), 2))
    before = (logging.root.manager.disable, [*warnings.filters])
    variables = inner.get_concrete_function(spec(None, 6)).variables
    model = Converted(tmp_path, {"head": (inner, spec(None, 6))}, variables)
    assert before == (logging.root.manager.disable, warnings.filters)

    (node,) = ModelFile(model.path.read_bytes()).custom_nodes()
    assert node.code.startswith("tfops.bin_mean.") and node.options == b"width=2; T=float32;"
    signature = model.interpreter().get_signature_runner("head")
    assert signature.get_input_details()["x0"]["shape_signature"].tolist() == [-1, 6]
    assert signature.get_output_details()["y0"]["shape_signature"].tolist() == [-1, 2]
    del signature

    x = np.random.default_rng(0).standard_normal([5, 6], np.float32)
    np.testing.assert_allclose(run(model, x, key="head")[0], inner(x), atol=1e-6)


def test_an_infinite_constant_stays_infinite(tmp_path):
    model = Converted(tmp_path, {"only": (lambda x: tf.where(x > 0, x, -np.inf), spec(None))})
    assert run(model, np.float32([1, 0]))[0].tolist() == [1, -np.inf]


@pytest.mark.parametrize("text", [b"", b"ends in \0"])
def test_the_runner_passes_a_scalar_string(tmp_path, varied, text):
    function = lambda ending: varied.reversed([b"ab"], ending)  # noqa: E731
    model = Converted(tmp_path, {"only": (function, spec(dtype=tf.string))})
    assert run(model, np.array(text, object))[0].tolist() == [b"ba" + text]


@pytest.mark.exhaustive
def test_two_versions_of_an_op_in_one_model(tmp_path, write):
    twice, thrice = (
        tfops.load(write(f"{n}/scale.cc", scaling("LiteRtScale", n))).lite_rt_scale for n in (2, 3)
    )
    model = Converted(tmp_path, {"only": (lambda x: thrice(twice(x) + 1), spec(None))})
    assert len(model.libraries) == 2
    assert run(model, np.float32([1]))[0].tolist() == [9]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (tf.linalg.det, r"no built-in operator .* MatrixDeterminant \(float32\)\. Compute"),
        (lambda x: tf.cast(x, tf.float64)[1:, ::2], r"StridedSlice \(float64\)"),
        (lambda x: tf.raw_ops.Lu(input=x).lu, r"Lu\b"),
        (lambda x: tf.map_fn(tf.sin, x), r"TensorListReserve.* every dimension a size"),
    ],
)
def test_an_op_that_litert_lacks_is_named(tmp_path, function, message):
    with pytest.raises(ExportError, match=message) as error:
        Converted(tmp_path, {"only": (function, spec(None, None))})
    assert len(str(error.value)) < 500
    assert not (tmp_path / "model.tflite").exists()


def test_a_failure_of_the_converter_is_told_briefly(tmp_path):
    def function(x):
        return tf.raw_ops.QuantizeV2(input=x, min_range=0, max_range=1, T=tf.qint32).output

    with pytest.raises(ExportError, match=r"^TensorFlow's converter .*qint32.*\. Compute") as error:
        Converted(tmp_path, {"only": (function, spec(None))})
    assert len(str(error.value)) < 300
