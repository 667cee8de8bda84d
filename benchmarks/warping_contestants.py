"""One implementation of bilinear grid sampling, in the layout that suits it best."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import peers
from limit import with_limit
from turns import Tasks, serve

SHAPES = {"photo": (4, 384, 512, 3), "features": (2, 96, 128, 64)}
_NOISE = 0.02


def _inputs(workload: str) -> tuple[Any, Any, Any]:
    """The images, the identity grid plus noise, and the gradient of the result."""
    rng, shape = np.random.default_rng(0), SHAPES[workload]
    y, x = ((2 * np.arange(size) + 1) / size - 1 for size in shape[1:3])
    grid = np.stack(np.meshgrid(x, y), -1) + rng.normal(0, _NOISE, (*shape[:3], 2))
    images, upstream = rng.random((2, *shape), np.float32)
    return images, grid.astype(np.float32), upstream


def tfops(workload: str, threads: int) -> Tasks:
    import tensorflow as tf

    from tf_custom_ops import ops

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    images, grid, upstream = map(tf.constant, _inputs(workload))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([images, grid])
        result = ops.grid_sample(images, grid)
    return {
        **with_limit("inference", lambda: ops.grid_sample(images, grid), [images, grid]),
        **with_limit(
            "gradient",
            lambda: tape.gradient(result, [images, grid], upstream),
            [images, grid, upstream],
        ),
    }


def pytorch(workload: str, threads: int) -> Tasks:
    torch = peers.import_torch(threads)
    sample = torch.nn.functional.grid_sample

    def tasks_in(layout: Any) -> Tasks:
        images, grid, upstream = map(torch.from_numpy, _inputs(workload))
        images, upstream = (
            x.permute(0, 3, 1, 2).clone(memory_format=layout) for x in (images, upstream)
        )
        sources = [images.clone().requires_grad_(), grid.clone().requires_grad_()]
        result = sample(*sources, align_corners=False)

        def gradient() -> list[Any]:
            to_images, to_grid = torch.autograd.grad(result, sources, upstream, retain_graph=True)
            return [to_images.permute(0, 2, 3, 1), to_grid]

        return {
            "inference": lambda: sample(images, grid, align_corners=False).permute(0, 2, 3, 1),
            "gradient": gradient,
        }

    layouts = [*map(tasks_in, (torch.contiguous_format, torch.channels_last))]
    return {
        task: peers.quickest(lambda run: run(), [tasks[task] for tasks in layouts])
        for task in layouts[0]
    }


def _as_nhwc(run: Callable[[], Any]) -> Tasks:
    """The transpose is a view, which takes no time."""
    return {"inference": lambda: run().transpose(0, 2, 3, 1)}


def onnxruntime(workload: str, threads: int) -> Tasks:
    images, grid, _ = _inputs(workload)
    inputs = {"images": peers.nchw(images), "grid": grid}
    return _as_nhwc(peers.onnx_call("GridSample", inputs, {}, threads))


def openvino(workload: str, threads: int) -> Tasks:
    def make_node(opset: Any, images: Any, grid: Any) -> Any:
        return opset.grid_sample(images, grid, {})

    images, grid, _ = _inputs(workload)
    return _as_nhwc(peers.openvino_call(make_node, [peers.nchw(images), grid], threads))


PEERS = (pytorch, onnxruntime, openvino)

if __name__ == "__main__":
    serve((tfops, *PEERS), lambda setup, *case: setup(*case))
