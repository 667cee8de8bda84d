"""The library of the point cloud ops."""

from __future__ import annotations

from ..common.libraries import FamilyLibrary

LIBRARY = FamilyLibrary("points")
