"""A program: the ROI ops' answers from the CPU kernels and then from the GPU's, pickled.

Given a library whose launchers run on the host, it uses that. Otherwise it needs a GPU.
"""

import itertools
import pickle
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from detection_cases import make_case
from gpu_support import run_gpu_kernels_on_the_cpu
from roi_reference import random_case

import tf_custom_ops as tfops

DTYPES = (np.float32, np.float64, np.float16, tf.bfloat16.as_numpy_dtype)
MAP = np.random.default_rng(0).normal(size=(2, 5, 6, 4)).astype(np.float32)
GOOD = [1, 0.5, 1, 4, 3]
BAD = [[2, 0, 0, 1, 1], [-1, 0, 0, 1, 1], [0.5, 0, 0, 1, 1], [0, np.nan, 0, 1, 1]]
BAD += [[0, 0, 0, np.inf, 1], [0, 0, 0, 1, 2.0**31]]
HUGE = [[0, -(2.0**30), -1e6, 2.0**30, 3e8], [1, 9e8, 2, -9e8, 2.0**30], [0, -50, -50, -40, -40]]


def derivatives(function, *inputs, orders=2):
    """The result, its gradients, and the gradients of those."""
    inputs = [tf.constant(x) for x in inputs]
    with tf.GradientTape() as outer:
        outer.watch(inputs)
        with tf.GradientTape() as inner:
            inner.watch(inputs)
            y = function(*inputs)
        weights = tf.cast(np.random.default_rng(1).normal(size=y.shape), y.dtype)
        outer.watch(weights)
        first = [g for g in inner.gradient(y, inputs, weights) if g is not None]
    second = outer.gradient(first, [weights, *inputs], first) if orders == 2 else []
    return [x.numpy() for x in (y, *first, *second) if x is not None]


def sound_answers():
    ops, answers = tfops.ops, {}
    for seed, dtype in zip(range(32), itertools.cycle(DTYPES)):
        features, rois, size, scale, _ = random_case(seed, dtype)
        features.flat[::97] = [np.nan, -np.inf, 1][seed % 3]
        pool = lambda x: ops.roi_pool(x, rois, size, scale)  # noqa: B023, E731
        answers["roi_pool", seed] = [*derivatives(pool, features), pool(features).numpy()]
        raw = ops.load().tf_ops_roi_pool(features, rois, scale, *size, Targmax=tf.int32)
        answers["roi_pool", seed].append(raw.argmax.numpy())

        case = make_case("roi_align", seed + seed // 4, wide=True)
        inputs = case.sources["level0"].astype(dtype), case.rois.astype(rois.dtype)
        align = lambda x, boxes: case.run([x], boxes)  # noqa: B023, E731
        answers["roi_align", seed] = derivatives(align, *inputs, orders=1 + (seed % 4 < 2))
    for name in ("roi_pool", "roi_align"):
        op = lambda x, rois: getattr(ops, name)(x, rois, (3, 7))  # noqa: B023, E731
        for case, (features, rois) in {
            "huge boxes": (MAP, HUGE),
            "many boxes": (MAP, [GOOD, HUGE[2]] * 40),
            "no boxes": (MAP, np.zeros((0, 5))),
            "no rows": (MAP[:, :0], [GOOD]),
            "no channels": (MAP[..., :0], [GOOD]),
        }.items():
            answers[name, case] = derivatives(op, features, np.float32(rois), orders=1)
    return answers


def subnormal_answers():
    """Large factors show whether a subnormal number is read as zero."""
    answers = {}
    for name, dtype in itertools.product(("roi_pool", "roi_align"), (np.float32, np.float64)):
        # These are made from bits, since this thread may flush subnormal results.
        tiny = np.arange(1, 17, dtype=f"u{dtype().itemsize}").reshape(1, 4, 4, 1) << 18
        tiny, huge = tiny.view(dtype), np.full((1, 4, 4, 1), np.finfo(dtype).max / 1e3, dtype)
        huge[:, ::2, ::2] = 0
        rois = np.array([[0, 0.3, 0.2, 3.4, 3.3]], dtype)
        rois[0, :1] = tiny[0, 0, 0]
        for which, features, upstream in (("features", tiny, huge), ("grad", huge, tiny)):
            inputs = [tf.constant(features), tf.constant(rois)]
            with tf.GradientTape() as tape:
                tape.watch(inputs)
                y = getattr(tfops.ops, name)(*inputs, 2)
            gradients = tape.gradient(y, inputs, tf.constant(upstream[:, :2, :2]))
            results = [x.numpy() for x in (y, *gradients) if x is not None]
            answers[name, dtype.__name__, which] = results
    return answers


def picked_maxima():
    argmax = tf.zeros([1 + len(BAD), 2, 2, 4], tf.int32)
    pick = tfops.ops.load().tf_ops_roi_pool_grad_grad
    return pick(MAP, np.float32([GOOD, *BAD]), argmax, 1.0, 2, 2).numpy()


def refusals():
    library, messages = tfops.ops.load(), []
    box, pooled, tall = [GOOD], tf.zeros([1, 2, 2, 4]), tf.zeros([1, 2**24 + 1, 1, 1])
    for op, *arguments in [
        (library.tf_ops_roi_align, MAP[0], box, 1.0, 2, 2),
        (library.tf_ops_roi_align, MAP, [GOOD[:4]], 1.0, 2, 2),
        (library.tf_ops_roi_align, MAP, box, [1.0, 1.0], 2, 2),
        (library.tf_ops_roi_align, MAP, box, -1.0, 2, 2),
        (library.tf_ops_roi_align, MAP, box, 1.0, 0, 2),
        (library.tf_ops_roi_align, MAP, box, 1.0, 2, 2, 1025),
        (library.tf_ops_roi_align, MAP, box, 1.0, 2, 2, 2, True, [3, 0]),
        (library.tf_ops_roi_align, tall, box, 1.0, 2, 2),
        (library.tf_ops_roi_align_grad, MAP, box, 1.0, pooled, 2, 3),
        (library.tf_ops_roi_align_box_grad, MAP, box, 1.0, pooled, 3, 2),
        (library.tf_ops_roi_pool, tall[:, :70000], box, 1.0, 2, 2, True, tf.uint16),
        (library.tf_ops_roi_pool_grad, [2, 5, 6], box, tf.cast(pooled, "int32"), pooled, 1.0, 2, 2),
        (library.tf_ops_roi_pool_grad, MAP.shape, box, tf.zeros([4], "int32"), pooled, 1.0, 2, 2),
        (library.tf_ops_roi_pool_grad_grad, MAP, box, tf.zeros([4], "int32"), 1.0, 2, 2),
    ]:
        try:
            op(*arguments)
            messages.append("accepted")
        except tf.errors.InvalidArgumentError as error:
            messages.append(error.message)
    return messages


def main(output, on_host=None):
    with tf.device("CPU"):
        found = {"cpu": sound_answers(), ("cpu", "subnormal"): subnormal_answers()}
    if on_host:
        run_gpu_kernels_on_the_cpu(on_host)
    else:
        tfops.ops.enable_gpu()
    found["atomic"], found["refusals"] = sound_answers(), refusals()
    found["picked"] = picked_maxima()
    for mode in ("atomic", "deterministic"):
        found[mode, "subnormal"] = subnormal_answers()
        for name in ("roi_pool", "roi_align"):
            op = lambda x, rois: getattr(tfops.ops, name)(x, rois, 2)  # noqa: B023, E731
            found[mode, name] = [
                derivatives(op, MAP, np.float32(rois), orders=1) for rois in ([GOOD, *BAD], [GOOD])
            ]
        tf.config.experimental.enable_op_determinism()
    found["deterministic"] = sound_answers()
    Path(output).write_bytes(pickle.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
