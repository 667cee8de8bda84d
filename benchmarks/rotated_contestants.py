"""One implementation of the overlap of rotated boxes, or of their non-maximum suppression."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import peers
from limit import with_limit
from turns import Tasks, serve

_BOXES, _CLUSTERS, _THRESHOLD = 2000, 100, 0.5


def detections() -> tuple[Any, Any]:
    """A detector's boxes and scores: each object of a 1,024-pixel image is found many times."""
    rng = np.random.default_rng(0)
    objects = rng.uniform([0, 0, 16, 16, -np.pi], [1024, 1024, 128, 128, np.pi], (_CLUSTERS, 5))
    boxes = objects[rng.integers(_CLUSTERS, size=_BOXES)]
    errors = rng.normal(0, 0.1, boxes.shape)
    boxes += errors * np.c_[boxes[:, 2:4], boxes[:, 2:4], np.ones(_BOXES)]
    return boxes.astype(np.float32), rng.permutation(_BOXES).astype(np.float32) + 1


def tfops(threads: int) -> Tasks:
    import tensorflow as tf

    from tf_custom_ops import ops

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    boxes, scores = map(tf.constant, detections())
    return {
        **with_limit("box_iou_rotated", lambda: ops.box_iou_rotated(boxes, boxes), boxes),
        **with_limit(
            "nms_rotated", lambda: ops.nms_rotated(boxes, scores, _THRESHOLD), [boxes, scores]
        ),
    }


def torchvision(threads: int) -> Tasks:
    """Its kernel uses one thread, so the rows are shared among Python's threads."""
    torch = peers.import_torch(threads)
    from torchvision.ops import box_iou

    boxes = torch.from_numpy(detections()[0] * np.array([1, 1, 1, 1, -180 / np.pi], np.float32))
    pool = ThreadPoolExecutor(threads)

    def overlaps(parts: int) -> Any:
        return torch.cat([*pool.map(lambda a: box_iou(a, boxes, "cxcywhr"), boxes.chunk(parts))])

    parts = peers.quickest(overlaps, (1, threads))
    return {"box_iou_rotated": lambda: overlaps(parts)}


def openvino(threads: int) -> Tasks:
    def make_node(opset: Any, boxes: Any, scores: Any) -> Any:
        limits = np.int32(_BOXES), np.float32(_THRESHOLD), np.float32(0)
        return opset.nms_rotated(boxes, scores, *map(opset.constant, limits))

    boxes, scores = detections()
    select = peers.openvino_call(make_node, [boxes[None], scores[None, None]], threads)
    return {"nms_rotated": lambda: select()[:, 2]}


PEERS = (torchvision, openvino)

if __name__ == "__main__":
    serve((tfops, *PEERS), lambda setup, _, threads: setup(threads))
