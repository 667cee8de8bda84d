"""Trains a small PointNet++ on shapes that it generates, and draws the points and their groups."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import Any, NamedTuple

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import keras
import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure

import tf_custom_ops as tfops

CLASSES = ("ellipsoid", "box", "tube", "cone", "torus")
POINTS, BATCH, STEPS_PER_EPOCH = 512, 16, 50


class Level(NamedTuple):
    centres: int
    radius: float
    group_size: int
    widths: tuple[int, ...]


LEVELS = (Level(96, 0.3, 16, (24, 32)), Level(24, 0.6, 16, (48, 64)))


def draw_surface(name: str, rng: np.random.Generator) -> Any:
    height, (around, across) = rng.uniform(-1, 1, POINTS), rng.uniform(0, 2 * np.pi, (2, POINTS))
    if name == "box":
        points = rng.uniform(-1, 1, (POINTS, 3))
        points[np.arange(POINTS), rng.integers(3, size=POINTS)] = np.sign(height)
        return points
    radius, z = {
        "ellipsoid": (np.sqrt(1 - height**2), height),
        "tube": (1, height),
        "cone": (np.sqrt(abs(height)), 1 - 2 * np.sqrt(abs(height))),
        "torus": (1 + 0.35 * np.cos(across), 0.35 * np.sin(across)),
    }[name]
    return np.stack([radius * np.cos(around), radius * np.sin(around), z], 1)


def draw_clouds(count: int, rng: np.random.Generator) -> tuple[Any, Any]:
    """Stretched, turned and noisy surfaces in the unit ball, with their labels."""
    labels, clouds = np.arange(count) % len(CLASSES), []
    for label in labels:
        rotation, _ = np.linalg.qr(rng.normal(size=(3, 3)))
        points = draw_surface(CLASSES[label], rng) * rng.uniform(0.7, 1, 3) @ rotation
        points /= np.linalg.norm(points, axis=1).max()
        clouds.append(points + rng.normal(0, 0.01, points.shape))
    return np.array(clouds, np.float32), labels


def sample_and_group(points: Any, level: Level) -> tuple[Any, Any]:
    """Returns centres that are spread over each cloud, and the indices of the points near each."""
    picks = tfops.ops.farthest_point_sample(points, level.centres)
    centres = tf.gather(points, picks, batch_dims=1)
    return centres, tfops.ops.ball_query(points, centres, level.radius, level.group_size).indices


class SetAbstraction(keras.layers.Layer):  # type: ignore[misc]
    """Replaces a cloud by its centres, each with features that describe its group."""

    def __init__(self, level: Level) -> None:
        super().__init__()
        self.level = level
        self.network = keras.Sequential([keras.layers.Dense(n, "relu") for n in level.widths])

    def call(self, points: Any, features: Any) -> tuple[Any, Any]:
        centres, groups = sample_and_group(points, self.level)
        offsets = (
            tf.gather(points, groups, batch_dims=1) - centres[:, :, None]
        ) / self.level.radius
        members = tf.concat([offsets, tf.gather(features, groups, batch_dims=1)], -1)
        # A ball with few points repeats its first one, which leaves the maximum as it is.
        return centres, tf.reduce_max(self.network(members), 2)


def make_model() -> Any:
    clouds = points = features = keras.Input((POINTS, 3))
    for level in LEVELS:
        points, features = SetAbstraction(level)(points, features)
    x = keras.layers.Dense(128, "relu")(keras.layers.Concatenate()([points, features]))
    x = keras.layers.Dense(64, "relu")(keras.layers.GlobalMaxPooling1D()(x))
    return keras.Model(clouds, keras.layers.Dense(len(CLASSES))(x))


def plot(clouds: Any, guesses: Any, path: Path) -> None:
    """The upper row shows the first level's centres, and the lower row some of their groups."""
    figure = Figure(figsize=(2.8 * len(clouds), 6), layout="constrained")
    columns = figure.subplots(
        2, len(clouds), subplot_kw={"projection": "3d", "computed_zorder": False}
    ).T
    all_centres, all_groups = map(np.array, sample_and_group(clouds, LEVELS[0]))
    for (upper, lower), cloud, centres, groups, guess in zip(
        columns, clouds, all_centres, all_groups, guesses
    ):
        for axes in (upper, lower):
            axes.scatter(*cloud.T, s=2, color="silver")
            axes.set(xlim=(-0.7, 0.7), ylim=(-0.7, 0.7), zlim=(-0.7, 0.7), box_aspect=(1, 1, 1))
            axes.set_axis_off()
        upper.set_title(f"Classified as {CLASSES[guess]}\n{len(centres)} sampled points")
        upper.scatter(*centres.T, s=12, color="black")
        lower.set_title("The first 8 groups")
        for number, (centre, group) in enumerate(zip(centres[:8], groups)):
            lower.scatter(*cloud[group].T, s=12, color=f"C{number}")
            lower.scatter(*centre, s=45, color="black", marker="x")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=20, help=f"of {STEPS_PER_EPOCH} steps each")
    parser.add_argument("--output", type=Path, default=Path("out/point_groups.png"))
    arguments = parser.parse_args()
    if arguments.epochs < 1:
        parser.error("--epochs must be at least 1")

    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    shapes = tf.data.Dataset.from_tensor_slices(draw_clouds(4000, rng))
    model = make_model()
    rate = keras.optimizers.schedules.CosineDecay(4e-3, arguments.epochs * STEPS_PER_EPOCH)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(rate), loss)
    report = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda epoch, logs: print(f"epoch {epoch + 1}: loss {logs['loss']:.3f}")
    )
    model.fit(
        shapes.repeat().shuffle(500).batch(BATCH, drop_remainder=True),
        epochs=arguments.epochs,
        steps_per_epoch=STEPS_PER_EPOCH,
        callbacks=[report],
        shuffle=False,  # The dataset does that.
        verbose=0,
    )

    clouds, labels = draw_clouds(300, rng)
    guesses = model.predict(clouds, verbose=0).argmax(1)
    print(f"Classified {np.count_nonzero(guesses == labels)} of {len(labels)} new shapes correctly")
    plot(clouds[: len(CLASSES)], guesses, arguments.output)
    print(f"Wrote {arguments.output}")


if __name__ == "__main__":
    try:
        main()
    except tfops.Error as error:
        raise SystemExit(str(error)) from None
