"""Our ops in the real LiteRT, behind kernels/hosts/litert."""

import gc
import os
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from litert_support import Converted, litert, spec
from support import FIXTURES, run_python, wait_until

import tf_custom_ops as tfops
from tf_custom_ops.shipping.export.to_litert.flatbuffer import ModelFile

pytestmark = pytest.mark.slow

DTYPES = "float32 float64 float16 bool int8 int16 int32 int64 uint8 uint16 uint32 uint64"
DTYPES = [*DTYPES.split(), "complex64", "complex128"]
FAULTS = {
    "runtime_error": r"caf.+ closed",
    "odd": "the kernel threw a value of type",
    "bad_alloc": "out of memory",
    "huge output": "larger than this machine's memory",
}
TEXT = spec(None, dtype=tf.string)


def floats(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def words(*texts):
    return np.array(texts, object)


@pytest.fixture(scope="module")
def model(tmp_path_factory, declared, varied, bin_mean):
    optional = tfops.load(FIXTURES / "optional_ops.cc")
    own = tfops.load(FIXTURES / "litert_ops.cc")
    backwards = own.backwards
    weights = tf.Variable(floats(8, 8))

    def between_stock_ops(x):
        return tf.nn.relu(bin_mean(bin_mean(x @ weights, 2), 2) + 1) @ weights[:2]

    def chosen_sizes(x):
        where, count = declared.declared_positives(x * 2)
        kept, _ = varied.without_repeats(tf.gather_nd(x, where) + 1)
        return kept * kept + 1, count

    def loop(x, steps):
        def step(i, x, total):
            kept = varied.without_repeats(tf.round(x)).values
            return i + 1, backwards(x) * 1.5, total + tf.reduce_sum(kept)

        return tf.while_loop(lambda i, *_: i < steps, step, [0, x, 0.0])

    def guarded(x):
        is_even = tf.shape(x)[1] % 2 == 0
        return tf.cond(is_even, lambda: bin_mean(x, 2), lambda: bin_mean(x[:, 1:], 2))

    def ragged(values, splits):
        return varied.tripled(tf.RaggedTensor.from_row_splits(values, splits, validate=False))

    def with_constants(x):
        return [own.sum_after(x, np.arange(size, dtype=np.float64)) for size in range(1, 9)]

    signatures = {
        "plain": (lambda x: bin_mean(x, 2), spec(None, None)),
        "between_stock_ops": (between_stock_ops, spec(None, 8)),
        "chosen_sizes": (chosen_sizes, spec(None, None)),
        "sizes_from_values": (
            lambda count, row: optional.spread(count, [2, 3], row) + 1,
            spec(dtype=tf.int32),
            spec(3),
        ),
        "sizes_from_constants": (lambda row: optional.spread(1, [2, 3], row), spec(3)),
        "loop": (loop, spec(None), spec(dtype=tf.int32)),
        "guarded": (guarded, spec(None, None)),
        "dtypes": (lambda *xs: [*map(backwards, xs)], *(spec(None, dtype=d) for d in DTYPES)),
        "strings": (lambda x: varied.joined([varied.reversed(x, b"\0!"), x], "-"), TEXT),
        "ragged_outputs": (varied.letters, TEXT),
        "ragged_inputs": (ragged, spec(None), spec(None, dtype=tf.int64)),
        "lists": (lambda a, b: varied.negated([a, b, a]), spec(None), spec(None, 2)),
        "optional_inputs": (
            lambda x, v: [optional.shift(x, times=2, **{k: v}) for k in ("scale", "bias")],
            spec(None, 3),
            spec(3),
        ),
        "optional_outputs": (
            lambda x: (optional.extras(x)[::2], optional.extras(x + 1, with_second=False)),
            spec(None),
        ),
        "unused_outputs": (lambda x: varied.without_repeats(x).places, TEXT),
        "constants": (with_constants, spec(dtype=tf.float64)),
        "subnormals": (lambda x: (optional.twice_flushed(x), optional.twice_exact(x)), spec(None)),
        "threads": (
            lambda x: declared.declared_visit(x, cost=10**6, nested=True),
            spec(None, dtype=tf.int32),
        ),
        "late_failure": (
            lambda count, texts: own.ones_unless(count, texts[0]) + 1,
            spec(dtype=tf.int64),
            TEXT,
        ),
        "maybe_empty": (lambda count: own.ones_unless(count, ""), spec(dtype=tf.int64)),
        **{
            how: (lambda x, how=how: declared.declared_misbehave(how, True) + x, spec())
            for how in FAULTS
        },
    }
    return Converted(tmp_path_factory.mktemp("litert"), signatures, [weights])


def call(interpreter, key, *inputs):
    named = {f"x{i}": np.asarray(x) for i, x in enumerate(inputs)}
    return interpreter.get_signature_runner(key)(**named)


def assert_agrees(model, interpreter, key, *inputs):
    expected = model.functions[key](*map(tf.constant, inputs))
    results = call(interpreter, key, *inputs)
    assert results.keys() == expected.keys()
    for name, tensor in expected.items():
        result = np.asarray(results[name])
        assert result.shape == tensor.shape
        assert result.dtype == tensor.dtype.as_numpy_dtype
        if key in ("between_stock_ops", "loop", "chosen_sizes"):
            np.testing.assert_allclose(result, tensor, rtol=1e-5, atol=1e-5)
        else:
            assert result.tolist() == np.asarray(tensor.numpy(), result.dtype).tolist()


# One interpreter answers all of a signature's calls, so its shapes grow, shrink and return.
CALLS = {
    "plain": [[floats(*shape)] for shape in [(3, 4), (500, 600), (0, 4), (2, 0), (3, 4)]],
    "between_stock_ops": [[floats(rows, 8)] for rows in (1, 40, 3)],
    "chosen_sizes": [
        [x] for x in (floats(2, 3), -floats(2, 3), -np.ones([2, 3], "f"), floats(9, 9))
    ],
    "sizes_from_values": [[np.int32(count), floats(3)] for count in (0, 50, 2)],
    "maybe_empty": [[np.int64(count)] for count in (0, 3, 0, 0, 900, 0)],
    "sizes_from_constants": [[floats(3)]],
    "loop": [[floats(size), np.int32(steps)] for size, steps in [(5, 3), (90, 4), (2, 0)]],
    "guarded": [[floats(2, columns)] for columns in (4, 5, 2, 7)],
    "dtypes": [[(np.arange(size) * 50 - 3).astype(d) for d in DTYPES] for size in (5, 0, 2)],
    "strings": [[words(b"ab", b"", b"\xff\0c")], [words(b"x" * 70_000)], [words()], [words(b"a")]],
    "ragged_outputs": [[words(b"ab", b"", b"c")], [words(b"")], [words(b"long", b"words")]],
    "ragged_inputs": [[floats(3), np.int64([0, 2, 2, 3])], [floats(0), np.int64([0])]],
    "lists": [[floats(3), floats(1, 2)], [floats(0), floats(4, 2)]],
    "optional_inputs": [[floats(2, 3), floats(3)]],
    "unused_outputs": [[words(b"a", b"a", b"b")], [words(b"c")]],
    "constants": [[np.float64(1)]],
    "subnormals": [[np.full(64, 1e-40, np.float32)]],
}
RESOLVERS = [litert.OpResolverType.AUTO, litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES]


@pytest.mark.parametrize("resolver", RESOLVERS, ids=["beside XNNPACK", "alone"])
@pytest.mark.parametrize("key", CALLS)
def test_it_agrees_with_tensorflow(model, key, resolver):
    interpreter = model.interpreter(num_threads=3, experimental_op_resolver_type=resolver)
    for inputs in CALLS[key]:
        assert_agrees(model, interpreter, key, *inputs)


def test_signatures_take_turns(model):
    interpreter = model.interpreter()
    for turn in (0, -1):
        for key, calls in CALLS.items():
            assert_agrees(model, interpreter, key, *calls[turn])


def test_bfloat16(tmp_path, declared):
    def rounded(x):
        return declared.declared_widen(declared.declared_narrow(x, To="bfloat16"))

    try:
        model = Converted(tmp_path, {"only": (rounded, spec(None))})
    except tfops.ExportError as error:
        if "'bf16': Unsupported type" not in str(error):
            raise
        pytest.skip("this TensorFlow's converter lacks bfloat16")
    assert_agrees(model, model.interpreter(), "only", floats(7))


def test_an_optional_output_is_made_only_if_it_is_used(model):
    results = call(model.interpreter(), "optional_outputs", floats(1))
    expected = [[False, True], [[2, 2]], [True, False], [1], []]
    assert [results[f"y{i}"].tolist() for i in range(5)] == expected


def test_shapes_are_known_before_the_model_runs(tmp_path, bin_mean):
    model = Converted(tmp_path, {"only": (lambda x: bin_mean(x * 2, 2) + 1, spec(None, None))})
    interpreter = model.interpreter()
    interpreter.allocate_tensors()  # The op would refuse the placeholder shape [1, 1].
    with pytest.raises(RuntimeError, match=r"BinMean: .*cols % width == 0"):
        interpreter.invoke()

    interpreter = model.interpreter()
    x, y = interpreter.get_input_details()[0]["index"], interpreter.get_output_details()[0]["index"]
    for rows in (3, 5):
        interpreter.resize_tensor_input(x, [rows, 4], strict=True)
        interpreter.allocate_tensors()
        assert interpreter.get_output_details()[0]["shape"].tolist() == [rows, 2]
        interpreter.set_tensor(x, np.ones([rows, 4], np.float32))
        interpreter.invoke()
        assert interpreter.get_tensor(y).tolist() == [[3, 3]] * rows


@pytest.mark.parametrize(
    ("key", "inputs"),
    [
        ("plain", [floats(2, 3)]),
        ("plain", [floats(4)]),
        ("sizes_from_values", [np.int32(-1), floats(3)]),
        ("ragged_inputs", [floats(3), np.int64([0, 9])]),
        ("strings", [words(b"good", b"bad")]),
    ],
)
def test_errors_have_tensorflows_words_and_do_no_harm(model, key, inputs):
    with pytest.raises(tf.errors.InvalidArgumentError) as expected:
        model.functions[key](*map(tf.constant, inputs))
    message = re.search(r"}} (.*?) \[Op:", expected.value.message, re.DOTALL)[1]
    interpreter = model.interpreter()
    assert_agrees(model, interpreter, key, *CALLS[key][0])
    with pytest.raises(RuntimeError, match=re.escape(message)):
        call(interpreter, key, *inputs)
    assert_agrees(model, interpreter, key, *CALLS[key][1])


@pytest.mark.parametrize("how", FAULTS)
def test_exceptions_become_errors(model, how):
    with pytest.raises(RuntimeError, match=f"Declared>Misbehave: .*{FAULTS[how]}"):
        call(model.interpreter(num_threads=2), how, np.float32(0))


def test_later_nodes_learn_of_a_size_that_a_failed_call_chose(model):
    interpreter = model.interpreter()
    assert_agrees(model, interpreter, "late_failure", np.int64(1), words(b""))
    complaint = "é" * 2000 + "%s."  # LiteRT takes a message in parts, as formats for printf.
    with pytest.raises(RuntimeError, match=f"OnesUnless: {complaint}"):
        call(interpreter, "late_failure", np.int64(99), words(complaint.encode()))
    assert_agrees(model, interpreter, "late_failure", np.int64(99), words(b""))


def test_strings_that_were_never_set_are_refused(tmp_path, varied):
    model = Converted(tmp_path, {"only": (varied.concatenated, TEXT)})
    interpreter = model.interpreter()
    assert call(interpreter, "only", words(b"a", b"b"))["y0"] == b"ab"
    interpreter.resize_tensor_input(interpreter.get_input_details()[0]["index"], [1000])
    interpreter.allocate_tensors()
    with pytest.raises(RuntimeError, match=r"words is \[1000\], but does not hold that many"):
        interpreter.invoke()


def test_the_dtypes_of_the_models_tensors_are_checked(model):
    file = ModelFile(model.path.read_bytes())
    for node in list(file.custom_nodes()):
        if node.code.endswith(".BinMean"):
            file.replace(node.options_field, node.options.replace(b"float32", b"float64"))
    interpreter = litert.Interpreter(
        model_content=bytes(file.content),
        experimental_delegates=[*map(litert.load_delegate, model.libraries)],
    )
    with pytest.raises(RuntimeError, match=r"BinMean: .* has float\S* for x, which must be"):
        call(interpreter, "plain", floats(2, 2))


def test_a_library_claims_only_its_own_nodes(model):
    others = [litert.load_delegate(path) for path in model.libraries if "bin_mean" not in path]
    with pytest.raises(RuntimeError, match=r"unresolved custom op: tfops\.bin_mean\.\w+\.BinMean"):
        call(model.interpreter(experimental_delegates=others), "plain", floats(2, 2))
    with pytest.raises(ValueError, match="takes no options"):
        litert.load_delegate(model.libraries[0], {"threads": 2})


def thread_ids():
    return set(os.listdir("/proc/self/task"))


@pytest.mark.parametrize("threads", [1, 4])
def test_shard_has_the_interpreters_number_of_threads(model, threads):
    interpreter = model.interpreter(num_threads=threads, experimental_op_resolver_type=RESOLVERS[1])
    earlier = thread_ids()
    for _ in range(3):
        visits, elsewhere = call(interpreter, "threads", np.full(64, 500, np.int32)).values()
        assert visits.tolist() == [1] * 64 and elsewhere.any() == (threads > 1)
    started = thread_ids() - earlier
    assert len(started) == threads - 1
    del interpreter
    gc.collect()
    wait_until(lambda: not started & thread_ids(), seconds=5)


def test_interpreters_on_several_threads_may_share_delegates(model):
    delegates = [*map(litert.load_delegate, model.libraries)]

    def work(_):
        interpreter = model.interpreter(num_threads=3, experimental_delegates=delegates)
        sleeps = np.full(32, 20, np.int32)
        return all((call(interpreter, "threads", sleeps)["y0"] == 1).all() for _ in range(20))

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(work, range(3)))


def test_it_needs_no_tensorflow_and_survives_a_fork(model):
    program = """
        import os, sys
        import numpy as np
        from ai_edge_litert.interpreter import Interpreter, OpResolverType, load_delegate

        interpreter = Interpreter(
            sys.argv[1],
            experimental_delegates=[load_delegate(path) for path in sys.argv[2:]],
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
            num_threads=2,
        )

        def uses_threads():
            results = interpreter.get_signature_runner("threads")(x0=np.full(64, 500, np.int32))
            return results["y1"].any()

        assert uses_threads()
        assert "libtensorflow" not in open("/proc/self/maps").read()
        if os.fork():
            assert os.wait()[1] == 0
        assert uses_threads()
        del interpreter
    """
    run_python(program, model.path, *model.libraries, timeout=60)
