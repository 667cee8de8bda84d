"""From a library on disk to Python functions with gradients. Never compiles."""
