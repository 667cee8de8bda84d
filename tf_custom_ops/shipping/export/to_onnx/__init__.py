"""Exporting for ONNX Runtime. Only this package needs the `onnx` extra."""
