"""The point clouds that every implementation is timed on. Each is float32 `[clouds, points, 3]`.

Another `seed` gives other points on the same surfaces.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

_GROUND_SHARE, _WALL_SHARE = 0.5, 0.25
_WALLS, _OBSTACLES = 12, 60


def objects(seed: int = 0, clouds: int = 32, points: int = 2048) -> Any:
    """Ellipsoids, tori, boxes and tubes that fit in the unit ball, as in ModelNet."""
    layout, random = np.random.default_rng(1), np.random.default_rng([2, seed])
    shapes = [_ellipsoid, _torus, _box, _tube]
    batch = []
    for cloud in range(clouds):
        sizes = layout.uniform(0.4, 1, 3)
        rotation, _ = np.linalg.qr(layout.normal(size=(3, 3)))
        surface = shapes[cloud % len(shapes)](random, points) * sizes @ rotation
        batch.append(surface / np.linalg.norm(surface, axis=1).max())
    return np.array(batch, np.float32)


def scene(seed: int = 0, points: int = 100_000) -> Any:
    """A street in metres, as a laser scanner sees it: the points thin out with the range."""
    layout, random = np.random.default_rng(3), np.random.default_rng([4, seed])
    on_ground, on_wall = int(points * _GROUND_SHARE), int(points * _WALL_SHARE) // _WALLS
    ranges = np.exp(random.uniform(np.log(2), np.log(60), on_ground))
    angles = random.uniform(0, 2 * np.pi, on_ground)
    parts = [np.stack([ranges * np.cos(angles), ranges * np.sin(angles), 0 * ranges], 1)]

    for _ in range(_WALLS):
        corner = [layout.uniform(-45, 30), layout.choice([-1, 1]) * layout.uniform(8, 25), 0]
        sides = [layout.uniform(8, 20), 0, layout.uniform(4, 12)]
        parts.append(corner + random.uniform(size=(on_wall, 3)) * sides)

    centres = layout.uniform([-40, -8, 1], [40, 8, 1], (_OBSTACLES, 3))
    shares = 1 / (4 + np.sum(centres**2, 1))
    counts = random.multinomial(points - sum(map(len, parts)), shares / shares.sum())
    for obstacle, (centre, count) in enumerate(zip(centres, counts)):
        surface = (_box, _ellipsoid)[obstacle % 2](random, count)
        parts.append(centre + surface * layout.uniform([0.3, 0.3, 0.7], [2.2, 1, 1]))

    cloud = np.concatenate(parts) + random.normal(0, 0.01, (points, 3))
    return random.permutation(cloud).astype(np.float32)[None]


def _ellipsoid(random: Any, count: int) -> Any:
    directions = random.normal(size=(count, 3))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def _torus(random: Any, count: int) -> Any:
    around, across = random.uniform(0, 2 * np.pi, (2, count))
    radius = 1 + 0.35 * np.cos(across)
    return np.stack([radius * np.cos(around), radius * np.sin(around), 0.35 * np.sin(across)], 1)


def _box(random: Any, count: int) -> Any:
    surface = random.uniform(-1, 1, (count, 3))
    surface[np.arange(count), random.integers(3, size=count)] = random.choice([-1, 1], count)
    return surface


def _tube(random: Any, count: int) -> Any:
    around = random.uniform(0, 2 * np.pi, count)
    return np.stack([np.cos(around), np.sin(around), random.uniform(-1.5, 1.5, count)], 1)


WORKLOADS: dict[str, Callable[..., Any]] = {"objects": objects, "scene": scene}
