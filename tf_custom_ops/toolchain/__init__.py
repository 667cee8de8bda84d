"""What is installed: TensorFlow, the compiler and the machine. Never imports TensorFlow."""
