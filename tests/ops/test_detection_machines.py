"""The detection ops under settings that are fixed when a process starts, and at great sizes."""

import functools

import psutil
import pytest
from forking import run_forked
from roi_reference import instruction_sets
from support import ROOT, needs

import tf_custom_ops as tfops

pytestmark = pytest.mark.slow


@functools.cache
def digests(**environment):
    code = """
        import zlib, numpy as np, tensorflow as tf
        from detection_cases import OPS, make_case
        for op in OPS:
            for seed, dtype in enumerate(["float32", "float16", "bfloat16", "float64"] * 3):
                answers = make_case(op, seed, wide=True).answers(dtype)
                print(op, seed, *(zlib.crc32(x.tobytes()) for x in answers))
        for seed in range(6):
            case = make_case("roi_align", seed, wide=True)
            rois = tf.Variable(case.rois, dtype=tf.float32)
            with tf.GradientTape() as tape:
                y = case.run([np.float32(case.sources["level0"])], rois)
            print(zlib.crc32(tape.gradient(y, rois, y).numpy()))
    """
    return run_forked(code, cwd=ROOT / "tests", **environment).stdout.splitlines()


@pytest.mark.parametrize(("isa", "threads"), list(zip(instruction_sets(), [16, 3, 2])))
def test_same_bits_with_each_instruction_set_and_thread_count(isa, threads):
    alone = digests(TF_NUM_INTRAOP_THREADS=1)
    assert len(alone) == 66
    assert digests(TFOPS_ISA=isa, TF_NUM_INTRAOP_THREADS=threads) == alone


@needs("clang++")
@pytest.mark.exhaustive
def test_same_bits_with_clang_even_under_fast_math():
    assert digests(CXX="clang++", CXXFLAGS="-ffast-math") == digests(TF_NUM_INTRAOP_THREADS=1)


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
