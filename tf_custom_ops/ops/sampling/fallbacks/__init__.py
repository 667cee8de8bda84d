"""The sampling ops in stock TensorFlow ops, for runtimes that cannot load their kernels."""
