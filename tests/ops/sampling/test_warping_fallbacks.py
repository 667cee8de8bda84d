"""The warping ops' fallbacks have the kernels' values and refusals, in all three runtimes."""

import numpy as np
import pytest
import tensorflow as tf
from fallback_cases import RUNTIMES, assert_fails_in, assert_same, traced
from warping_cases import SETTINGS, label, random_call, stored_theta

from tf_custom_ops.ops.common import fallback_for
from tf_custom_ops.ops.sampling.library import LIBRARY

NAMES = ("mode", "padding_mode", "align_corners", "is_flow", "derivative")
NODES = [
    *SETTINGS,
    (2, "bilinear", "reflection", False, True),
    (3, "nearest", "border", False, True),
    (2, "bicubic", "border", False, False, [1, 0, 0]),
    (3, "bilinear", "reflection", True, False, [1, 0, 1]),
]
# Converting takes seconds, so by default each runtime gets only some of the nodes.
STEPS = {"tensorflow": 4, "onnx": 29, "litert": 31}
CASES = [
    pytest.param(
        node, runtime, id=label(*node, runtime), marks=[pytest.mark.exhaustive] * bool(i % step)
    )
    for i, node in enumerate(NODES)
    for runtime, step in STEPS.items()
]


def inputs_of(seed, axes, is_flow):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 9, axes)
    input, grid, _ = random_call(seed, sizes, 60, 3, reach=4)
    if is_flow:
        grid = rng.normal(0, 9, (2, *sizes, axes))
    if seed % 2:
        grid = np.round(grid * 4) / 4
        input.flat[::13], input.flat[5::17] = np.nan, np.inf
        grid.flat[::11] = rng.choice(
            [np.nan, np.inf, -np.inf, 3e38, -(2**23) - 1], len(grid.flat[::11])
        )
    return {"input": np.float32(input[: seed % 3]), "grid": np.float32(grid[: seed % 3])}


@pytest.mark.parametrize(("node", "runtime"), CASES)
def test_sampling_as_shapes_change(node, runtime, tmp_path):
    axes, attrs = node[0], dict(zip(NAMES, node[1:]))
    specs = {name: tf.TensorSpec([None] * (axes + 2), name=name) for name in ("input", "grid")}
    graph = traced(lambda inputs: {"y": fallback_for("TfOps>GridSample")(**inputs, **attrs)}, specs)
    run = RUNTIMES[runtime](graph, tmp_path)
    for seed in range(9):
        inputs = inputs_of(seed, axes, attrs.get("is_flow"))
        assert_same(
            run(inputs), {"y": LIBRARY.load().tf_ops_grid_sample(**inputs, **attrs).numpy()}
        )
    assert_fails_in(runtime, run, inputs | {"grid": inputs["grid"][:1]}, "the images of the input")


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("axes", [2, pytest.param(3, marks=pytest.mark.exhaustive)])
def test_affine_grids_as_shapes_change(axes, runtime, tmp_path):
    specs = {
        "theta": tf.TensorSpec([None] * 3, name="theta"),
        "size": tf.TensorSpec([axes], tf.int32, "size"),
    }
    kernel = getattr(LIBRARY.load(), f"tf_ops_affine_grid{axes}d")

    def both(function, inputs):
        return {
            f"y{aligned}": function(**inputs, align_corners=aligned) for aligned in (False, True)
        }

    fallback = fallback_for(f"TfOps>AffineGrid{axes}D")
    run = RUNTIMES[runtime](traced(lambda inputs: both(fallback, inputs), specs), tmp_path)
    for size in np.int32([(4, 3, 5), (1, 1, 2), (2, 0, 3)])[:, -axes:]:
        inputs = {"theta": np.float32(stored_theta(size)), "size": size}
        assert_same(run(inputs), tf.nest.map_structure(np.array, both(kernel, inputs)))
    assert_fails_in(runtime, run, inputs | {"size": -1 - size}, "must not be negative")
