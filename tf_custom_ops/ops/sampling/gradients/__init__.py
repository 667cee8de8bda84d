"""The gradients of the sampling ops that the library does not state itself."""
