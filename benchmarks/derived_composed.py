"""The workloads of derived gradients, composed of TensorFlow's ops."""

from __future__ import annotations

import tensorflow as tf


def sample(x: tf.Tensor, grid: tf.Tensor) -> tf.Tensor:
    batch, height, width, channels = x.shape
    place = (grid * [width, height] + [width - 1, height - 1]) / 2
    pixels, first = tf.reshape(x, [-1, channels]), tf.range(batch)[:, None, None] * height * width
    terms = []
    for step in ([0, 0], [1, 0], [0, 1], [1, 1]):
        corner = tf.stop_gradient(tf.floor(place)) + step
        inside = tf.clip_by_value(corner, 0.0, [width - 1.0, height - 1.0])
        wx, wy = tf.unstack(tf.where(corner == inside, 1 - abs(place - corner), 0.0), axis=-1)
        column, row = tf.unstack(tf.cast(inside, tf.int32), axis=-1)
        terms.append((wx * wy)[..., None] * tf.gather(pixels, first + row * width + column))
    return tf.add_n(terms)


def _squared_distances(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Coordinate by coordinate, which is quicker than reducing over an axis of three."""
    pairs = zip(tf.unstack(a, axis=-1), tf.unstack(b, axis=-1))
    return tf.add_n([tf.math.squared_difference(p[:, :, None], q[:, None]) for p, q in pairs])


def nearest(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    return tf.reduce_min(_squared_distances(a, b), axis=2)


def search(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    winners = tf.argmin(_squared_distances(a, b), axis=2, output_type=tf.int32)
    return tf.reduce_sum(tf.square(a - tf.gather(b, winners, batch_dims=1)), axis=2)


def soft_dtw(cost: tf.Tensor) -> tf.Tensor:
    """One step for each anti-diagonal, with the batch along the last axis."""
    batch, n, m = cost.shape
    far = 1e9
    # Shifting row i by i places makes each anti-diagonal a column.
    padded = tf.pad(tf.transpose(cost, [1, 2, 0]), [[0, 0], [0, n], [0, 0]], constant_values=far)
    skewed = tf.reshape(tf.reshape(padded, [-1, batch])[: n * (n + m - 1)], [n, -1, batch])
    diagonals = tf.transpose(skewed, [1, 0, 2])

    def shifted(values: tf.Tensor) -> tf.Tensor:
        return tf.pad(values[:-1], [[1, 0], [0, 0]], constant_values=far)

    def step(state: tuple[tf.Tensor, ...], costs: tf.Tensor) -> tuple[tf.Tensor, ...]:
        diagonal, left = state
        up = shifted(left)
        least = tf.stop_gradient(tf.minimum(tf.minimum(diagonal, left), up))
        total = tf.exp(least - diagonal) + tf.exp(least - left) + tf.exp(least - up)
        return up, costs + least - tf.math.log(total)

    start = tf.pad(tf.zeros([1, batch]), [[0, n - 1], [0, 0]], constant_values=far)
    return tf.foldl(step, diagonals, (start, tf.fill([n, batch], far)))[1][-1]
