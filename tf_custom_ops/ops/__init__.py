"""The ops that come with the package. Each family of them is compiled on its first use.

To add a family, give it a folder here, a folder in kernels/ops and a row in loading/families.py.
"""

from .common.libraries import enable_gpu, load
from .deform_conv.functions import deform_conv2d
from .points.neighbours import ball_query, chamfer_distance, knn, knn_interpolate
from .points.subsampling import farthest_point_sample, voxel_subsample
from .roi_align.functions import multilevel_roi_align, ps_roi_align, ps_roi_pool, roi_align
from .roi_pool.functions import roi_pool
from .rotated.functions import box_iou_rotated, nms_rotated, roi_align_rotated
from .sampling.correlation import correlation
from .sampling.warping import affine_grid, flow_warp, grid_sample

__all__ = [
    "affine_grid",
    "ball_query",
    "box_iou_rotated",
    "chamfer_distance",
    "correlation",
    "deform_conv2d",
    "enable_gpu",
    "farthest_point_sample",
    "flow_warp",
    "grid_sample",
    "knn",
    "knn_interpolate",
    "load",
    "multilevel_roi_align",
    "nms_rotated",
    "ps_roi_align",
    "ps_roi_pool",
    "roi_align",
    "roi_align_rotated",
    "roi_pool",
    "voxel_subsample",
]
