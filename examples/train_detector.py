"""Trains a small two-stage detector on shapes that it draws, and plots the loss and detections."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import keras
import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import tf_custom_ops as tfops

SIDE, STRIDE, CHANNELS = 64, 4, 32
CLASSES = ("background", "box", "disc", "triangle")
MOST_SHAPES, PROPOSALS, BATCH, STEPS_PER_EPOCH = 3, 6, 16, 50


def draw_scenes(count: int, rng: np.random.Generator) -> tuple[Any, dict[str, Any]]:
    """Images, with their shapes' boxes and labels. Label 0 marks a place that is not used."""
    images = rng.normal(0.15, 0.06, (count, SIDE, SIDE, 3)).astype(np.float32)
    boxes = np.zeros((count, MOST_SHAPES, 4), np.float32)
    labels = np.zeros((count, MOST_SHAPES), np.int32)
    y, x = np.mgrid[:SIDE, :SIDE] + 0.5
    for scene, place in np.ndindex(count, MOST_SHAPES):
        size = rng.uniform(11, 26) * rng.uniform(0.85, 1.15, 2)
        near = rng.uniform(0, SIDE - size)
        if ((near < boxes[scene, :, 2:]) & (near + size > boxes[scene, :, :2])).all(1).any():
            continue  # It would cover another.
        u, v = 2 * (x - near[0]) / size[0] - 1, 2 * (y - near[1]) / size[1] - 1
        masks = [np.maximum(abs(u), abs(v)) < 1, u**2 + v**2 < 1, (v < 1) & (2 * abs(u) < v + 1)]
        boxes[scene, place], labels[scene, place] = [*near, *(near + size)], rng.integers(1, 4)
        images[scene][masks[labels[scene, place] - 1]] = rng.uniform(0.4, 1, 3)
    return images, {"boxes": boxes, "labels": labels}


def make_backbone() -> Any:
    """From images to two levels of features, and at each fine pixel a score and a box."""

    def conv(channels: int, size: int = 3, **options: Any) -> Any:
        return keras.layers.Conv2D(channels, size, padding="same", **options)

    images = keras.Input((SIDE, SIDE, 3))
    x = conv(CHANNELS // 2, strides=2, activation="relu")(images)
    x = conv(CHANNELS, strides=2, activation="relu")(x)
    offset = conv(18, kernel_initializer="zeros")(x)
    modulation = conv(9, kernel_initializer="zeros", activation="sigmoid")(x)
    deformable = tfops.layers.DeformConv2D(CHANNELS, 3, padding="same", activation="relu")
    fine = deformable(x, offset, modulation)
    coarse = conv(CHANNELS, strides=2, activation="relu")(fine)
    both = keras.layers.Add()([fine, keras.layers.UpSampling2D()(coarse)])
    dense = keras.layers.Reshape((-1, 5))(conv(5, 1)(conv(CHANNELS, activation="relu")(both)))
    return keras.Model(images, [fine, coarse, dense])


def make_head() -> Any:
    """From features and boxes to each box's class scores, and corrections of its corners."""
    levels = [keras.Input((None, None, CHANNELS), name=name) for name in ("fine", "coarse")]
    boxes = keras.Input((None, 4), name="boxes")
    pooled = tfops.layers.MultilevelRoiAlign(
        5, [1 / STRIDE, 1 / (2 * STRIDE)], sampling_ratio=2, canonical_scale=22, canonical_level=3
    )(levels, boxes)
    x = keras.layers.Dense(96, activation="relu")(keras.layers.Reshape((-1, 25 * CHANNELS))(pooled))
    outputs = [keras.layers.Dense(len(CLASSES))(x), keras.layers.Dense(4)(x)]
    return keras.Model([*levels, boxes], outputs)


def sides(boxes: Any) -> Any:
    """Width, height, width, height."""
    return tf.tile(boxes[..., 2:] - boxes[..., :2], [1, 1, 2])


def best_match(boxes: Any, truth: dict[str, Any]) -> tuple[Any, Any, Any]:
    """For each box, the true one that it overlaps most: their IoU, its corners and its label."""
    a, b = boxes[:, :, None], truth["boxes"][:, None]
    extent = tf.nn.relu(tf.minimum(a[..., 2:], b[..., 2:]) - tf.maximum(a[..., :2], b[..., :2]))
    shared = tf.reduce_prod(extent, -1)
    areas = [tf.reduce_prod(box[..., 2:] - box[..., :2], -1) for box in (a, b)]
    iou = shared / (areas[0] + areas[1] - shared)
    best = tf.argmax(iou, -1)
    corners, labels = (tf.gather(truth[key], best, batch_dims=1) for key in ("boxes", "labels"))
    return tf.reduce_max(iou, -1), corners, labels


def mean_where(mask: Any, values: Any) -> Any:
    weights = tf.cast(mask, values.dtype)
    return tf.reduce_sum(weights * values) / tf.maximum(tf.reduce_sum(weights), 1)


class Detector(keras.Model):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.backbone, self.head = make_backbone(), make_head()
        y, x = (np.mgrid[:SIDE:STRIDE, :SIDE:STRIDE] + STRIDE / 2).reshape(2, 1, -1)
        self.centres = np.stack([x, y], -1).astype(np.float32)

    def call(self, images: Any) -> dict[str, Any]:
        *levels, dense = self.backbone(images)
        scores, reach = dense[..., 0], 1 + 12 * tf.nn.softplus(dense[..., 1:])
        guesses = tf.concat([self.centres - reach[..., :2], self.centres + reach[..., 2:]], -1)

        # The first stage proposes the boxes at the highest peaks of its scores.
        grid = tf.reshape(scores, [-1, SIDE // STRIDE, SIDE // STRIDE, 1])
        peaks = tf.where(grid == tf.nn.max_pool2d(grid, 3, 1, "SAME"), grid, -1e9)
        best = tf.math.top_k(tf.reshape(peaks, tf.shape(scores)), PROPOSALS).indices
        proposals = tf.stop_gradient(tf.gather(guesses, best, batch_dims=1))

        logits, corrections = self.head([*levels, proposals])
        boxes = proposals + 0.1 * corrections * sides(proposals)
        return {
            "scores": scores,
            "guesses": guesses,
            "proposals": proposals,
            "logits": logits,
            "boxes": boxes,
        }

    def compute_loss(self, x: Any, y: Any, y_pred: Any, *_: Any, **__: Any) -> Any:
        # A pixel near a shape's centre should score high, and guess its box.
        middles = (y["boxes"][..., :2] + y["boxes"][..., 2:]) / 2
        squares = tf.reduce_sum((self.centres[:, :, None] - middles[:, None]) ** 2, -1)
        nearness = tf.exp(-squares / 18) * tf.cast(y["labels"][:, None] > 0, tf.float32)
        heat = tf.reduce_max(nearness, -1)
        nearest = tf.gather(y["boxes"], tf.argmax(nearness, -1), batch_dims=1)
        first = 10 * tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(heat, y_pred["scores"]))
        first += mean_where(heat > 0.3, tf.reduce_mean(abs(y_pred["guesses"] - nearest), -1)) / 4

        iou, corners, labels = best_match(y_pred["proposals"], y)
        labels = tf.where(iou > 0.5, labels, 0)
        errors = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, y_pred["logits"])
        misplaced = tf.reduce_mean(abs(y_pred["boxes"] - corners), -1)
        return first + tf.reduce_mean(errors) + mean_where(iou > 0.5, misplaced) / 4


def detect(model: Any, images: Any) -> list[list[tuple[Any, int]]]:
    """For each image, its boxes with their labels."""
    found = model(images)
    detections = []
    for boxes, chances in zip(found["boxes"].numpy(), tf.nn.softmax(found["logits"]).numpy()):
        kept = tf.image.non_max_suppression(boxes, chances[:, 1:].max(1), PROPOSALS, 0.3, 0.5)
        detections.append([(boxes[i], int(chances[i].argmax())) for i in kept.numpy()])
    return detections


def count_correct(detections: list[list[tuple[Any, int]]], truth: dict[str, Any]) -> int:
    correct = set()
    for scene, found in enumerate(detections):
        its_truth = {key: value[scene : scene + 1] for key, value in truth.items()}
        for box, label in found:
            iou, corners, true_label = best_match(box[None, None], its_truth)
            if iou > 0.5 and true_label == label:
                correct.add((scene, *corners.numpy().ravel()))
    return len(correct)


def plot(losses: list[float], images: Any, detections: list[Any], path: Path) -> None:
    figure = Figure(figsize=(13, 4.6), layout="constrained")
    grid = figure.add_gridspec(1, 3)
    left, right = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1:])
    curve = left.subplots()
    curve.plot(STEPS_PER_EPOCH * np.arange(1, len(losses) + 1), losses, marker=".")
    curve.set(xlabel="step", ylabel="loss", ylim=(0, None), title="Training")
    right.suptitle("Detections in new images")
    for axes, image, found in zip(right.subplots(2, 4).flat, images, detections):
        axes.imshow(image.clip(0, 1), extent=(0, SIDE, SIDE, 0))
        axes.set_axis_off()
        for (x1, y1, x2, y2), label in found:
            axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, color="white"))
            axes.text(x1, y1, CLASSES[label], size=8, bbox={"color": "white", "pad": 1})
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def export_head(model: Any, images: Any, folder: Path) -> None:
    """Writes the head for three runtimes, and real inputs and outputs to try it with."""
    fine, coarse, _ = model.backbone(images)
    inputs = {"fine": fine, "coarse": coarse, "boxes": model(images)["proposals"]}
    for format, name in {
        "onnx": "head.onnx",
        "litert": "head.tflite",
        "tensorflow": "head",
    }.items():
        print(tfops.export(model.head, folder / name, format, samples=[inputs]), end="\n\n")
    logits, corrections = model.head([*inputs.values()])
    np.savez(folder / "inputs.npz", **inputs)
    np.savez(folder / "outputs.npz", output_0=logits, output_1=corrections)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=24, help=f"of {STEPS_PER_EPOCH} steps each")
    parser.add_argument("--output", type=Path, default=Path("out/detections.png"))
    parser.add_argument("--export", type=Path, metavar="FOLDER", help="export the trained head")
    arguments = parser.parse_args()
    if arguments.epochs < 1:
        parser.error("--epochs must be at least 1")

    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    scenes = tf.data.Dataset.from_tensor_slices(draw_scenes(2000, rng))
    model = Detector()
    rate = keras.optimizers.schedules.CosineDecay(4e-3, arguments.epochs * STEPS_PER_EPOCH)
    model.compile(keras.optimizers.Adam(rate))
    report = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda epoch, logs: print(f"epoch {epoch + 1}: loss {logs['loss']:.3f}")
    )
    history = model.fit(
        scenes.repeat().shuffle(500).batch(BATCH, drop_remainder=True),
        epochs=arguments.epochs,
        steps_per_epoch=STEPS_PER_EPOCH,
        callbacks=[report],
        shuffle=False,  # The dataset does that.
        verbose=0,
    )

    images, truth = draw_scenes(100, rng)
    detections = detect(model, images)
    print(
        f"Found {count_correct(detections, truth)} of {np.count_nonzero(truth['labels'])} shapes "
        f"in 100 new images, with {sum(map(len, detections))} detections"
    )
    plot(history.history["loss"], images, detections, arguments.output)
    print(f"Wrote {arguments.output}")
    if arguments.export:
        export_head(model, images[:4], arguments.export)


if __name__ == "__main__":
    try:
        main()
    except tfops.Error as error:
        raise SystemExit(str(error)) from None
