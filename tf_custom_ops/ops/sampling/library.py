"""The library that the sampling ops share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...runtime.library import Library
from ..common.libraries import FamilyLibrary
from .correlation import fallbacks as correlation_fallbacks
from .correlation import gradients as correlation_gradients
from .warping import fallbacks as warping_fallbacks
from .warping import gradients as warping_gradients


def _gradients(library: Library) -> dict[str, Callable[..., Any]]:
    return {**warping_gradients.for_library(library), **correlation_gradients.for_library(library)}


LIBRARY = FamilyLibrary(
    "sampling", _gradients, {**warping_fallbacks.FALLBACKS, **correlation_fallbacks.FALLBACKS}
)
