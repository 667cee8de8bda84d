"""The library of the point cloud ops."""

from __future__ import annotations

from ..common.libraries import FamilyLibrary
from .fallbacks import FALLBACKS

LIBRARY = FamilyLibrary("points", fallbacks=FALLBACKS)
