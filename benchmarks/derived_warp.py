"""The workloads of derived gradients as NVIDIA Warp kernels, which run on one CPU thread."""

# mypy: disable-error-code="valid-type"
# Warp reads the annotations as objects, and needs int() and float() around a loop's variables.
# ruff: noqa: UP018, RUF046

from collections.abc import Callable
from typing import Any

import warp as wp
from derived_workloads import inputs_of, output_gradient

wp.config.log_level = wp.LOG_WARNING
wp.set_module_options({"mode": "release", "optimization_level": 3, "fast_math": True})


@wp.kernel
def _sample(x: wp.array4d[float], grid: wp.array4d[float], y: wp.array4d[float]) -> None:
    n, i, j = wp.tid()
    height, width = x.shape[1], x.shape[2]
    across = (grid[n, i, j, 0] * float(width) + float(width - 1)) / 2.0
    down = (grid[n, i, j, 1] * float(height) + float(height - 1)) / 2.0
    left, top = int(wp.floor(across)), int(wp.floor(down))
    for corner in range(4):
        row, column = top + corner // 2, left + corner % 2
        if row >= 0 and row < height and column >= 0 and column < width:
            weight = (1.0 - wp.abs(across - float(column))) * (1.0 - wp.abs(down - float(row)))
            for c in range(x.shape[3]):
                y[n, i, j, c] += weight * x[n, row, column, c]


# Warp's gradient of a running minimum is wrong unless the loop is a function of its own. So this
# is its only form of `nearest` too.
@wp.func
def _winner(point: wp.vec3, b: wp.array2d[wp.vec3], n: int) -> int:
    best, winner = float(1e30), int(0)
    for j in range(b.shape[1]):
        square = wp.length_sq(point - b[n, j])
        if square < best:
            best = square
            winner = j
    return winner


@wp.func_grad(_winner)
def _no_gradient(point: wp.vec3, b: wp.array2d[wp.vec3], n: int, adj_winner: int) -> None:
    return


@wp.kernel
def _search(a: wp.array2d[wp.vec3], b: wp.array2d[wp.vec3], distance: wp.array2d[float]) -> None:
    n, i = wp.tid()
    distance[n, i] = wp.length_sq(a[n, i] - b[n, _winner(a[n, i], b, n)])


@wp.kernel
def _soft_dtw(
    cost: wp.array3d[float], table: wp.array3d[float], gamma: float, out: wp.array[float]
) -> None:
    pair = wp.tid()
    for i in range(cost.shape[1]):
        for j in range(cost.shape[2]):
            a, b, c = table[pair, i, j + 1], table[pair, i, j], table[pair, i + 1, j]
            least = wp.min(wp.min(a, b), c)
            two = wp.exp((least - a) / gamma) + wp.exp((least - b) / gamma)
            total = two + wp.exp((least - c) / gamma)
            table[pair, i + 1, j + 1] = cost[pair, i, j] + least - gamma * wp.log(total)
    out[pair] = table[pair, cost.shape[1], cost.shape[2]]


def forward_and_gradient(case: str) -> Callable[[], list[Any]]:
    """Every array is allocated once, and reused."""
    wp.set_device("cpu")
    arrays, between = inputs_of(case), []
    dtype = wp.vec3 if case in ("nearest", "search") else float
    inputs = [wp.array(array, dtype=dtype, requires_grad=True) for array in arrays]
    if case == "sample":
        kernel, units = _sample, arrays[1].shape[:3]
        shape = (*units, arrays[0].shape[3])
    elif case == "soft_dtw":
        batch, n, m = arrays[0].shape
        kernel, units, shape = _soft_dtw, (batch,), (batch,)
        between = [wp.full((batch, n + 1, m + 1), 1e9, requires_grad=True)]
        between[0].numpy()[:, 0, 0] = 0
        between.append(1.0)
    else:
        kernel, units, shape = _search, arrays[0].shape[:2], arrays[0].shape[:2]
    y, dy = wp.zeros(shape, requires_grad=True), wp.array(output_gradient(shape))

    def run() -> list[Any]:
        for array in (y, *(array.grad for array in inputs)):
            array.zero_()
        with wp.Tape() as tape:
            wp.launch(kernel, units, [*inputs, *between], [y])
        tape.backward(grads={y: dy})
        return [y.numpy(), *(array.grad.numpy() for array in inputs)]

    return run
