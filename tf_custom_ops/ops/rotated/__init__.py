"""Rotated boxes: their overlap, non-maximum suppression and RoIAlign."""
