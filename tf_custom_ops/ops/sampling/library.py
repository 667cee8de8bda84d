"""The library that the sampling ops share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...runtime.library import Library
from ..common.libraries import FamilyLibrary
from .fallbacks import correlation as correlation_fallbacks
from .fallbacks import warping as warping_fallbacks
from .gradients import correlation as correlation_gradients
from .gradients import warping as warping_gradients


def _gradients(library: Library) -> dict[str, Callable[..., Any]]:
    return {**warping_gradients.for_library(library), **correlation_gradients.for_library(library)}


LIBRARY = FamilyLibrary(
    "sampling", _gradients, {**warping_fallbacks.FALLBACKS, **correlation_fallbacks.FALLBACKS}
)
