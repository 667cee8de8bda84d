"""Warping images and volumes by a grid, an affine map or a flow."""
