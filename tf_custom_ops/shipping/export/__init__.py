"""Exporting a model for ONNX Runtime, LiteRT or stock TensorFlow."""
