"""Fits ellipses to a picture through the derived gradient of rasterize.cc, and saves the result."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from photographs import read_photograph
from PIL import Image

import tf_custom_ops as tfops

LONGEST_SIDE = 128
STEP_SIZES = [0.5, 0.5, 0.04, 0.04, 0.04, 0.02, 0.02, 0.02, 0.02]  # For each column of the shapes.


def reference(shapes: tf.Tensor, image: tf.Tensor) -> tf.Tensor:
    """The same picture from TensorFlow's ops, with pixels as complex numbers."""
    rows, columns = np.indices(image.shape[:2])
    for shape in tf.unstack(shapes):
        x, y, log_width, log_height, angle, opacity = tf.unstack(shape[:6])
        turned = (columns + 1j * rows - tf.complex(x, y)) * tf.exp(tf.complex(0 * angle, -angle))
        u, v = tf.math.real(turned) / tf.exp(log_width), tf.math.imag(turned) / tf.exp(log_height)
        alpha = opacity * tf.sigmoid(6 * (1 - u**2 - v**2))[..., None]
        image = alpha * shape[6:] + (1 - alpha) * image
    return image


def first_shapes(picture: Any, count: int) -> Any:
    """Large ellipses at the back and small ones in front, each in the colour under its centre."""
    rng = np.random.default_rng(0)
    y, x = (rng.integers(side, size=count) for side in picture.shape[:2])
    size = np.log(max(picture.shape) / np.sqrt(9 + 4 * np.arange(count)))
    columns = [x, y, size, size - 0.3, rng.uniform(0, np.pi, count), np.full(count, 0.8)]
    return np.column_stack([*columns, picture[y, x]])


def check(rasterize: Any, picture: Any) -> None:
    shapes, background = tf.Variable(first_shapes(picture, 8)), picture.astype(np.float64)
    with tf.GradientTape(persistent=True) as tape:
        images = [draw(shapes, background) for draw in (rasterize, reference)]
        losses = [tf.reduce_mean(image**2) for image in images]
    np.testing.assert_allclose(images[0], images[1], atol=1e-6)
    gradients = [tape.gradient(loss, shapes) for loss in losses]
    np.testing.assert_allclose(gradients[0], gradients[1], atol=1e-6)
    print("The picture and its gradient match the reference.")


def fit(rasterize: Any, picture: Any, count: int, steps: int) -> Any:
    # Adam moves every variable at about the same speed, so each column gets its own scale.
    scaled = tf.Variable(first_shapes(picture, count) / STEP_SIZES, dtype=tf.float32)
    background = tf.broadcast_to(picture.mean(axis=(0, 1)), picture.shape)
    optimizer = tf.keras.optimizers.Adam(1.0)
    for step in range(steps + 1):
        with tf.GradientTape() as tape:
            image = rasterize(scaled * STEP_SIZES, background)
            loss = tf.reduce_mean((image - picture) ** 2)
        optimizer.apply_gradients([(tape.gradient(loss, scaled), scaled)])
        if step % 25 == 0 or step == steps:
            print(f"step {step}: loss {loss:.5f}")
    return image.numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, help="the default is a sample photograph")
    parser.add_argument("--shapes", type=int, default=200)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--output", type=Path, default=Path("out/ellipses.png"))
    arguments = parser.parse_args()
    if min(arguments.shapes, arguments.steps) < 0:
        parser.error("--shapes and --steps cannot be negative")

    picture = read_photograph(arguments.picture, LONGEST_SIDE)
    rasterize = tfops.load(Path(__file__).with_suffix(".cc")).rasterize
    check(rasterize, picture)
    both = np.hstack([picture, fit(rasterize, picture, arguments.shapes, arguments.steps)])
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.uint8(255 * both.clip(0, 1))).save(arguments.output)
    print(f"Saved the picture and its ellipses in {arguments.output}")


if __name__ == "__main__":
    main()
