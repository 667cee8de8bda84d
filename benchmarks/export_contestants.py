"""One runtime with one op. A case is a workload's name, a space, and the folder of its exports."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import detection_contestants
import numpy as np
from detection_contestants import Case
from turns import Tasks, serve
from workloads import POOLED, SAMPLING_RATIO, WORKLOADS

FILES = {"onnx": "model.onnx", "litert": "model.tflite"}
# The shapes of each workload's inputs.
USERS_OPS: dict[str, list[tuple[int, ...]]] = {
    "nearest": [(1, 2048, 3), (1, 2048, 3)],
    "bin_mean": [(4096, 4096)],
    "deform_conv2d": [(1, 50, 68, 256), (1, 50, 68, 18), (3, 3, 256, 256)],
    "small": [(4, 8)],
}

_HERE = Path(__file__).parent


def inputs_of(workload: str) -> list[Any]:
    if workload in WORKLOADS:
        case = Case.named(f"roi_align {workload}")
        return [*case.sources(), case.rois()]
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in USERS_OPS[workload]]


def function_of(workload: str) -> Callable[..., Any]:
    import tf_custom_ops

    if workload in WORKLOADS:
        settings = (POOLED, WORKLOADS[workload].scale, SAMPLING_RATIO)
        return lambda features, rois: tf_custom_ops.ops.roi_align(features, rois, *settings)
    if workload == "deform_conv2d":
        return lambda x, offset, filters: tf_custom_ops.ops.deform_conv2d(
            x, offset, filters, padding="SAME"
        )
    if workload == "nearest":
        nearest = tf_custom_ops.load(_HERE / "ops" / "nearest.cc").nearest
        return lambda a, b: nearest(a, b)
    bin_mean = tf_custom_ops.load(_HERE.parent / "examples" / "bin_mean.cc").bin_mean
    return lambda x: bin_mean(x, 2)


def tfops(workload: str, _: Path, threads: int) -> Tasks:
    """The op in a tf.function. The other contestants' answers are compared with this one's."""
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    inputs = [*map(tf.constant, inputs_of(workload))]
    function = tf.function(function_of(workload))
    return {"inference": lambda: memoryview(function(*inputs))}  # It waits, and copies nothing.


def onnx(workload: str, folder: Path, threads: int) -> Tasks:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    for library in (folder / "onnx").glob("*.so"):
        options.register_custom_ops_library(str(library))
    session = ort.InferenceSession(folder / "onnx" / FILES["onnx"], options)
    feeds = {f"x{i}": array for i, array in enumerate(inputs_of(workload))}
    return {"inference": lambda: session.run(None, feeds)[0]}


def litert(workload: str, folder: Path, threads: int) -> Tasks:
    from ai_edge_litert.interpreter import Interpreter, load_delegate

    delegates = [load_delegate(str(library)) for library in (folder / "litert").glob("*.so")]
    path = str(folder / "litert" / FILES["litert"])
    interpreter = Interpreter(path, experimental_delegates=delegates, num_threads=threads)
    interpreter.allocate_tensors()
    details = interpreter.get_signature_runner().get_input_details()
    for i, array in enumerate(inputs_of(workload)):
        interpreter.set_tensor(details[f"x{i}"]["index"], array)
    output = interpreter.tensor(interpreter.get_output_details()[0]["index"])

    def infer() -> Any:
        interpreter.invoke()
        return output()

    return {"inference": infer}


def standard_operator(workload: str, _: Path, threads: int) -> Tasks:
    """ONNX Runtime's own RoiAlign, on NCHW features."""
    return detection_contestants.onnxruntime(Case.named(f"roi_align {workload}"), threads)


def _set_up(setup: Callable[[str, Path, int], Tasks], case: str, threads: int) -> Tasks:
    workload, _, folder = case.partition(" ")
    return setup(workload, Path(folder), threads)


if __name__ == "__main__":
    serve((tfops, onnx, litert, standard_operator), _set_up)
