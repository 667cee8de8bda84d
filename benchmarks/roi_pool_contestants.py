"""One implementation of ROI pooling, set up in its native layout and with its best settings.

Run as `contestants.py NAME WORKLOAD THREADS FOLDER`, it saves its answers in FOLDER, prints its
tasks, and then times the task named on each line of its input.
"""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from workloads import POOLED, WORKLOADS, Workload

Tasks = dict[str, Callable[[], Any]]
_CALLS_PER_TURN = 7
_SECONDS_PER_TURN = 0.4


def _nchw(array: Any) -> Any:
    return np.ascontiguousarray(array.transpose(0, 3, 1, 2))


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

    pooled, tape = record()
    return {
        "inference": inference,
        "training": lambda: record()[0],
        "gradient": lambda: tape.gradient(pooled, features, output_gradient),
    }


def torchvision(workload: Workload, threads: int) -> Tasks:
    os.environ["THP_MEM_ALLOC_ENABLE"] = "1"  # Huge pages, which our kernels ask for too.
    import torch
    from torchvision.ops import roi_pool

    torch.set_num_threads(threads)
    features = torch.from_numpy(_nchw(workload.features())).clone().requires_grad_()
    output_gradient = torch.from_numpy(_nchw(workload.output_gradient())).clone()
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
    # Importing OpenVINO's converter sends usage statistics; without it the runtime does not.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino as ov
    import openvino.opset13 as opset

    arrays = [_nchw(workload.features()), workload.rois()]
    inputs = [opset.parameter(array.shape, np.float32) for array in arrays]
    node = opset.roi_pooling(*inputs, [POOLED, POOLED], workload.scale, "max")
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
    }
    model = ov.Core().compile_model(ov.Model([node], inputs), "CPU", settings)
    request = model.create_infer_request()
    return {"inference": lambda: request.infer(arrays, share_inputs=True, share_outputs=True)[0]}


def onnxruntime(workload: Workload, threads: int) -> Tasks:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort
    from onnx import TensorProto, helper

    feeds = {"x": _nchw(workload.features()), "rois": workload.rois()}
    node = helper.make_node(
        "MaxRoiPool", [*feeds], ["y"], pooled_shape=[POOLED, POOLED], spatial_scale=workload.scale
    )
    x, rois, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in [*feeds, "y"])
    model = helper.make_model(
        helper.make_graph([node], "roi_pool", [x, rois], [y]),
        opset_imports=[helper.make_opsetid("", 17)],
        ir_version=8,
    )
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return {"inference": lambda: session.run(None, feeds)[0]}


def write_only(workload: Workload, threads: int) -> Tasks:
    """Allocates and fills each task's outputs. NumPy asks for huge pages, as our kernels do."""
    pool = ThreadPoolExecutor(threads)

    def write(shape: tuple[int, ...], *dtypes: str) -> None:
        arrays = [np.empty(np.prod(shape), dtype) for dtype in dtypes]
        parts = [part for array in arrays for part in np.array_split(array, threads)]
        list(pool.map(lambda part: part.fill(1), parts))

    return {
        "inference": lambda: write(workload.output_shape, "float32"),
        "training": lambda: write(workload.output_shape, "float32", "uint16"),
        "gradient": lambda: write(workload.shape, "float32"),
    }


def _take_turn(task: Callable[[], Any]) -> list[float]:
    task()  # Another contestant has just emptied the processor's caches.
    seconds: list[float] = []
    while len(seconds) < _CALLS_PER_TURN and sum(seconds) < _SECONDS_PER_TURN:
        start = time.perf_counter()
        task()
        seconds.append(time.perf_counter() - start)
    return seconds


def main(name: str, workload: str, threads: str, folder: str) -> None:
    setups = {f.__name__: f for f in (tfops, torchvision, openvino, onnxruntime, write_only)}
    tasks = setups[name](WORKLOADS[workload], int(threads))
    for task, run in tasks.items():
        if (answer := run()) is not None:
            answer = np.asarray(answer)
            nhwc = answer if name == "tfops" else answer.transpose(0, 2, 3, 1)
            np.save(Path(folder, f"{name}-{task}.npy"), nhwc)
    print(json.dumps(list(tasks)), flush=True)
    for line in sys.stdin:
        print(json.dumps(_take_turn(tasks[line.strip()])), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
