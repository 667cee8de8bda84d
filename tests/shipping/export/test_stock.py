"""The format "tensorflow", and the steps of an export that every format shares."""

import numpy as np
import pytest
import tensorflow as tf
from checking import normal
from exporting import mean_of_bins
from support import run_tfops, scaling

import tf_custom_ops as tfops
from tf_custom_ops.shipping.export.saved_graph import SavedGraph

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("own_fallbacks")]

SPEC = [tf.TensorSpec([None, 8])]
X = normal(5, 8)


@pytest.fixture
def export(tmp_path):
    def to_stock(model, input_signature=SPEC, **options):
        made = tfops.export(model, tmp_path / "out", "tensorflow", input_signature, **options)
        assert made.libraries == [] and not SavedGraph.read(made.path).custom_ops()
        return made

    return to_stock


def serve(made, **inputs):
    model = tf.saved_model.load(str(made.path))
    (output,) = model.signatures["serving_default"](**inputs).values()
    return output


def test_ops_in_loops_conditions_and_compiled_functions_are_replaced(bin_mean, export, bridge):
    weights, offset = tf.Variable(normal(4, 8)), tf.constant(normal(200))
    compiled = tf.function(lambda x: bin_mean(x, 4), jit_compile=True)

    @tf.function(input_signature=SPEC)
    def model(x):
        for _ in tf.range(3):
            x = tf.tanh(bin_mean(x, 2) @ weights)
        return compiled(x) if tf.reduce_sum(x) > 0 else bin_mean(-x, 4)

    expected = [model(x) for x in (X, -X)]  # It is traced before the fallback exists.

    @tfops.fallback(bin_mean)
    def _(x, width):
        if tf.size(x) == 0:  # AutoGraph makes this a node, and `offset` becomes a constant.
            x += tf.reduce_sum(offset)
        return mean_of_bins(x, width)

    made = export(model, None)
    assert made.ops == {"BinMean": "its fallback"}
    for x, wanted in zip((X, -X), expected):
        np.testing.assert_allclose(serve(made, x=x), wanted, atol=1e-5)


def test_a_fallback_may_use_another_op_and_a_hand_written_one_exports(bin_mean, sample_ops, export):
    tfops.fallback(sample_ops.weighted_sum)(lambda xs, weight: tf.add_n(xs) * weight)

    @tfops.fallback(bin_mean)
    def _(x, width):
        return mean_of_bins(x, width) * sample_ops.weighted_sum([1.0, 3.0], 0.25)

    made = export(lambda x: bin_mean(x, 2))
    assert set(made.ops) == {"BinMean", "WeightedSum"}
    np.testing.assert_allclose(serve(made, x=X), bin_mean(X, 2), atol=1e-6)


def test_functions_that_cannot_go_are_left_out_unless_they_are_signatures(
    bin_mean, declared, export
):
    tfops.fallback(bin_mean)(mean_of_bins)
    model = tf.Module()
    model.calls = tf.Variable(0)
    model.pool = tf.function(lambda x: (model.calls.assign_add(1), bin_mean(x, 2))[1], SPEC)
    model.halve = tf.function(lambda x: bin_mean(x, 4), SPEC)
    model.narrow = tf.function(lambda x: declared.declared_positives(x), SPEC)
    made = export(model, None, signatures=model.pool)
    assert made.left_out == ["narrow"] and "left out: narrow" in str(made)
    loaded = tf.saved_model.load(str(made.path))
    np.testing.assert_allclose(loaded.halve(X), bin_mean(X, 4), atol=1e-6)
    assert not hasattr(loaded, "narrow")
    assert model.calls == 0 and loaded.calls == 0  # The comparison ran on copies.
    with pytest.raises(tfops.ExportError, match=r"@tfops.fallback\(lib.declared_positives\)"):
        export(model, None, signatures={"pool": model.pool, "narrow": model.narrow})


def uses_a_variable(x, width, weight=tf.Variable(1.0)):  # noqa: B008
    return mean_of_bins(x, width) * weight


@pytest.mark.parametrize(
    "fallback, words",
    [
        (None, r"BinMean cannot go to stock TensorFlow: it has no fallback. Add .*lib.bin_mean"),
        (lambda x, width: mean_of_bins(abs(x), width), "other results.*fallback of BinMean"),
        (lambda x, width: mean_of_bins(x, width)[:2], r"for x \[3, 8\]: the shape of"),
        (lambda x, width: tf.zeros([x.shape[0] * 1, 4]), "cannot be traced.*tf.shape"),
        (lambda x, width: x, r"the shape \(None, 8\), where the op gives \(None, 4\)"),
        (lambda x, width: None, "returns None for y, which the model uses"),
        (lambda x, width: tf.numpy_function(np.abs, [x], x.dtype), "fallback of BinMean calls Py"),
        (uses_a_variable, "uses a variable or a table"),
        ("itself", "The fallback of BinMean calls BinMean"),
    ],
)
def test_a_failed_export_says_why_and_keeps_what_was_there(
    bin_mean, export, tmp_path, write, fallback, words
):
    if fallback:
        tfops.fallback(bin_mean)(bin_mean if fallback == "itself" else fallback)
    earlier = write("out/saved_model.pb", "earlier")
    with pytest.raises(tfops.ExportError, match=words):
        export(lambda x: bin_mean(x, 2))
    assert [*tmp_path.rglob("*")] == [earlier.parent, earlier] and earlier.read_text() == "earlier"


def test_an_op_that_takes_a_variable_is_refused(sample_ops, export):
    model = tf.Module()
    model.variable = tf.Variable(1.0)
    model.run = tf.function(
        lambda x: x + sample_ops.tests_peek_variable(model.variable.handle), SPEC
    )
    with pytest.raises(tfops.ExportError, match=r"PeekVariable cannot be exported.*tfops.save"):
        export(model, None)


def test_samples_are_asked_for_where_none_can_be_generated(export, tmp_path):
    def model(zebra, apple):
        tf.debugging.assert_equal(tf.size(zebra), 7, "seven are needed")
        return zebra + tf.cast(apple, tf.float32)

    specs = [tf.TensorSpec([None]), tf.TensorSpec([], tf.int32)]
    with pytest.raises(tfops.ExportError, match=r"samples=\[.*seven are needed"):
        export(model, specs)
    with pytest.raises(tfops.ExportError, match=r"samples\[0\] .* zebra: float32\(None,\), apple"):
        export(model, specs, samples=[normal(7)])
    with pytest.raises(tfops.ExportError, match="The model itself fails on one of the samples"):
        export(model, specs, samples=[(normal(7), 1), (normal(6), 1)])
    made = export(model, specs, samples=[([0.5] * 7, 1), {"apple": 2, "zebra": np.ones(7)}])
    again = tfops.export(made.path, tmp_path / "again", "tensorflow", samples=[(normal(7), 1)])
    assert list(again.inputs["serving_default"]) == ["zebra", "apple"]


def test_outputs_that_are_empty_or_random_do_not_hide_a_wrong_fallback(bin_mean, export):
    tfops.fallback(bin_mean)(lambda x, width: 3 * mean_of_bins(x, width))
    with pytest.raises(tfops.ExportError, match=r"empty for all generated inputs.*samples="):
        export(lambda x: bin_mean(x, 2)[x[:, 0] > 1000])
    with pytest.raises(tfops.ExportError, match="gives other results"):
        export(lambda x: bin_mean(x, 2) + tf.random.normal([4], stddev=1e-3))


def test_a_value_on_the_edge_of_a_rounding_may_jump(bin_mean, export):
    tfops.fallback(bin_mean)(lambda x, width: mean_of_bins(x, width) * (1 + 2**-22))
    samples = [np.full([1, 8], 0.5, np.float32)]
    made = export(lambda x: tf.cast(bin_mean(x, 2) > 0.5, tf.int32) * 7, samples=samples)
    assert serve(made, x=samples[0])[0, 0] == 7  # The model gives 0.


def test_a_folder_keeps_its_fallback_after_the_op_is_edited(write, export, tmp_path):
    model, spec = tf.Module(), [tf.TensorSpec([None])]
    library = tfops.load(write("op.cc", scaling("EditedAfterSaving", 2)))
    tfops.fallback(library.edited_after_saving)(lambda x: x * 2)
    model.double = tf.function(lambda x: library.edited_after_saving(x), spec)
    tfops.save(model, tmp_path / "saved")
    tfops.load(write("op.cc", scaling("EditedAfterSaving", "1 + 1")))
    assert export(tmp_path / "saved", None).ops == {"EditedAfterSaving": "its fallback"}


def test_a_kernel_that_crashes_does_not_take_the_caller_with_it(export):
    library = tfops.load_inline(
        """#include <tfops/op.h>
        #include <csignal>
        TFOPS_OP("CrashesOnExport").Input("x: float[n, m]").Output("y: float[]").Cpu(
            [](tfops::Context&, tfops::In<float, 2>, tfops::Out<float, 0>) { raise(SIGSEGV); });"""
    )
    tfops.fallback(library.crashes_on_export)(lambda x: 0.0)
    with pytest.raises(tfops.ExportError, match=r"The model crashed with SIGSEGV.*samples="):
        export(lambda x: library.crashes_on_export(x))


def test_ragged_inputs_strings_and_random_outputs_are_sampled(varied, export):
    tripled = varied.tripled
    tfops.fallback(tripled)(lambda x: x * 3)

    def model(rows, text):
        noise = tf.random.normal(tf.shape(text))
        sums = tf.stack([tf.reduce_sum(tripled(rows), 1), noise])  # Each text needs a row.
        return {"sums": sums, "noise": noise, "text": text + "!"}

    specs = [tf.RaggedTensorSpec([None, None]), tf.TensorSpec([None], tf.string)]
    assert export(model, specs).ops == {"Tripled": "its fallback"}
    with pytest.raises(tfops.ExportError, match=r"output_0 is ragged.*\.row_splits"):
        export(lambda rows: tripled(rows), specs[:1])


@pytest.mark.parametrize(
    "name, options, words",
    [
        ("m.onnx", {"format": "tflite"}, "format must be one of 'onnx', 'litert', 'tensorflow'"),
        ("m.tflite", {"format": "tensorflow"}, "ends in .tflite.*format='litert'"),
        ("file/m", {}, "file is no folder"),
        ("m", {"library": True}, "takes neither library=True"),
        ("m", {"library": "yes"}, "library must be True, False or None"),
        ("m", {"input_signature": None}, "Give a Keras model.*or a function and its input_sig"),
        ("m", {"samples": X}, "samples must be a list"),
    ],
)
def test_wrong_arguments_are_refused(tmp_path, write, name, options, words):
    write("file", "")
    options = {"format": "tensorflow", "input_signature": SPEC, **options}
    with pytest.raises(tfops.ExportError, match=words):
        tfops.export(tf.function(lambda x: x), tmp_path / name, **options)


def test_the_command_takes_a_saved_folder_and_a_file_of_fallbacks(bin_mean, tmp_path, write):
    model = tf.Module()
    model.pool = tf.function(lambda x: bin_mean(x, 2), SPEC)
    tfops.save(model, tmp_path / "saved")
    with pytest.raises(tfops.ExportError, match="would replace the model"):
        tfops.export(tmp_path / "saved", f"{tmp_path}/saved/", "tensorflow")
    write(
        "fallbacks.py",
        "import tf_custom_ops as tfops\n"
        "tfops.fallback('BinMean')(lambda x, width: (x[:, ::2] + x[:, 1::2]) / 2)",
    )
    np.savez(tmp_path / "sample.npz", x=X)
    command = ["export", "saved", "stock", "--format", "tensorflow", "--sample", "sample.npz"]
    refused = run_tfops(*command, cwd=tmp_path, check=False)
    assert refused.returncode == 1 and "--fallbacks" in refused.stderr
    done = run_tfops(*command, "--fallbacks", "fallbacks.py", cwd=tmp_path)
    assert "BinMean runs as its fallback" in done.stdout
    loaded = tf.saved_model.load(str(tmp_path / "stock"))
    np.testing.assert_allclose(loaded.pool(X), bin_mean(X, 2), atol=1e-6)
