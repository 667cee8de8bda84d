"""Threads, memory, and code that would lose a derivative."""

import functools
import platform
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from derivative_cases import flat, gradients
from forking import run_forked
from support import COMPILERS, FIXTURES, ROOT, needs

import tf_custom_ops as tfops

TESTS = ROOT / "tests"

DIGEST = """
    import hashlib, sys, numpy as np, tensorflow as tf, tf_custom_ops as tfops
    from derivative_cases import flat, gradients, tangents

    tf.config.threading.set_intra_op_parallelism_threads(int(sys.argv[2]))
    lib, rng = tfops.load(sys.argv[1]), np.random.default_rng(0)
    normal = lambda *shape: tf.constant(rng.normal(size=shape), tf.float32)
    rows = rng.integers(0, 20, [3000, 3], np.int32)
    cases = [(lambda x, w: lib.rows(x, w, rows), [normal(20, 40), normal(3000, 3)])]
    for kind in ("independent", "normalize", "wavefront", "by_threads"):
        cases.append((lambda *x, kind=kind: lib.stages(*x, kind), [normal(150, 90), normal()]))
    for function, inputs in cases:
        found = gradients(function, inputs) + gradients(lambda *x: gradients(function, x), inputs)
        print(hashlib.sha256(flat(found).tobytes()).hexdigest())
"""


@pytest.mark.slow
def test_the_bits_are_the_same_at_any_thread_count(derived):
    source = FIXTURES / "derived_ops.cc"
    one, *others = (run_forked(DIGEST, source, count, cwd=TESTS).stdout for count in (1, 2, 7))
    assert len(set(one.split())) == 5 and others == [one, one]


@pytest.mark.slow
@needs("clang++")
def test_clang_gives_the_same_bits(derived):
    arguments = (DIGEST, FIXTURES / "derived_ops.cc", 2)
    usual, clang = (run_forked(*arguments, cwd=TESTS, **cxx) for cxx in ({}, {"CXX": "clang++"}))
    # On Arm, each compiler fuses other products and sums.
    assert usual.stdout == clang.stdout or platform.machine() != "x86_64"


def test_calls_from_several_threads_do_not_mix(derived):
    def digest(kind):
        x = np.random.default_rng(0).normal(size=[80, 30])
        return flat(gradients(functools.partial(derived.stages, kind=kind), [x, x[0, 0]])).tobytes()

    kinds = ["independent", "normalize", "wavefront", "reversed_afterwards"] * 10
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(digest, kinds)) == list(map(digest, kinds[:4])) * 10


@pytest.mark.parametrize("is_summed", [False, True])
def test_a_unit_may_outgrow_the_first_tape(derived, is_summed):
    function = functools.partial(derived.long, steps=5_000_001, is_summed=is_summed)
    (dx,) = gradients(function, [tf.ones([2])])
    assert dx.numpy().tolist() == [1 + is_summed, 1]


LIMITED = """
    import re, resource, sys, tensorflow as tf, tf_custom_ops as tfops
    from derivative_cases import gradients

    def kilobytes(field):
        return int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1])

    def slope(size, **options):
        return gradients(lambda x: lib.long(x, **options), [tf.ones([size])])[0][-1].numpy()

    tf.config.threading.set_intra_op_parallelism_threads(2)
    lib = tfops.load(sys.argv[1])
    slope(1000, steps=1001)
    resource.setrlimit(resource.RLIMIT_AS, (1024 * kilobytes("VmSize") + (700 << 20), -1))
    before = kilobytes("VmHWM")
    print(slope(100_000, steps=1001), kilobytes("VmHWM") - before < 20_000)
    for size, options in [(100_000, dict(steps=1001, is_summed=True)), (2, dict(steps=10**8))]:
        try:
            slope(size, **options)
        except tf.errors.ResourceExhaustedError as error:
            print("tfops::Value" in error.message)
    print(slope(1000, steps=1001, is_summed=True))
"""


@pytest.mark.slow
def test_independent_units_take_no_memory_and_others_stop_at_the_limit(derived):
    """Each large call has 10^8 operations, whose tape would take 2.4 GB."""
    output = run_forked(LIMITED, FIXTURES / "derived_ops.cc", cwd=TESTS).stdout
    assert output.splitlines() == ["1.0 True", "True", "True", "1.0"]


def source_with(statement, types="float"):
    return f"""#include <tfops/op.h>
#include <cmath>
extern "C" double outside(double);
template <class T> void F(tfops::Context&, tfops::In<T, 0> x, tfops::Out<T, 0> y) {{
  {statement}
}}
TFOPS_OP("Drops").Input("x: T[]").Output("y: T[]").Cpu(TFOPS_DIFFERENTIABLE(F, {types}));
"""


@pytest.mark.slow
@pytest.mark.parametrize("cxx", COMPILERS)
@pytest.mark.parametrize(
    ("statement", "advice"),
    [
        ("y() = static_cast<float>(x());", "cast tfops::Value(x)"),
        ("y() = (int)x();", "cast tfops::Value(x)"),
        ("y() = std::floor(x());", "write std::floor(tfops::Value(x))"),
        ("y() = round(x());", "write std::round(tfops::Value(x))"),
        ("y() = outside(x());", "tfops::WithDerivative"),
        ("y() = expf(x());", "Write std::exp(x) for expf(x)"),
        ("y() = x() * (std::is_same_v<T, float> ? 2 : 3);", "Test tfops::Plain<T> in place of T"),
        ("double sum = 0; sum += x(); y() = sum;", "tfops::Like<T, double>"),
        ("const float copy = x(); y() = copy;", "write tfops::Value(x)"),
    ],
)
def test_dropping_a_derivative_does_not_compile(write, monkeypatch, cxx, statement, advice):
    monkeypatch.setenv("CXX", cxx)
    source = write("static/drops.cc", source_with(statement))
    with pytest.raises(tfops.BuildError) as raised:
        tfops.build(source)
    lead = str(raised.value).partition("\n\n")[0]
    assert lead.startswith(f"{source}:5:") and advice in lead


@pytest.mark.slow
def test_complex_numbers_are_refused():
    source = "#include <complex>\n" + source_with("y() = x();", "std::complex<float>")
    with pytest.raises(tfops.BuildError, match="no gradient is derived for complex numbers"):
        tfops.load_inline(source)


def test_an_unqualified_abs_is_not_the_one_for_integers():
    library = tfops.load_inline(source_with("y() = abs(x()) / 1.0L;", "float, int32_t"))
    assert (library.drops(-2.5), library.drops(-2)) == (2.5, 2)
    assert gradients(library.drops, [-2.5]) == [-1]


@pytest.mark.parametrize(
    ("first_line", "last_line", "softplus"),
    [
        ("", "", 100),
        ("", "using namespace std; using namespace tfops;", np.inf),
        ("#include <math.h>", "", np.inf),
        ("", "#include <math.h>", np.inf),
    ],
)
def test_unqualified_functions_have_one_precision_in_both_passes(first_line, last_line, softplus):
    """C's exp computes in double, where exp(100) is finite. The overload for float overflows."""
    source = source_with(
        "static_assert(sizeof(tfops::Value(exp(x()))) == sizeof(exp(tfops::Value(x()))));"
        "static_assert(sizeof(tfops::Value(pow(x(), x()))) == sizeof(pow(1.f, 1.f)));"
        "y() = log(1 + exp(x())) * abs(-1) * pow(1, 2) * exp(0);"
    )
    source = source.replace("#include <cmath>", f"#include <cmath>\n{last_line}")
    function = tfops.load_inline(f"{first_line}\n{source}").drops
    assert function(100.0) == softplus
    assert gradients(function, [100.0 if softplus == 100 else 50.0]) == [1]


def test_the_check_finds_a_derivative_that_the_author_dropped():
    function = tfops.load_inline(source_with("y() = x() * tfops::Value(x());", "double")).drops
    with pytest.raises(tfops.CheckError, match=r"tfops::Value\s+on\s+a\s+number"):
        tfops.check_gradient(function, np.array(3.0))


def test_the_checks_cover_a_derived_gradient(derived, impossible_checks):
    x = np.random.default_rng(0).normal(size=[3, 4])
    report = tfops.check(derived.stages, x, x[0, 0], kind="normalize", skip=impossible_checks)
    text = " ".join(str(report).split())
    assert report.findings == [] and "not checked" not in text
    assert "second order; forward mode" in text
    assert "the derivative of Stages (float32, float64)" in text
