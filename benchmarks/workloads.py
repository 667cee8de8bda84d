"""The feature maps and boxes that every implementation is timed on."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

POOLED = 7
SAMPLING_RATIO = 2
LEVELS = 4


@dataclass(frozen=True)
class Workload:
    shape: tuple[int, int, int, int]  # NHWC
    stride: int
    boxes: int
    sides: tuple[int, int]  # In the image's pixels.
    pooled: int = POOLED

    @property
    def scale(self) -> float:
        return 1 / self.stride

    @property
    def output_shape(self) -> tuple[int, int, int, int]:
        return (self.boxes, self.pooled, self.pooled, self.shape[3])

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

    def is_inside(self) -> Any:
        """For each box, whether it keeps clear of the border, where definitions differ."""
        corners = self.rois()[:, 1:] * self.scale
        far = np.array([self.shape[2], self.shape[1]]) - 1.5
        return ((corners[:, :2] >= 0.5) & (corners[:, 2:] <= far)).all(axis=1)

    def position_sensitive(self) -> Workload:
        """With the channels cut down to a multiple of the bins."""
        images, height, width, channels = self.shape
        return replace(self, shape=(images, height, width, channels - channels % POOLED**2))

    def pyramid(self) -> list[Workload]:
        """This map, and coarser ones."""
        images, height, width, channels = self.shape
        return [
            replace(
                self, shape=(images, height >> i, width >> i, channels), stride=self.stride << i
            )
            for i in range(LEVELS)
        ]


def convolution_inputs(images: int = 1) -> dict[str, Any]:
    """A deformable 3 x 3 convolution with a mask, of 50 x 68 x 256 to 256 channels."""
    rng = np.random.default_rng(3)
    arrays = {
        "input": rng.standard_normal((images, 50, 68, 256)),
        "offset": 2 * rng.standard_normal((images, 50, 68, 18)),
        "filters": rng.standard_normal((3, 3, 256, 256)) / 48,
        "bias": rng.standard_normal(256),
        "mask": rng.random((images, 50, 68, 9)),
    }
    return {name: array.astype(np.float32) for name, array in arrays.items()}


WORKLOADS = {
    "vgg": Workload((1, 38, 50, 512), stride=16, boxes=300, sides=(32, 512)),
    "fpn": Workload((2, 200, 272, 256), stride=4, boxes=1000, sides=(16, 112)),
}
# The boxes of "fpn", cut from the images themselves and from their masks.
CROPS = {
    "rgb": replace(WORKLOADS["fpn"], shape=(2, 800, 1088, 3), stride=1, pooled=56),
    "masks": replace(WORKLOADS["fpn"], shape=(2, 800, 1088, 1), stride=1, pooled=28),
}
# The boxes of "fpn" are those of a pyramid's finest level. These reach every level.
ALL_WORKLOADS = {**WORKLOADS, **CROPS, "pyramid": replace(WORKLOADS["fpn"], sides=(16, 800))}
