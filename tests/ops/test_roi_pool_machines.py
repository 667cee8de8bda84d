"""Settings that are fixed when a process starts: instruction set, threads and compiler."""

import psutil
import pytest
from forking import run_forked
from roi_reference import instruction_sets
from support import needs, run_tests

import tf_custom_ops as tfops

pytestmark = pytest.mark.slow


def check_values(**environment):
    run_tests("ops/test_roi_pool_values.py", **environment)


@pytest.mark.parametrize(("isa", "threads"), list(zip(instruction_sets(), [3, 1, 16])))
def test_same_bits_with_each_instruction_set_and_thread_count(isa, threads):
    check_values(TFOPS_ISA=isa, TF_NUM_INTRAOP_THREADS=threads)


@needs("clang++")
@pytest.mark.exhaustive
def test_same_bits_with_clang_even_under_fast_math():
    check_values(CXX="clang++", CXXFLAGS="-ffast-math", TF_NUM_INTRAOP_THREADS=5)


def test_an_instruction_set_that_is_not_there_is_an_error():
    code = "import tf_custom_ops as t; t.ops.roi_pool([[[[1.0]]]], [[0, 0, 0, 0, 0]], 1)"
    stderr = run_forked(code, check=False, TFOPS_ISA="mmx").stderr
    assert 'TFOPS_ISA is "mmx", but this processor offers baseline' in stderr


@pytest.mark.skipif(psutil.virtual_memory().available < 14 << 30, reason="needs 14 GiB")
@pytest.mark.exhaustive
def test_offsets_beyond_32_bits():
    code = """
        import tensorflow as tf, tf_custom_ops as tfops
        channels = 2049
        x = tf.broadcast_to(tf.cast(tf.range(1024), tf.float16)[:, None], [1024, channels])
        x = tf.broadcast_to(x, [1, 1025, 1024, channels])
        assert x.shape.num_elements() > 2**31
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tfops.ops.roi_pool(x, [[0, 1020, 1024, 1023, 1024]], 1)
        last_pixels = tf.reshape(tape.gradient(y, x), [-1, channels])[-2:]
        print(set(y.numpy().ravel().tolist()), last_pixels.numpy().astype(int).sum(axis=1))
    """
    tfops.ops.load()
    assert run_forked(code).stdout == "{1023.0} [   0 2049]\n"
