"""Pools boxes from a photograph, back-propagates to it, checks the gradient and draws it all."""

from __future__ import annotations

import argparse
import os
import statistics
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # Only to silence its notice.

import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from photographs import read_photograph

import tf_custom_ops as tfops

STRIDE, CHANNELS, GRID, PROPOSALS = 4, 64, 14, 300
LONGEST_SIDE = 800
# Image index, then x1, y1, x2, y2 as fractions of the photograph.
SHOWN_BOXES = np.array(
    [
        [0, 0.30, 0.18, 0.72, 0.58],
        [0, 0.24, 0.02, 0.76, 0.26],
        [0, 0.02, 0.05, 0.22, 0.62],
        [0, 0.58, 0.66, 0.97, 0.97],
    ]
)
COLOURS = ["#ffcc00", "#00d5ff", "#ff5ce1", "#5cff7a"]


def feature_map(photograph: tf.Tensor) -> tf.Tensor:
    """Stands in for a network's backbone: the three colours, then random filters' responses."""
    image = photograph[tf.newaxis]
    filters = np.random.default_rng(0).normal(0, 0.1, (STRIDE, STRIDE, 3, CHANNELS - 3))
    colours = tf.nn.avg_pool2d(image, STRIDE, STRIDE, "SAME")
    responses = tf.nn.conv2d(image, filters.astype(np.float32), STRIDE, "SAME")
    return tf.concat([colours, tf.nn.relu(responses)], axis=-1)


def pool(features: Any, rois: Any) -> tf.Tensor:
    return tfops.ops.roi_pool(features, rois, GRID, spatial_scale=1 / STRIDE)


def gradient_error(features: tf.Tensor, rois: Any) -> float:
    """The gradient's relative distance from a finite difference, along a random direction."""
    rng = np.random.default_rng(1)
    # A little noise breaks ties, where a maximum has no derivative.
    x = tf.cast(features, tf.float64) + rng.uniform(0, 1e-2, features.shape)
    direction, step = rng.random(features.shape), 1e-9
    with tf.GradientTape() as tape:
        tape.watch(x)
        pooled = pool(x, rois)
    weights = tf.constant(rng.random(pooled.shape))
    analytic = np.sum(tape.gradient(pooled, x, weights) * direction)
    change = pool(x + step * direction, rois) - pool(x - step * direction, rois)
    return float(abs(np.sum(change * weights) / (2 * step) / analytic - 1))


def print_timings(features: tf.Tensor, extent: Any) -> None:
    corners = np.sort(np.random.default_rng(2).random((PROPOSALS, 2, 2)), axis=1)
    corners[:, 1] = corners[:, 0] + (corners[:, 1] - corners[:, 0]) / 2
    rois = tf.constant(np.insert(corners.reshape(-1, 4), 0, 0, axis=1) * extent, tf.float32)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(features)
        pooled = pool(features, rois)
    tasks: dict[str, Callable[[], Any]] = {
        "forward": lambda: pool(features, rois),
        "gradient": lambda: tape.gradient(pooled, features, pooled),
    }
    print(f"{PROPOSALS} boxes from a {list(features.shape)} map to {GRID} x {GRID}:")
    for name, task in tasks.items():
        seconds = statistics.median(timeit.repeat(task, number=1, repeat=21))
        print(f"  {name:8} {1000 * seconds:6.2f} ms")


def draw(photograph: Any, rois: Any, pooled: Any, gradient: Any, output: Path) -> None:
    figure = Figure(figsize=(13, 5.2), layout="constrained")
    columns = figure.add_gridspec(1, 3)
    left, middle, right = (figure.add_subfigure(columns[i]) for i in range(3))
    left.suptitle("Boxes")
    middle.suptitle(f"Pooled {GRID} x {GRID} grids (colour channels)")
    right.suptitle("Gradient of the grids' sum")

    boxes_axes, gradient_axes = left.subplots(), right.subplots()
    boxes_axes.imshow(photograph)
    gradient_axes.imshow(photograph.mean(-1), cmap="gray", vmin=0, vmax=3)
    gradient_axes.imshow(np.ma.masked_equal(gradient.sum(-1), 0), cmap="autumn", vmin=0)
    grid_axes = list(middle.subplots(2, 2).flat)
    for (_, x1, y1, x2, y2), grid, colour, axes in zip(rois, pooled, COLOURS, grid_axes):
        for target in (boxes_axes, gradient_axes):
            target.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, color=colour, lw=2))
        axes.imshow(grid.clip(0, 1))
        axes.spines[:].set(color=colour, linewidth=4)
    for axes in (boxes_axes, gradient_axes, *grid_axes):
        axes.set(xticks=[], yticks=[])
    output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(output, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", type=Path, help="default: Matplotlib's sample portrait")
    parser.add_argument("--output", type=Path, default=Path("out/roi_pool_demo.png"))
    arguments = parser.parse_args()

    photograph = tf.constant(read_photograph(arguments.image, LONGEST_SIDE))
    height, width, _ = photograph.shape
    extent = np.array([1, width - 1, height - 1, width - 1, height - 1])
    rois = SHOWN_BOXES * extent

    start = time.perf_counter()
    tfops.ops.roi_pool(tf.zeros([1, 1, 1, 1]), [[0, 0, 0, 0, 0]], 1)  # The first call compiles.
    print(
        f"ROI pooling ready for TensorFlow {tf.__version__} in {time.perf_counter() - start:.1f} s"
    )

    with tf.GradientTape() as tape:
        tape.watch(photograph)
        features = feature_map(photograph)
        colours = pool(features, rois)[..., :3]
    gradient = tape.gradient(colours, photograph)

    error = gradient_error(features, rois)
    if not error < 1e-4:
        raise SystemExit(f"Gradient check FAILED: relative error {error:.1e}")
    print(f"Gradient check passed: relative error {error:.1e} against finite differences")
    print_timings(features, extent)
    draw(photograph.numpy(), rois, colours.numpy(), gradient.numpy(), arguments.output)
    print(f"Wrote {arguments.output}")


if __name__ == "__main__":
    try:
        main()
    except tfops.Error as error:
        raise SystemExit(str(error)) from None
