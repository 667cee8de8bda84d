"""The point cloud ops in stock TensorFlow ops, for runtimes that cannot load their kernels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import farthest, neighbours, searches, voxels

FALLBACKS: dict[str, Callable[..., Any]] = {
    "TfOps>FarthestPointSample": farthest.farthest_point_sample,
    "TfOps>NeighbourDistances": neighbours.distances,
    "TfOps>NeighbourSum": neighbours.weighted_sum,
    "TfOps>NeighbourWeights": neighbours.weights,
    "TfOps>NeighboursBothWays": searches.both_ways,
    "TfOps>NeighboursInBall": searches.in_ball,
    "TfOps>NeighboursNearest": searches.nearest,
    "TfOps>VoxelGroups": voxels.voxel_groups,
    "TfOps>VoxelMean": voxels.voxel_mean,
}
