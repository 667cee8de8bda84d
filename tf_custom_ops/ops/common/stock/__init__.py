"""What the families' fallbacks share. A fallback computes an op from stock TensorFlow ops.

It takes the op's inputs and attributes by keyword, and a family lists it in the `FALLBACKS` of its
fallbacks.py. It must also survive tf2onnx and the LiteRT converter, which sets these rules:

- Both converters drop `tf.debugging.Assert`. Use `checks.require`.
- LiteRT may need a Flex op for `tensor[:, None]`. Use `tensors.new_axes`.
- A division by a constant becomes a product, which rounds differently. Use `tensors.divide`.
- The runtimes refuse some empty tensors. Work on one spare row, and drop it at the end.
- tf2onnx pads every segment of a segment sum to the longest. Use `chunks.map_in_chunks`.
"""
