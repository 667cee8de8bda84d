"""Exporting for LiteRT, through TensorFlow's converter."""
