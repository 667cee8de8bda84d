"""Seeded random calls of the detection ops. PyTorch's side uses it too, with NumPy alone."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

ANSWERS = Path(__file__).with_name("fixtures") / "torchvision_answers.npz"
ROI_OPS = ("roi_align", "multilevel_roi_align", "ps_roi_pool", "ps_roi_align")
OPS = (*ROI_OPS, "deform_conv2d")
STORED_SEEDS = 12


@dataclass
class Case:
    op: str
    seed: int
    sources: dict  # The inputs that torchvision has a gradient for, in float64 and our layout.
    rois: object
    settings: dict

    def upstream(self, shape):
        return np.random.RandomState(self.seed).standard_normal(tuple(shape))

    def run(self, sources, rois=None):
        """Ours. `sources` is a list, in the order of the case's."""
        import tf_custom_ops as tfops

        function = getattr(tfops.ops, self.op)
        if self.op == "deform_conv2d":
            return function(**dict(zip(self.sources, sources)), **self.settings)
        features = list(sources) if self.op == "multilevel_roi_align" else sources[0]
        return function(features, self.rois if rois is None else rois, **self.settings)

    def answers(self, dtype="float64", sources=None, round_to=None):
        """Our result, then its gradients. `round_to` rounds the inputs to that type first."""
        import tensorflow as tf

        def tensor(array):
            return tf.cast(tf.cast(array, round_to or dtype), dtype)

        sources = [tensor(x) for x in sources or self.sources.values()]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            result = self.run(sources)
        gradients = tape.gradient(result, sources, tensor(self.upstream(result.shape)))
        return [x.numpy() for x in (result, *gradients)]


def make_case(op, seed, wide=False):
    """With `wide`, it has enough channels for every length of vector, and more pixels."""
    rng = np.random.RandomState(seed)  # NumPy keeps this one's stream the same for ever.
    make = _convolution if op == "deform_conv2d" else _roi_case
    return Case(op, seed, *make(op, seed, rng, wide))


def _roi_case(op, seed, rng, wide):
    size = tuple(rng.randint(1, 4, 2).tolist())
    channels = int(rng.choice([7, 37, 64, 133, 255]) if wide else rng.randint(1, 3))
    channels *= size[0] * size[1] if op.startswith("ps_") else 1
    settings = {"output_size": size}
    if op != "ps_roi_pool":
        settings["sampling_ratio"] = [-1, 2, 0, 1, -1, 3][seed % 6]
    if op == "multilevel_roi_align":
        extent = rng.randint(1, 4, 2) * 32
        strides = [8, 16, 32][: 1 + seed % 4]
        settings.update(aligned=False, canonical_scale=16, canonical_level=4 + seed % 2)
        settings["spatial_scales"] = [1 / stride for stride in strides]
    else:
        strides = [1]
        extent = rng.randint(1, 24 if wide else 8, 2) + 3 * (op == "ps_roi_pool")
        settings["spatial_scale"] = float(rng.choice([1, 0.5, 1 / 16, 0.7]))
    if op == "roi_align":
        settings["aligned"] = seed % 4 < 2
    maps = [rng.standard_normal((2, *(extent // stride), channels)) for stride in strides]

    corners = np.sort(rng.uniform(-0.4, 1.4, (6, 2, 2)) * extent[::-1], axis=1)
    corners[::2] = (2 * corners[::2]).round() / 2  # Puts samples right on pixels and borders.
    corners[:, 1] += 0.5  # torchvision has no answer for some boxes with no area.
    if op == "ps_roi_pool" and seed % 2:  # See has_true_gradient.
        corners = np.minimum(corners, extent[::-1] - 2.5)
        settings["spatial_scale"] = 0.25
    if settings.get("sampling_ratio", 1) > 0:
        corners[0] = corners[0, ::-1].copy()
    if op == "multilevel_roi_align":
        corners[1] = [[3, 5], [19, 21]]  # Exactly the canonical size.
    corners = corners.reshape(-1, 4) / settings.get("spatial_scale", 1)
    rois = np.hstack([np.sort(rng.randint(2, size=(6, 1)), axis=0), corners])
    return {f"level{i}": x for i, x in enumerate(maps)}, rois, settings


def has_true_gradient(case):
    """torchvision's ps_roi_pool has other bins in its gradient than in its values, at the last row
    and column and where a float64 corner is all but a half."""
    return case.op != "ps_roi_pool" or case.seed % 2 == 1


def _convolution(op, seed, rng, wide):
    kernel, strides, dilations = rng.randint(1, [[4], [3], [3]], (3, 2))
    padding = rng.randint(0, 3, 2)
    groups, offset_groups = [(1, 1), (2, 1), (1, 2), (2, 3), (6, 2), (3, 3)][seed % 6]
    channels = np.lcm(groups, offset_groups) * (int(rng.choice([5, 47])) if wide else 1)
    out_channels = groups * (rng.randint(1, 30) if wide else rng.randint(1, 3))
    extent = dilations * (kernel - 1) + rng.randint(1, 40 if wide else 4, 2)
    out = (extent + 2 * padding - dilations * (kernel - 1) - 1) // strides + 1
    images, points = rng.randint(1, 4 if wide else 3), offset_groups * kernel.prod()
    sources = {
        "input": rng.standard_normal((images, *extent, channels)),
        "offset": 1.5 * rng.standard_normal((images, *out, 2 * points)),
        "filters": rng.standard_normal((*kernel, channels // groups, out_channels)),
    }
    if seed % 5 == 0:  # Training starts from whole offsets, where a slope has two sides.
        sources["offset"] = sources["offset"].round()
    if seed % 3:
        sources["bias"] = rng.standard_normal(out_channels)
    if seed % 4 < 2:
        sources["mask"] = rng.uniform(size=(images, *out, points))
    pairs = {"strides": strides, "padding": padding, "dilations": dilations}
    return sources, None, {name: tuple(value.tolist()) for name, value in pairs.items()}
