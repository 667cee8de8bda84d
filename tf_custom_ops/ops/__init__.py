"""The ops that come with the package. They are compiled on first use."""

from .averaging import multilevel_roi_align, ps_roi_align, ps_roi_pool, roi_align
from .convolution import deform_conv2d
from .library import enable_gpu, load
from .pooling import roi_pool

__all__ = [
    "deform_conv2d",
    "enable_gpu",
    "load",
    "multilevel_roi_align",
    "ps_roi_align",
    "ps_roi_pool",
    "roi_align",
    "roi_pool",
]
