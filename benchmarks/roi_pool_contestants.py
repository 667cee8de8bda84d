"""One implementation of ROI pooling, set up in its native layout and with its best settings."""

from __future__ import annotations

from typing import Any

import peers
from limit import with_limit
from turns import Tasks, serve
from workloads import POOLED, WORKLOADS, Workload


def argmax_like(workload: Workload) -> Any:
    """A tensor as large as the argmax that training writes, and that the gradient reads."""
    import tensorflow as tf

    _, height, width, _ = workload.shape
    return tf.ones(workload.output_shape, tf.uint16 if height * width <= 0xFFFF else tf.int32)


def tfops(workload: Workload, threads: int) -> Tasks:
    import tensorflow as tf

    from tf_custom_ops.ops import roi_pool

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    features, rois = tf.constant(workload.features()), tf.constant(workload.rois())
    output_gradient = tf.constant(workload.output_gradient())

    def inference() -> Any:
        return roi_pool(features, rois, POOLED, workload.scale)

    def record() -> tuple[Any, Any]:
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(features)
            return inference(), tape

    def gradient() -> Any:
        return tape.gradient(pooled, features, output_gradient)

    (pooled, tape), argmax = record(), argmax_like(workload)
    return {
        **with_limit("inference", inference, [features, rois]),
        **with_limit("training", lambda: record()[0], [features, rois], hidden_outputs=argmax),
        **with_limit("gradient", gradient, [output_gradient, argmax, rois]),
    }


def torchvision(workload: Workload, threads: int) -> Tasks:
    torch = peers.import_torch(threads)
    from torchvision.ops import roi_pool

    features = torch.from_numpy(peers.nchw(workload.features())).clone().requires_grad_()
    output_gradient = torch.from_numpy(peers.nchw(workload.output_gradient())).clone()
    rois = torch.from_numpy(workload.rois())

    def training() -> Any:
        return roi_pool(features, rois, POOLED, workload.scale)

    pooled = training()
    return {
        "inference": torch.inference_mode()(training),
        "training": lambda: training().detach(),
        "gradient": lambda: torch.autograd.grad(
            pooled, features, output_gradient, retain_graph=True
        )[0],
    }


def openvino(workload: Workload, threads: int) -> Tasks:
    def node(opset: Any, *inputs: Any) -> Any:
        return opset.roi_pooling(*inputs, [POOLED, POOLED], workload.scale, "max")

    arrays = [peers.nchw(workload.features()), workload.rois()]
    return {"inference": peers.openvino_call(node, arrays, threads)}


def onnxruntime(workload: Workload, threads: int) -> Tasks:
    feeds = {"x": peers.nchw(workload.features()), "rois": workload.rois()}
    attrs = {"pooled_shape": [POOLED, POOLED], "spatial_scale": workload.scale}
    return {"inference": peers.onnx_call("MaxRoiPool", feeds, attrs, threads)}


if __name__ == "__main__":
    serve(
        (tfops, torchvision, openvino, onnxruntime),
        lambda setup, workload, threads: setup(WORKLOADS[workload], threads),
    )
