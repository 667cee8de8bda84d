"""Loops without vector code use each instruction set, and give the same bits with all of them."""

import platform
import re

import numpy as np
import pytest
from forking import run_forked
from roi_reference import instruction_sets
from support import FIXTURES, needs, run

import tf_custom_ops as tfops


@pytest.fixture(scope="module")
def library():
    return tfops.build(FIXTURES / "plain_loops.cc")


@pytest.mark.slow
@pytest.mark.parametrize("isa", instruction_sets())
def test_each_operation_rounds_as_it_is_written(library, isa):
    code = """
        import sys, numpy as np, tensorflow as tf
        lib, f = tf.load_op_library(sys.argv[1]), np.float32
        polynomial = lambda x: ((f(0.3) * x + f(0.7)) * x - f(1.1)) * x + f(0.9)
        for dtype in (np.float16, tf.bfloat16.as_numpy_dtype, f):
            given = np.random.default_rng(0).normal(size=(37, 214)).astype(dtype)
            x = given.astype(f)
            real, imaginary = x[:, ::2], x[:, 1::2]
            squares = np.stack([real * real - imaginary * imaginary, 2 * (real * imaginary)], -1)
            expected = polynomial(x), squares, np.cumsum(x * x, axis=1)[:, -1]
            for found, wanted in zip(lib.plain_mixed(given), expected):
                assert found.numpy().tobytes() == wanted.astype(dtype).tobytes(), dtype
        assert lib.plain_by_hand(x).numpy().tobytes() == polynomial(x).tobytes()
    """
    run_forked(code, library, TFOPS_ISA=isa)


@pytest.mark.slow
@pytest.mark.parametrize("isa", instruction_sets())
def test_loops_that_tempt_the_vectoriser_are_right(isa):
    check_tempting_loops(isa)


@pytest.mark.slow
@pytest.mark.parametrize("cflags", [["-march=native"], ["-flto"]])
def test_they_are_right_with_the_authors_flags_too(cflags):
    check_tempting_loops("", cflags=cflags)


@pytest.mark.slow
def test_they_are_right_after_an_edit_which_precompiles_the_header(write):
    text = (FIXTURES / "tempting_loops.cc").read_text().replace("defined(WITH_MASKS)", "1")
    x, dy = np.random.default_rng(0).normal(size=(2, 1001, 3)).astype("float32")
    for otherwise in (1, 2):
        library = tfops.load(write("masks.cc", text.replace(" : 0;", f" : {otherwise};")))
        np.testing.assert_array_equal(library.masked_pixels(x, dy), np.where(x > 0, dy, otherwise))


def check_tempting_loops(isa, **options):
    libraries = [
        tfops.build(FIXTURES / "tempting_loops.cc", defines={macro: 1}, **options)
        for macro in ("PLAIN", "WITH_PRODUCT", "WITH_MASKS")
    ]
    code = """
        import sys, numpy as np, tensorflow as tf
        plain, with_product, with_masks = map(tf.load_op_library, sys.argv[1:])
        x = np.random.default_rng(0).normal(size=(1001, 4))
        for found, dtype in zip(plain.narrowed(x), ("float32", "int32")):
            assert found.numpy().tobytes() == x.astype(dtype).astype(x.dtype).tobytes(), dtype
        for x in (x, x.astype("float32")):
            a, b, c, d = x.T
            found = with_product.complex_product(x[:, :2], x[:, 2:]).numpy()
            assert found.tobytes() == np.stack([a * c - b * d, a * d + b * c], 1).tobytes(), x.dtype
        found = with_masks.masked_pixels(x[:, :3], x[:, 1:])
        np.testing.assert_array_equal(found, np.where(x[:, :3] > 0, x[:, 1:], 0))
    """
    run_forked(code, *libraries, TFOPS_ISA=isa)


@needs("objdump")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has a choice")
def test_wide_vectors_are_in_every_copy_of_a_block_and_nowhere_else(library):
    listing = run(["objdump", "-d", "--no-show-raw-insn", library]).stdout
    functions = re.findall(r"<(\S+)>:\n((?:.+\n)+)", listing)
    with_avx = [name for name, code in functions if re.search(r"\tv\w+ .*%[xyz]mm", code)]
    assert [name for name in with_avx if "CallWithAvx" not in name] == []
    for copy, register in [("CallWithAvx2", "ymm"), ("CallWithAvx512", "zmm")]:
        multiplies = re.compile(rf"vmulps .*%{register}")
        wide = [name for name, code in functions if copy in name and multiplies.search(code)]
        assert (len(wide), sum("ByHand" in name for name in wide)) == (4, 1)
