"""Deformable convolution, versions 1 and 2."""
