"""The ops that come with the package. They are compiled on first use."""

from .library import load
from .pooling import roi_pool

__all__ = ["load", "roi_pool"]
