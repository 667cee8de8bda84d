"""Sampling images at computed places: warping by a grid or a flow, and correlation."""
