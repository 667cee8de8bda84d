"""Fast R-CNN's ROI pooling in NumPy, written from its definition, and inputs to try it on."""

import math
from pathlib import Path

import numpy as np

LOWEST = -np.finfo(np.float32).max


def _bins(start, end, scale, count, limit, real):
    def rounded(corner):
        scaled = float(real(corner) * real(scale))
        whole = math.trunc(scaled)
        return whole + (int(math.copysign(1, scaled)) if abs(scaled - whole) >= 0.5 else 0)

    first = rounded(start)
    size = real(max(rounded(end) - first + 1, 1)) / real(count)
    edges = [(math.floor(real(i) * size), math.ceil(real(i + 1) * size)) for i in range(count)]
    return [range(max(first + low, 0), min(first + high, limit)) for low, high in edges]


def wide_type(dtype):
    return np.float64 if dtype == np.float64 else np.float32


def roi_pool(features, rois, size, scale=1.0):
    """Returns the pooled features, and each one's pixel y * width + x or -1."""
    real = wide_type(features.dtype)
    _, height, width, channels = features.shape
    pooled = np.zeros((len(rois), *size, channels), real)
    argmax = np.full(pooled.shape, -1)
    for box, (image, x1, y1, x2, y2) in enumerate(rois):
        values = features[int(image)].astype(real).reshape(height * width, channels)
        for row, ys in enumerate(_bins(y1, y2, scale, size[0], height, real)):
            for column, xs in enumerate(_bins(x1, x2, scale, size[1], width, real)):
                if ys and xs:
                    # The search starts from a value that stands for no pixel, and skips NaN.
                    pixels = np.array([-1, *(y * width + x for y in ys for x in xs)])
                    window = np.vstack([np.full(channels, LOWEST, real), values[pixels[1:]]])
                    winners = np.nanargmax(window, axis=0)
                    pooled[box, row, column] = window[winners, np.arange(channels)]
                    argmax[box, row, column] = pixels[winners]
    with np.errstate(over="ignore"):
        return pooled.astype(features.dtype), argmax


def roi_pool_gradient(shape, rois, argmax, upstream):
    """Sums in the order of the boxes and bins, as torchvision does."""
    total = np.zeros((shape[0], shape[1] * shape[2], shape[3]), wide_type(upstream.dtype))
    box, _, _, channel = where = np.nonzero(argmax >= 0)
    image = np.asarray(rois)[box, 0].astype(int)
    with np.errstate(over="ignore", invalid="ignore"):
        np.add.at(total, (image, argmax[where], channel), upstream[where].astype(total.dtype))
        return total.reshape(shape).astype(upstream.dtype)


def random_case(seed, dtype=np.float32):
    """Features with ties, and boxes that are reversed, on half pixels, or partly outside."""
    rng = np.random.default_rng(seed)
    images, height, width = rng.integers(1, [4, 30, 30])
    channels = rng.choice([1, 2, 3, 5, 8, 15, 16, 17, 33, 64, 100, 128, 213, 290])
    features = rng.standard_normal((images, height, width, channels))
    if seed % 3 == 0:
        features = features.round()
    scale = float(rng.choice([1, 0.5, 1 / 16, 0.7, 1 / 3]))
    boxes = rng.integers(1, 9)
    corners = rng.uniform(-0.3, 1.3, (boxes, 2, 2)) * [width, height]
    corners[1:] = np.sort(corners[1:], axis=1)
    corners[::2] = (2 * corners[::2]).round() / 2
    rois = np.hstack([rng.integers(images, size=(boxes, 1)), corners.reshape(-1, 4) / scale])
    size = tuple(rng.integers(1, 8, 2).tolist())
    upstream = rng.standard_normal((boxes, *size, channels))
    return (
        features.astype(dtype),
        rois.astype(wide_type(dtype)),
        size,
        scale,
        upstream.astype(dtype),
    )


def assert_same_bits(actual, expected):
    actual = np.asarray(actual)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    bits = f"u{expected.itemsize}"
    np.testing.assert_array_equal(actual.view(bits), expected.view(bits))


def instruction_sets():
    """Those that this processor has, narrowest first."""
    features = Path("/proc/cpuinfo").read_text().split()
    marks = {"avx2": "avx2", "avx512": "avx512vl", "neon": "asimd"}
    return ["baseline", *(name for name, mark in marks.items() if mark in features)]
