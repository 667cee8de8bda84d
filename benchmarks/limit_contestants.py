"""The kernels that limit_speed.py times. A task is "op workload type pass"."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from limit import with_limit
from point_workloads import objects
from roi_pool_contestants import argmax_like
from rotated_contestants import detections
from turns import Tasks, serve
from warping_contestants import SHAPES
from workloads import ALL_WORKLOADS, CROPS, POOLED, SAMPLING_RATIO, WORKLOADS


def _both_passes(
    name: str,
    function: Callable[..., Any],
    sources: Sequence[Any],
    inputs: Any,
    gradient_inputs: Any,
) -> Tasks:
    """`sources` get a gradient, which reads `gradient_inputs` beside the upstream gradient."""
    import tensorflow as tf

    with tf.GradientTape(persistent=True) as tape:
        tape.watch(sources)
        result = function(*sources)
    upstream = tf.nest.map_structure(
        lambda part: tf.random.stateless_uniform(part.shape, [0, 0], dtype=part.dtype), result
    )
    return {
        **with_limit(f"{name} forward", lambda: function(*sources), inputs),
        **with_limit(
            f"{name} gradient",
            lambda: tape.gradient(result, sources, upstream),
            [upstream, gradient_inputs],
        ),
    }


def _roi_tasks(op: str, workload_name: str, dtype: str) -> Tasks:
    import tensorflow as tf

    from tf_custom_ops import ops

    workload = ALL_WORKLOADS[workload_name]
    features, rois = tf.cast(workload.features(), dtype), tf.constant(workload.rois())
    ratio = [SAMPLING_RATIO] if op == "roi_align" else []
    return _both_passes(
        f"{op} {workload_name} {dtype}",
        lambda x: getattr(ops, op)(x, rois, workload.pooled, workload.scale, *ratio),
        [features],
        [features, rois],
        [rois, argmax_like(workload)] if op == "roi_pool" else rois,
    )


def _geometry_tasks() -> Tasks:
    """The ops and gradients that no other part times, because they have no peer."""
    import tensorflow as tf

    from tf_custom_ops import ops

    rng, fpn = np.random.default_rng(0), WORKLOADS["fpn"]
    image, near, far = np.split(fpn.rois(), [1, 3], axis=1)
    angles = rng.uniform(-np.pi, np.pi, image.shape).astype(np.float32)
    rois = tf.constant(np.hstack([image, (near + far) / 2, far - near, angles]))
    features, boxes = tf.constant(fpn.features()), tf.constant(detections()[0])
    images, height, width, _ = SHAPES["photo"]
    theta = tf.constant(rng.standard_normal((images, 2, 3), np.float32))
    a, b = (tf.constant(objects(seed)) for seed in (0, 1))
    values = tf.constant(rng.standard_normal((*a.shape[:2], 64), np.float32))

    def align(x: Any) -> Any:
        return ops.roi_align_rotated(x, rois, POOLED, fpn.scale, SAMPLING_RATIO)

    # These are the arguments of _both_passes.
    cases: dict[str, tuple[Callable[..., Any], list[Any], Any, Any]] = {
        "roi_align_rotated fpn": (align, [features], [features, rois], rois),
        "box_iou_rotated boxes": (lambda x: ops.box_iou_rotated(x, x), [boxes], boxes, boxes),
        "affine_grid photo": (lambda x: ops.affine_grid(x, (height, width)), [theta], theta, []),
        "chamfer_distance objects": (ops.chamfer_distance, [a, b], [a, b], [a, b]),
        "knn_interpolate objects": (
            lambda x: ops.knn_interpolate(a, x, b),
            [values],
            [a, values, b],
            [a, b],
        ),
    }
    tasks: Tasks = {}
    for name, case in cases.items():
        tasks |= _both_passes(f"{name} float32", *case)
    return tasks


def tfops(threads: int) -> Tasks:
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tasks: Tasks = {}
    for dtype, op, workload in itertools.product(
        ("float32", "bfloat16"), ("roi_pool", "roi_align"), WORKLOADS
    ):
        tasks |= _roi_tasks(op, workload, dtype)
    for workload in CROPS:
        tasks |= _roi_tasks("roi_pool", workload, "float32")
    return tasks | _geometry_tasks()


if __name__ == "__main__":
    serve([tfops], lambda setup, _, threads: setup(threads))
