"""One way to compute a function and its gradient. derived_speed.py races them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from derived_workloads import SOURCES, inputs_of, output_gradient
from turns import Tasks, serve


def _tasks(case: str, threads: int, find: Callable[[], Any], **options: Any) -> Tasks:
    """`find` returns the function. "gradient" is the backward pass alone."""
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(threads)
    function, inputs = find(), [*map(tf.constant, inputs_of(case))]
    with tf.GradientTape(persistent=True) as recorded:
        recorded.watch(inputs)
        y = function(*inputs)
    dy = tf.constant(output_gradient(y.shape))

    @tf.function(autograph=False, **options)
    def both(dy: tf.Tensor, *inputs: tf.Tensor) -> list[tf.Tensor]:
        y = function(*inputs)
        return [y, *map(tf.convert_to_tensor, tf.gradients(y, inputs, dy))]

    return {
        "both": lambda: both(dy, *inputs),
        "forward": lambda: function(*inputs),
        "gradient": lambda: recorded.gradient(y, inputs, dy),
    }


def _load(case: str, **options: Any) -> Any:
    import tf_custom_ops

    return getattr(tf_custom_ops.load(SOURCES[case], **options), case)


def _composed(case: str) -> Any:
    import derived_composed

    return getattr(derived_composed, case)


def tfops(case: str, threads: int) -> Tasks:
    return _tasks(case, threads, lambda: _load(case))


def underived(case: str, threads: int) -> Tasks:
    """The same source with TFOPS_TYPES, and for sampling with a hand-written gradient."""
    if case == "sample":
        return _tasks(case, threads, lambda: _load(case, defines={"BY_HAND": 1}))
    import tensorflow as tf

    import tf_custom_ops

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    text = SOURCES[case].read_text().replace("TFOPS_DIFFERENTIABLE", "TFOPS_TYPES")
    function = getattr(tf_custom_ops.load_inline(text), case)
    inputs = [*map(tf.constant, inputs_of(case))]
    return {"forward": lambda: function(*inputs)}


def graph(case: str, threads: int) -> Tasks:
    return {"both": _tasks(case, threads, lambda: _composed(case))["both"]}


def xla(case: str, threads: int) -> Tasks:
    return {"both": _tasks(case, threads, lambda: _composed(case), jit_compile=True)["both"]}


def warp(case: str, threads: int) -> Tasks:
    from derived_warp import forward_and_gradient

    return {"both": forward_and_gradient(case)}


if __name__ == "__main__":
    serve([tfops, underived, graph, xla, warp], lambda setup, case, threads: setup(case, threads))
