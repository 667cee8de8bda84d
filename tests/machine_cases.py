"""A program: prints the instruction set, then checksums of every built-in op's answers."""

import ctypes
import itertools
import zlib

import correlation_cases
import neighbours_cases
import numpy as np
import roi_pool_cases
import rotated_cases
import subsampling_cases
import tensorflow as tf
import warping_cases
from detection_cases import OPS, make_case

import tf_custom_ops as tfops
from tf_custom_ops.ops.roi_pool.functions import LIBRARY


def show(name, arrays):
    print(name, *(zlib.crc32(np.asarray(array).tobytes()) for array in arrays))


chosen_isa = ctypes.CDLL(str(LIBRARY.load().path)).tfops_chosen_isa_name
chosen_isa.restype = ctypes.c_char_p
print(chosen_isa().decode())

for op in OPS:
    for seed, dtype in enumerate(["float32", "float16", "bfloat16", "float64"] * 3):
        show(op, make_case(op, seed, wide=True).answers(dtype))
for seed in range(6):
    case = make_case("roi_align", seed, wide=True)
    rois = tf.Variable(case.rois, dtype=tf.float32)
    with tf.GradientTape() as tape:
        y = case.run([np.float32(case.sources["level0"])], rois)
    show("boxes", [tape.gradient(y, rois, y)])

for dtype in (tf.float32, tf.bfloat16):
    case = make_case("roi_align", 1, wide=True)
    image = tf.Variable(tf.cast(case.sources["level0"][..., :3], dtype))
    with tf.GradientTape() as tape:
        y = tfops.ops.roi_align(image, case.rois, (37, 19), sampling_ratio=2)
    show("crops", [y, tape.gradient(y, image, y)])

for case in itertools.chain(
    *map(roi_pool_cases.random_cases, roi_pool_cases.DTYPES),
    *map(roi_pool_cases.special_cases, roi_pool_cases.DTYPES),
    itertools.starmap(roi_pool_cases.large_case, roi_pool_cases.LARGE),
    (roi_pool_cases.every_half_value(d, n) for d in roi_pool_cases.DTYPES[2:] for n in (1, 64)),
):
    show("roi_pool", roi_pool_cases.answers(*case))
for types in itertools.product([np.float32, np.float64], [np.int32, np.uint16]):
    show("argmax", [str([errors for *_, errors in roi_pool_cases.altered_argmax_cases(*types)])])

for cases in (warping_cases, correlation_cases, neighbours_cases, subsampling_cases, rotated_cases):
    for name, arrays in cases.answers_for_checksums():
        show(name, arrays)
