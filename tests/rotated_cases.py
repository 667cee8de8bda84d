"""Seeded rotated boxes, and independent references for the ops on them."""

import math
from fractions import Fraction

import numpy as np
import tensorflow as tf

import tf_custom_ops as tfops

SIGNS = ((1, -1), (1, 1), (-1, 1), (-1, -1))


def random_boxes(seed, *shape, spread=10.0, dtype=np.float32):
    rng = np.random.default_rng(seed)
    low, high = [0, 0, 1, 1, -4], [spread, spread, 8, 8, 4]
    return rng.uniform(low, high, (*shape, 5)).astype(dtype)


def hard_pairs(seed, dtype, count=40):
    """Returns, for each kind of pair that libraries get wrong, two arrays of `[count, 5]`."""
    rng = np.random.default_rng(seed)
    a, b = (random_boxes(2 * seed + i, count, spread=4, dtype=np.float64) for i in range(2))
    zeros, size = np.zeros(count), np.finfo(dtype).max ** 0.9

    def powers(low, high):
        return 10.0 ** rng.uniform(low, high, count)

    def moved(boxes, along, across, turn=0.0):
        """Moves boxes by fractions of their own sides."""
        cos, sin = np.cos(boxes[:, 4]), np.sin(boxes[:, 4])
        along, across = along * boxes[:, 2], across * boxes[:, 3]
        shift = [along * cos - across * sin, along * sin + across * cos, zeros, zeros, zeros + turn]
        return boxes + np.stack(shift, 1)

    def scaled(boxes, factor):
        return boxes * np.stack([*[factor + zeros] * 4, zeros + 1], 1)

    some = rng.uniform(-1, 1, (2, count))
    quarters = rng.integers(-4, 5, (2, count)) * (math.pi / 2)
    grid = [np.c_[np.round(boxes[:, :4]), turn] for boxes, turn in zip((a, b), quarters)]
    thin = a * np.c_[zeros, zeros, zeros + 1, powers(-8, -2), zeros + 1]
    far = np.c_[powers(4, 7), -powers(4, 7), zeros, zeros, zeros]
    spun = np.c_[zeros, zeros, zeros, zeros, powers(5, 30)]
    pairs = {
        "general": (a, b),
        "identical": (a, a),
        "nearly identical": (a, a + rng.normal(size=a.shape) * powers(-16, -3)[:, None]),
        "relabelled": (a, a[:, [0, 1, 3, 2, 4]] + [0, 0, 0, 0, math.pi / 2]),
        "half turn": (a, moved(a, 0, 0, math.pi)),
        "parallel": (a, moved(a, *some)),
        "collinear": (a, moved(a, some[0], 0)),
        "nearly collinear": (a, moved(a, some[0], 0, powers(-16, -3))),
        "touching": (a, moved(a, 1, some[0])),
        "corners": (a, moved(a, 1, 1)),
        "grid": tuple(grid),
        "nested": (a, moved(a, *some / 4, 1.0) * [1, 1, 0.05, 0.05, 1]),
        "thin": (thin, moved(thin, *some / 2, some[0] * thin[:, 3] / 4)),
        "needle": (a, a * np.c_[zeros + 1, zeros + 1, powers(5, 18), powers(-18, -5), some[0]]),
        "tiny": (scaled(a, 1 / size), scaled(b, 1 / size)),
        "huge": (scaled(a, size), scaled(b, size)),
        "far off": (a + far, b + far),
        "many turns": (a + spun, b - spun),
        "a million": (a + np.array([0, 0, 0, 0, 1e6]), b),
    }
    return {
        kind: (first.astype(dtype), second.astype(dtype)) for kind, (first, second) in pairs.items()
    }


def corners_about(box, origin):
    """The corners as fractions, relative to `origin`. Only the sine and the cosine are rounded."""
    x, y, width, height = (Fraction(float(value)) for value in box[:4])
    cos, sin = Fraction(math.cos(box[4])), Fraction(math.sin(box[4]))
    x, y = x - Fraction(float(origin[0])), y - Fraction(float(origin[1]))
    sides = [(i * abs(width) / 2, j * abs(height) / 2) for i, j in SIGNS]
    return [(x + u * cos - v * sin, y + u * sin + v * cos) for u, v in sides]


def exact_iou(a, b):
    """Clips one outline by the other's edges, in rational numbers."""
    first, second = corners_about(a, a), corners_about(b, a)
    shared = first
    for (x0, y0), (x1, y1) in _edges(second):
        clipped = []
        for p, q in _edges(shared):
            at_p, at_q = ((x1 - x0) * (y - y0) - (y1 - y0) * (x - x0) for x, y in (p, q))
            if at_p >= 0:
                clipped.append(p)
            if at_p * at_q < 0:
                clipped.append(tuple(u + (v - u) * at_p / (at_p - at_q) for u, v in zip(p, q)))
        shared = clipped
    return float(_area(shared) / (_area(first) + _area(second) - _area(shared)))


def _edges(outline):
    return zip(outline, outline[1:] + outline[:1])


def _area(outline):
    return sum(x0 * y1 - x1 * y0 for (x0, y0), (x1, y1) in _edges(outline)) / Fraction(2)


def greedy_nms(iou, scores, threshold, classes=None):
    """Suppression by a matrix of all the overlaps."""
    covers = iou > iou.dtype.type(threshold)
    if classes is not None:
        covers &= classes[:, None] == classes
    kept = []
    for index in np.argsort(-scores, kind="stable"):
        if not np.isnan(scores[index]) and not covers[kept, index].any():
            kept.append(index)
    return kept


def random_rois(seed, count, shape, dtype=np.float32):
    """Boxes of `[count, 6]`, from below a pixel to beyond the map, of which some leave it."""
    rng = np.random.default_rng(seed)
    images, height, width = shape[:3]
    centres = rng.uniform(-2, [width + 2, height + 2], (count, 2))
    sides = np.exp(rng.uniform(-1.5, np.log(2 * max(height, width, 1)), (count, 2)))
    image, angle = rng.integers(images, size=count), rng.uniform(-7, 7, count)
    return np.c_[image, centres, sides, angle].astype(dtype)


def pooled_by_definition(features, rois, bins, scale=1.0, ratio=-1, aligned=True):
    """Takes every sample of every box, in float64."""
    _, height, width, channels = features.shape
    pooled = np.zeros((len(rois), *bins, channels))
    for result, (image, *box, angle) in zip(pooled, np.float64(rois)):
        x, y, *sides = np.multiply(box, scale)
        offsets = []
        for side, count in zip(sides[::-1], bins):
            length = side if aligned else max(side, 1)
            each = ratio if ratio > 0 else max(math.ceil(length / count), 0)
            offsets.append(
                (np.arange(each * count) + 0.5) / max(each * count, 1) * length - length / 2
            )
        across, along = np.meshgrid(*offsets, indexing="ij")
        if not along.size:
            continue
        at_x = x - aligned / 2 + along * math.cos(angle) - across * math.sin(angle)
        at_y = y - aligned / 2 + along * math.sin(angle) + across * math.cos(angle)
        weights = _tents(at_y, height), _tents(at_x, width)
        samples = np.einsum("ijy,ijx,yxc->ijc", *weights, features[int(image)], optimize=True)
        result[:] = samples.reshape(bins[0], -1, bins[1], along.shape[1] // bins[1], channels).mean(
            (1, 3)
        )
    return pooled


def _tents(positions, size):
    """Each pixel's weight at each position."""
    positions = positions[..., None]
    weights = np.maximum(1 - abs(np.clip(positions, 0, size - 1) - np.arange(size)), 0)
    return weights * ((positions >= -1) & (positions <= size))


def with_gradients(function, *inputs):
    """The result, and the gradients of half its squared sum."""
    inputs = [tf.convert_to_tensor(value) for value in inputs]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        result = function(*inputs)
    return [result, *tape.gradient(result, inputs, result)]


def answers_for_checksums():
    ops = tfops.ops
    for dtype in (np.float32, np.float64):
        a, b = (random_boxes(n, n, spread=60, dtype=dtype) for n in (301, 1103))
        yield "box_iou_rotated", with_gradients(ops.box_iou_rotated, a, b)
        first, second = map(np.concatenate, zip(*hard_pairs(0, dtype, 7).values()))
        yield "box_iou_rotated hard", with_gradients(ops.box_iou_rotated, first, second)
        yield "nms_rotated", [ops.nms_rotated(b, b[:, 2].round(), 0.2)]
    for dtype in (tf.float32, tf.float64, tf.float16, tf.bfloat16):
        features = tf.cast(np.random.default_rng(0).normal(size=(2, 37, 29, 151)), dtype)
        rois = random_rois(1, 40, features.shape)
        pooled = with_gradients(lambda x, r: ops.roi_align_rotated(x, r, (2, 3)), features, rois)
        yield "roi_align_rotated", pooled
