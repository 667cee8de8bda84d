"""Sources and options go in, a library comes out. Never imports TensorFlow."""
