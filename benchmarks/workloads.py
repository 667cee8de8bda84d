"""The feature maps and boxes that every implementation is timed on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

POOLED = 7


@dataclass(frozen=True)
class Workload:
    shape: tuple[int, int, int, int]  # NHWC
    stride: int
    boxes: int
    sides: tuple[int, int]  # In the image's pixels.

    @property
    def scale(self) -> float:
        return 1 / self.stride

    @property
    def output_shape(self) -> tuple[int, int, int, int]:
        return (self.boxes, POOLED, POOLED, self.shape[3])

    def features(self) -> Any:
        return np.random.default_rng(0).standard_normal(self.shape, dtype=np.float32)

    def output_gradient(self) -> Any:
        return np.random.default_rng(1).random(self.output_shape, dtype=np.float32)

    def rois(self) -> Any:
        """Log-uniform sides and aspect ratios from 1:2 to 2:1, anywhere inside the image."""
        rng = np.random.default_rng(2)
        extent = np.array([self.shape[2], self.shape[1]]) * self.stride - 1
        low, high = np.log(self.sides)
        side = np.exp(rng.uniform(low, high, size=(self.boxes, 1)))
        stretch = np.sqrt(2.0 ** rng.uniform(-1, 1, size=(self.boxes, 1)))
        size = np.minimum(side * np.hstack([stretch, 1 / stretch]), extent)
        corner = rng.random((self.boxes, 2)) * (extent - size)
        image = rng.integers(self.shape[0], size=(self.boxes, 1))
        return np.hstack([image, corner, corner + size]).astype(np.float32)


WORKLOADS = {
    "vgg": Workload((1, 38, 50, 512), stride=16, boxes=300, sides=(32, 512)),
    "fpn": Workload((2, 200, 272, 256), stride=4, boxes=1000, sides=(16, 112)),
}
