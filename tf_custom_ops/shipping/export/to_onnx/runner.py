"""Runs an exported model in ONNX Runtime. A child process loads this file without the package."""

from __future__ import annotations

import ctypes
import os
from typing import Any

import numpy as np

# Verifying a model must not contact Microsoft. The runtime reads this when it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

_BFLOAT16 = 16  # ONNX's number for it.


def run(
    model: str, libraries: list[str], calls: list[tuple[str, dict[str, Any]]]
) -> list[dict[str, Any]]:
    """Strings are bytes, as in TensorFlow. A bfloat16 output comes back as float32."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Exceptions have the same messages as the log.
    for library in libraries:
        options.register_custom_ops_library(library)
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return [_call(session, inputs) for _, inputs in calls]


def _call(session: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    feed = {name: _to_runtime(np.asarray(array)) for name, array in inputs.items()}
    # Session.run returns NumPy arrays, which cannot hold bfloat16.
    short = [output.name for output in session.get_outputs() if output.type == "tensor(bfloat16)"]
    plain = [output.name for output in session.get_outputs() if output.name not in short]
    results = dict(zip(plain, map(_from_runtime, session.run(plain, feed) if plain else [])))
    if short:
        wrap = onnxruntime.OrtValue.ortvalue_from_numpy
        feed = {name: wrap(x) if isinstance(x, np.ndarray) else x for name, x in feed.items()}
        results.update(zip(short, map(_widened, session.run_with_ort_values(short, feed))))
    return results


def _to_runtime(array: Any) -> Any:
    if array.dtype.kind in "OS":  # The runtime would take bytes for the text "b'...'".
        return _map_strings(lambda text: text.decode() if isinstance(text, bytes) else text, array)
    array = np.array(array, order="C")
    if array.dtype.name == "bfloat16":
        wrap = onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type
        return wrap(array.view(np.uint16), _BFLOAT16)
    return array


def _from_runtime(array: Any) -> Any:
    return _map_strings(str.encode, array) if array.dtype == object else array


def _map_strings(function: Any, array: Any) -> Any:
    return np.array([function(text) for text in array.flat], object).reshape(array.shape)


def _widened(value: Any) -> Any:
    shape = value.shape()
    size = 2 * int(np.prod(shape))
    bits = np.frombuffer(ctypes.string_at(value.data_ptr(), size) if size else b"", np.uint16)
    return (bits.astype(np.uint32) << 16).view(np.float32).reshape(shape)
