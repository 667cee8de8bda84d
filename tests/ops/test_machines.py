"""The built-in ops under settings that are fixed when a process starts, and at great sizes."""

import functools
import os

import psutil
import pytest
from forking import run_forked
from roi_reference import instruction_sets
from support import ROOT, needs

import tf_custom_ops as tfops

pytestmark = pytest.mark.slow


@functools.cache
def digests(**environment):
    """The instruction set that ran, and the checksums."""
    tfops.ops.load()
    result = run_forked(ROOT / "tests/machine_cases.py", cwd=ROOT / "tests", **environment)
    isa, *lines = result.stdout.splitlines()
    assert len(lines) == 68 + 203 + 4 + 66
    return isa, lines


def usual_digests():
    """These are the settings in which the other files check the answers."""
    return digests()[1]


def test_the_instruction_set_is_the_widest_unless_one_is_forced():
    assert digests()[0] == (os.environ.get("TFOPS_ISA") or instruction_sets()[-1])


@pytest.mark.parametrize(("isa", "threads"), list(zip(instruction_sets(), [3, 1, 16])))
def test_same_bits_with_each_instruction_set_and_thread_count(isa, threads):
    def promised(lines):
        """A matrix product rounds otherwise with SSE2, which has no fused multiply-add."""
        return [line for line in lines if isa != "baseline" or not line.startswith("deform")]

    ran, lines = digests(TFOPS_ISA=isa, TF_NUM_INTRAOP_THREADS=threads)
    assert (ran, promised(lines)) == (isa, promised(usual_digests()))


@needs("clang++")
@pytest.mark.exhaustive
def test_same_bits_with_clang_even_under_fast_math():
    settings = {"CXX": "clang++", "CXXFLAGS": "-ffast-math", "TF_NUM_INTRAOP_THREADS": 5}
    assert digests(**settings)[1] == usual_digests()


def test_an_instruction_set_that_is_not_there_is_an_error():
    code = "import tf_custom_ops as t; t.ops.roi_pool([[[[1.0]]]], [[0, 0, 0, 0, 0]], 1)"
    stderr = run_forked(code, check=False, TFOPS_ISA="mmx").stderr
    assert 'TFOPS_ISA is "mmx", but this processor offers baseline' in stderr


@pytest.mark.skipif(psutil.virtual_memory().available < 14 << 30, reason="needs 14 GiB")
@pytest.mark.exhaustive
def test_roi_pool_offsets_beyond_32_bits():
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


@pytest.mark.skipif(psutil.virtual_memory().available < 14 << 30, reason="needs 14 GiB")
@pytest.mark.exhaustive
def test_offsets_beyond_32_bits():
    code = """
        import tensorflow as tf, tf_custom_ops as tfops
        x = tf.broadcast_to(tf.cast(tf.range(1024), tf.float16)[:, None], [1024, 2049])
        x = tf.broadcast_to(x, [1, 1025, 1024, 2049])
        box, ops = [[0, 1000, 1023, 1001, 1024]], tfops.ops
        assert (1023 * 1024 + 1000) * 2049 > 2**31
        for pool in (ops.roi_align, ops.ps_roi_pool):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = pool(x, box, (3, 1) if pool is ops.ps_roi_pool else 1)
            pixel = tf.reshape(tape.gradient(y, x), [-1, 2049])[1023 * 1024 + 1000].numpy().copy()
            print(set(y.numpy().ravel().tolist()), set(pixel.tolist()))
        offset = tf.constant([0, 1000], tf.float16) * tf.ones([1, 2, 1, 1], tf.float16)
        filters = tf.one_hot(2048, 2049, dtype=tf.float16)[None, None, :, None]
        print(ops.deform_conv2d(x, offset, filters, strides=1024).numpy().ravel().tolist())
    """
    tfops.ops.load()
    assert run_forked(code).stdout == "{1000.0} {1.0}\n" * 2 + "[1000.0, 1000.0]\n"
