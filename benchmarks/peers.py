"""Running one op in each peer, with the settings that make it fastest."""

from __future__ import annotations

import os
import sys
import timeit
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np


def nchw(array: Any) -> Any:
    return np.ascontiguousarray(array.transpose(0, 3, 1, 2))


def quickest(run: Callable[[Any], Any], settings: Sequence[Any]) -> Any:
    """Returns the setting with which `run` takes the least time."""
    return min(settings, key=lambda each: min(timeit.repeat(lambda: run(each), number=1, repeat=3)))


def import_torch(threads: int) -> Any:
    os.environ["THP_MEM_ALLOC_ENABLE"] = "1"  # Huge pages, which our kernels ask for too.
    import torch

    torch.set_num_threads(threads)
    return torch


def openvino_call(
    make_node: Callable[..., Any], arrays: Sequence[Any], threads: int
) -> Callable[[], Any]:
    """`make_node` takes the operation set, and a parameter for each array."""
    # Importing OpenVINO's converter sends usage statistics; without it the runtime does not.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino as ov
    import openvino.opset13 as opset

    inputs = [opset.parameter(array.shape, array.dtype) for array in arrays]
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
    }
    model = ov.Core().compile_model(ov.Model([make_node(opset, *inputs)], inputs), "CPU", settings)
    request = model.create_infer_request()
    return lambda: request.infer(arrays, share_inputs=True, share_outputs=True)[0]


def onnx_call(
    op: str,
    inputs: Mapping[str, Any],
    attrs: Mapping[str, Any],
    threads: int,
    constants: Sequence[str] = (),
) -> Callable[[], Any]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort
    from onnx import TensorProto, helper, numpy_helper

    feeds = {name: array for name, array in inputs.items() if name not in constants}
    graph = helper.make_graph(
        [helper.make_node(op, [*inputs], ["y"], **attrs)],
        op,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(inputs[name], name) for name in constants],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return lambda: session.run(None, feeds)[0]
