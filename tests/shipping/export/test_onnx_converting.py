"""What tf2onnx makes of the rest of a model, and what it may not do to the caller."""

import copy

import numpy as np
import pytest
import tensorflow as tf
from onnx_support import assert_same, converted, converting, onnx, spec
from support import FIXTURES

import tf_custom_ops as tfops
from tf_custom_ops.base.errors import ExportError


@pytest.fixture(scope="module")
def ops():
    return tfops.load(FIXTURES / "onnx_ops.cc")


def test_names_weights_and_unknown_dimensions(ops, tmp_path):
    weights, table = tf.Variable([1.0, 2, 3]), tf.constant([5.0, 6, 7])

    def model(z, a, unused):
        y = ops.onnx_backwards(a * weights + table)
        return {"y": y, "again": y, "copy": z, "fixed": ops.onnx_backwards(weights)}

    specs = {"z": spec(None, 2), "a": spec(3), "unused": spec(1, 2)}
    made = converted(tmp_path, model, ops, keeping=weights, **specs)
    shapes = {value.name: value.shape for value in made.session().get_inputs()}
    assert sorted(shapes) == ["a", "unused", "z"] and isinstance(shapes["z"][0], str)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.onnx", "saved"]
    call = {"z": np.ones((4, 2), "f"), "a": np.float32([1, 0, 2]), "unused": np.ones((1, 2), "f")}
    assert_same(made, model, call)


def test_nodes_in_functions_loops_and_conditions(ops, tmp_path):
    @tf.function
    def pool(x):
        rois = tf.concat([[0.0], x[:4]], 0)[None]
        return tf.reshape(tfops.ops.roi_align(tf.reshape(x, [1, 1, -1, 1]), rois, 1), [1])

    def grow(i, x):
        more = tf.cond(i % 2 == 0, lambda: pool(x), lambda: ops.onnx_backwards(x)[:2])
        return i + 1, ops.onnx_backwards(tf.concat([x, more], 0))

    def model(x, count):
        invariants = [tf.TensorShape([]), tf.TensorShape([None])]
        return {"y": tf.while_loop(lambda i, _: i < count, grow, [0, x], invariants)[1]}

    made = converted(tmp_path, model, ops, x=spec(4), count=spec(dtype="int32"))
    calls = [{"x": np.float32([0.1, 0.2, 2, 1]), "count": np.int32(n)} for n in (0, 1, 4)]
    assert_same(made, model, *calls, tolerance=1e-6)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_where_hides_the_value_that_it_does_not_choose(ops, tmp_path, dtype):
    def model(x):
        return {"y": tf.where(x > 0, tf.sqrt(x), x)}

    made = converted(tmp_path, model, ops, x=spec(None, dtype=dtype))
    assert_same(made, model, {"x": np.array([4, -1], dtype)})


@pytest.mark.parametrize("dtype", ["float64", "int32", "int64"])
def test_wide_types_are_not_rounded_to_float32(tmp_path, dtype):
    def model(x):
        results = {"less": x < x[0], "greater": x > x[0], "unique": tf.unique(x).idx}
        results |= {"log": tf.math.log(x) - 20} if dtype == "float64" else {}
        return results | tf.math.top_k(x, tf.size(x) - 1)._asdict()

    made = converted(tmp_path, model, x=spec(None, dtype=dtype))
    assert_same(made, model, {"x": 2**30 + np.array([1, 3, 0, 2, 3], dtype)}, tolerance=1e-13)


def test_integers_are_divided_towards_minus_infinity_and_gelu_converts(ops, tmp_path):
    def model(a, b, x):
        return {"quotient": a // b, "rest": a % b, "gelu": tf.nn.gelu(x)}

    whole = spec(None, dtype="int32")
    made = converted(tmp_path, model, ops, a=whole, b=whole, x=spec(None))
    a, b = np.int32([-5, -1, 5, 5, -8]), np.int32([4, 4, 4, -4, -4])
    assert_same(made, model, {"a": a, "b": b, "x": np.float32([-2, 0, 1])}, tolerance=1e-6)


def test_an_op_with_the_name_of_an_onnx_operator(ops, tmp_path):
    def model(x):
        y = ops.clip(tf.transpose(x, [0, 2, 3, 1]), body=5.5, domain=100)
        return {"y": tf.transpose(y, [0, 3, 1, 2])}

    made = converted(tmp_path, model, ops, x=spec(None, 2, 3, 4))
    assert_same(made, model, {"x": np.arange(24, dtype="f").reshape(1, 2, 3, 4)})


def counting(x, count):
    return {"y": x + count.assign_add(1.0)}


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda x, _: {"y": tf.math.lgamma(x)}, r"TensorFlow's Lgamma \(in \S*Lgamma\). Write"),
        (
            lambda x, _: {"y": tf.cond(x[0] > 0, lambda: tf.math.digamma(x), lambda: x)},
            r"TensorFlow's Digamma \(in \S*Digamma\). Write",
        ),
        (lambda x, _: {"y": tf.transpose(x, tf.cast(x, "int32"))}, "TensorFlow's Transpose: "),
        (lambda x, _: {"x": 2 * x}, "both named 'x'"),
        (counting, "changes a variable with AssignAddVariableOp"),
    ],
)
def test_a_failure_names_its_cause(tmp_path, model, message):
    count = tf.Variable(0.0)
    with pytest.raises(ExportError, match=message) as raised:
        converted(tmp_path, lambda x: model(x, count), keeping=count, x=spec(None))
    assert len(str(raised.value)) < 500 and not (tmp_path / "model.onnx").exists()


def test_only_an_output_may_have_an_unknown_rank(tmp_path):
    def model(x):
        return {"y": tf.squeeze(x), "shape": tf.shape(tf.squeeze(x))}

    made = converted(tmp_path, model, x=spec(None, None))
    assert_same(made, model, {"x": np.ones((3, 1), "f")}, {"x": np.ones((2, 3), "f")})
    with pytest.raises(ExportError, match="'x' has an unknown rank"):
        converted(tmp_path, model, x=tf.TensorSpec(None))


def test_complex_tensors_are_refused(ops, tmp_path):
    with pytest.raises(ExportError, match="Onnx>Backwards has a complex input"):
        converted(
            tmp_path, lambda x: {"y": ops.onnx_backwards(x)}, ops, x=spec(2, dtype="complex64")
        )


@pytest.mark.parametrize("make", [tf.Variable, tf.constant])
def test_a_model_over_the_limit_of_protobuf_is_refused(tmp_path, monkeypatch, make):
    monkeypatch.setattr(converting, "_MAX_BYTES", 3000)
    weights = make(np.arange(1000, dtype="f"))
    with pytest.raises(ExportError, match="holds at most 2 GiB"):
        converted(tmp_path, lambda x: {"y": x * weights}, keeping=weights, x=spec(1000))


def test_the_caller_is_left_alone(ops, tmp_path):
    from tf2onnx import handler, tf_utils

    def state():
        tables = [
            copy.copy(table) for tables in handler.tf_op.get_opsets().values() for table in tables
        ]
        return (
            tf.compat.v1.get_default_graph(),
            tables,
            dict(tf_utils.TF_TO_ONNX_DTYPE),
            tf_utils.tflist_to_onnx,
        )

    made = converted(tmp_path, lambda x: {"y": ops.onnx_backwards(x)}, ops, x=spec(None))
    onnx.checker.check_model(made.path, full_check=True)
    before = state()
    with pytest.raises(converting.NoStandardOperator, match="Onnx>Backwards"):
        converting.convert(tmp_path / "saved", ["key"], {}, tmp_path / "other.onnx")
    assert state() == before
