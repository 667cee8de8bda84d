"""The ONNX Runtime host, in the real runtime.

Between them, these tests call every function that c_api.h declares and depend on what it does, so a
function at the wrong place in the table fails one of them.
"""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from onnx_support import Converted, assert_same, converted, onnx, onnxruntime, spec
from support import FIXTURES, run_python

import tf_custom_ops as tfops

NUMBERS = "float32 float64 float16 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def ops():
    return tfops.load(FIXTURES / "onnx_ops.cc")


@pytest.fixture(scope="module")
def optional():
    return tfops.load(FIXTURES / "optional_ops.cc")


@pytest.fixture(scope="module")
def means(tmp_path_factory, bin_mean):
    library = tfops.load(FIXTURES.parent.parent / "examples" / "bin_mean.cc")
    folder = tmp_path_factory.mktemp("means")
    return converted(folder, lambda x: {"y": bin_mean(x, 4)}, library, x=spec(None, None))


def edited(model, folder, edit):
    proto = onnx.load(model.path)
    edit(proto.graph, next(node for node in proto.graph.node if node.domain))
    onnx.save(proto, folder / "edited.onnx")
    return Converted(folder / "edited.onnx", model.libraries)


def test_every_dtype_and_empty_tensors(ops, tmp_path):
    def model(**inputs):
        return {f"{name}_out": ops.onnx_backwards(x) for name, x in inputs.items()}

    specs = {name: spec(None, dtype=name) for name in [*NUMBERS, "string"]}
    made = converted(tmp_path, model, ops, **specs)
    words = np.array([b"", "größe".encode(), b"a\0b", b"long" * 100], object)
    full = {name: np.array([0, 1, 100, 7]).astype(name) for name in NUMBERS}
    empty = {name: array[:0] for name, array in full.items()}
    assert_same(made, model, {**full, "string": words}, {**empty, "string": words[:1]})
    assert made.run({**full, "string": words[:0]})[0]["string_out"].shape == (0,)


def test_bfloat16_keeps_its_range(ops, tmp_path):
    def model(x):
        y = ops.onnx_backwards(x)
        return {"y": y, "wide": tf.cast(y, "float32")}

    made = converted(tmp_path, model, ops, x=spec(None, dtype="bfloat16"))
    x = np.array([1e30, -3, 1e-30], tf.bfloat16.as_numpy_dtype)
    assert_same(made, model, {"x": x}, {"x": x[:0]})


def test_attributes_and_chosen_sizes_with_two_libraries(declared, varied, tmp_path):
    def model(x, words):
        where, count = declared.declared_positives(x)
        letters, codes = varied.letters(words)
        ragged = varied.tripled(tf.RaggedTensor.from_row_splits(x[0], [0, 1, 1, 3]))
        return {
            "where": where,
            "count": count,
            "letters": letters.values,
            "codes": codes.values,
            "splits": codes.row_splits,
            "tripled": ragged.values,
            "joined": varied.joined([words, varied.reversed(words, "!")], "-"),
            "unglued": varied.joined([words, words]),
            "places": varied.without_repeats(words)[1],
            "echo": declared.declared_echo(count=9, rate=0.1, mode="it's exact", note="a;b='%'"),
        }

    made = converted(
        tmp_path, model, declared, varied, x=spec(None, 3), words=spec(None, dtype="string")
    )
    assert len(made.libraries) == 2 and "Declared_Echo" in made.operators()
    x = np.float32([[1, -2, 3], [-4, 5, 6]])
    words = np.array([b"ab", b"", b"ab", b"xyz"], object)
    assert_same(made, model, {"x": x, "words": words}, {"x": -abs(x[:1]), "words": words[1:2]})


def test_optional_inputs_and_outputs(optional, tmp_path):
    def model(x):
        return {
            "plain": optional.shift(x, times=2),
            "biased": optional.shift(x, None, 2 * x, times=2),
            "total": optional.total(None, [x[0], x[1], x[2]]),
            "spread": optional.spread(tf.cast(x[0], "int32"), [2, 3], x),
            "second": optional.extras(x).second,
        }

    made = converted(tmp_path, model, optional, x=spec(3))
    assert_same(made, model, {"x": np.float32([1, 2, 3])}, {"x": np.float32([4, 2, 0])})


@pytest.mark.parametrize("read", ["first", "second"])
def test_an_output_that_nothing_reads_is_skipped(optional, tmp_path, read):
    def model(x):
        extras = optional.extras(x)
        return {"made": extras.made, "read": getattr(extras, read)}

    (results,) = converted(tmp_path, model, optional, x=spec(None)).run({"x": np.ones(2, "f")})
    assert list(results["made"]) == [read == "first", read == "second"]


def test_the_signature_checks_each_call(means):
    session = means.session()
    with pytest.raises(Exception, match=r"INVALID_ARGUMENT.*BinMean: .*cols % width == 0"):
        session.run(None, {"x": np.ones((2, 5), "f")})
    assert session.run(None, {"x": np.ones((1, 4), "f")})[0].tolist() == [[1]]


def test_a_kernel_that_throws_gives_an_error(declared, tmp_path):
    made = converted(tmp_path, lambda: {"y": declared.declared_misbehave("odd", False)}, declared)
    failures = {
        "runtime_error": "closed",
        "bad_alloc": "out of memory",
        "odd": "threw a value of type .*Odd",
        "huge%20scratch": "cannot allocate scratch",
        "huge%20output": "larger than this machine's memory",
        "twice": "Allocate was called twice",
        "nothing": "did not call y.Allocate",
    }
    for how, message in failures.items():
        for on_worker in ("false", "true"):

            def edit(_, node, text=f"how='{how}'; on_worker={on_worker};"):
                node.attribute[0].s = text.encode()

            with pytest.raises(Exception, match=f"Declared>Misbehave: .*{message}"):
                edited(made, tmp_path, edit).session().run(None, {})


def set_input_type(graph, _):
    graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT16


def set_output_type(graph, _):
    graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.UINT8


@pytest.mark.parametrize(
    ("edit", "dtype", "message"),
    [
        (set_input_type, "float16", "x must be float.*, but the model gives it (half|float16)"),
        (set_output_type, "float32", "y must be float.*, but the model gives it uint8"),
        (lambda _, node: node.input.append("x"), "float32", "has 2 inputs, but the op has 1"),
        (lambda _, node: node.output.append(""), "float32", "has 2 outputs, but the op has 1"),
        (lambda _, node: node.attribute.pop(), "float32", "No attribute with name:'attributes'"),
    ],
)
def test_an_edited_model_is_refused(means, tmp_path, edit, dtype, message):
    with pytest.raises(Exception, match=f"BinMean: .*{message}"):
        edited(means, tmp_path, edit).run({"x": np.ones((1, 4), dtype)})


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two processors")
def test_shard_uses_the_threads_of_the_session(declared, tmp_path):
    def model(x):
        visits, elsewhere = declared.declared_visit(x, nested=True)
        return {"elsewhere": elsewhere, "visits": visits}

    made = converted(tmp_path, model, declared, x=spec(None, dtype="int32"))
    for threads in (1, 2, 5):
        elsewhere, visits = made.session(threads).run(None, {"x": np.full(64, 2000, "int32")})
        assert visits.tolist() == [1] * 64
        assert elsewhere.any() == (threads > 1)


def test_sessions_and_concurrent_runs_give_the_same_bits(means, bin_mean):
    rng = np.random.default_rng(0)
    inputs = [rng.standard_normal((rows, 256), "f") for rows in (0, 1, 3000, 17, 900)]
    expected = [bin_mean(x, 4).numpy() for x in inputs]
    sessions = [means.session(threads) for threads in (1, 2, 7)]

    def matches(i):
        (y,) = sessions[i % 3].run(None, {"x": inputs[i % 5]})
        return np.array_equal(y, expected[i % 5])

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(matches, range(150)))


def test_a_runtime_that_is_too_old_is_refused(means):
    """The real runtime's table is handed over by a GetApi that stops at version 16."""
    capi = os.path.join(os.path.dirname(onnxruntime.__file__), "capi")
    files = [name for name in os.listdir(capi) if name.startswith("libonnxruntime.so")]
    if not files:
        pytest.skip("this wheel has no libonnxruntime.so")
    pointer, function = ctypes.c_void_p, ctypes.CFUNCTYPE
    runtime = ctypes.CDLL(os.path.join(capi, files[0]))
    runtime.OrtGetApiBase.restype = ctypes.POINTER(pointer)
    base, get_api_type = runtime.OrtGetApiBase(), function(pointer, ctypes.c_uint32)
    get_api = get_api_type(base[0])
    older = get_api_type(lambda version: get_api(version) if version <= 16 else None)

    register = ctypes.CDLL(means.libraries[0]).RegisterCustomOps
    register.restype = pointer
    status = register(None, (pointer * 2)(ctypes.cast(older, pointer), base[1]))
    get_message = function(ctypes.c_char_p, pointer)((pointer * 3).from_address(get_api(1))[2])
    wanted = f"needs ONNX Runtime 1.17 or later, but this is {onnxruntime.__version__}"
    assert wanted in get_message(status).decode()


@pytest.mark.slow
def test_runs_leak_nothing_and_need_no_tensorflow(ops, tmp_path):
    def model(x, words):
        return {"y": ops.onnx_backwards(x), "text": ops.onnx_backwards(words)}

    made = converted(tmp_path, model, ops, x=spec(None), words=spec(None, dtype="string"))
    code = """
        import ctypes, sys
        import numpy as np, onnxruntime

        class Heap(ctypes.Structure):
            _fields_ = [("counts", ctypes.c_int * 10)]

        mallinfo = ctypes.CDLL(None).mallinfo
        mallinfo.restype = Heap
        options = onnxruntime.SessionOptions()
        options.register_custom_ops_library(sys.argv[2])
        session = onnxruntime.InferenceSession(sys.argv[1], options)

        def bytes_in_use_after_runs():
            for i in range(5000):
                session.run(None, {"x": np.ones(i % 3, "f"), "words": np.array(["a" * 99], object)})
            return mallinfo().counts[7]

        before = bytes_in_use_after_runs()
        print(bytes_in_use_after_runs() - before, "libtensorflow" in open("/proc/self/maps").read())
    """
    growth, has_tensorflow = run_python(code, made.path, *made.libraries).stdout.split()
    assert int(growth) < 5000 * 4 and has_tensorflow == "False"
