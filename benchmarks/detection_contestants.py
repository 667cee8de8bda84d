"""One implementation of a detection op, in its native layout. A case is "op workload"."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import peers
from limit import with_limit
from turns import Tasks, serve
from workloads import ALL_WORKLOADS, CROPS, SAMPLING_RATIO, Workload, convolution_inputs

_FILTERS_TO_OIHW = (3, 2, 0, 1)


@dataclass(frozen=True)
class Case:
    op: str
    levels: list[Workload]  # The finest first. A convolution has none.

    @classmethod
    def named(cls, name: str) -> Case:
        op, _, workload_name = name.partition(" ")
        if op == "deform_conv2d":
            return cls(op, [])
        workload = ALL_WORKLOADS[workload_name]
        if op == "multilevel_roi_align":
            return cls(op, workload.pyramid())
        return cls(op, [workload.position_sensitive() if op.startswith("ps_") else workload])

    @property
    def pooled(self) -> int:
        return self.levels[0].pooled

    def is_crop(self) -> bool:
        return any(level in CROPS.values() for level in self.levels)

    def sources(self) -> list[Any]:
        """The inputs that get a gradient."""
        return [level.features() for level in self.levels] or [*convolution_inputs().values()]

    def rois(self) -> Any:
        """Sorted by image, as MultiScaleRoIAlign has them."""
        return self.levels[0].rois()[self._order()]

    def is_inside(self) -> Any:
        return self.levels[0].is_inside()[self._order()]

    def output_gradient(self, shape: Any) -> Any:
        gradient = np.random.default_rng(1).random(tuple(shape), dtype=np.float32)
        # At the border, torchvision's gradient of ps_roi_pool is not that of its values, and
        # crop_and_resize has other values.
        if self.op == "ps_roi_pool" or self.is_crop():
            gradient[~self.is_inside()] = 0
        return gradient

    def _order(self) -> Any:
        return np.argsort(self.levels[0].rois()[:, 0], kind="stable")


def tfops_function(case: Case, rois: Any = None) -> Callable[..., Any]:
    from tf_custom_ops import ops

    if case.op == "deform_conv2d":
        return lambda x, offset, w, b, mask: ops.deform_conv2d(
            x, offset, w, b, padding=1, mask=mask
        )
    scales = [level.scale for level in case.levels]
    if case.op == "multilevel_roi_align":
        return lambda *maps: ops.multilevel_roi_align(
            maps, rois, case.pooled, scales, SAMPLING_RATIO, aligned=False
        )
    ratio = [] if case.op == "ps_roi_pool" else [SAMPLING_RATIO]
    return lambda features: getattr(ops, case.op)(features, rois, case.pooled, scales[0], *ratio)


class Passes:
    """Our op on the tensors of one case."""

    def __init__(self, case: Case, threads: int) -> None:
        import tensorflow as tf

        tf.config.threading.set_intra_op_parallelism_threads(threads)
        self.sources = [tf.constant(array) for array in case.sources()]
        self.rois = [tf.constant(case.rois())] if case.levels else []
        function = tfops_function(case, *self.rois)
        self.inference = functools.partial(function, *self.sources)
        self.upstream = tf.constant(case.output_gradient(self.inference().shape))

    def gradient_to(self, watched: list[Any]) -> Callable[[], Any]:
        import tensorflow as tf

        with tf.GradientTape(persistent=True) as tape:
            tape.watch(watched)
            result = self.inference()
        return lambda: tape.gradient(result, watched, self.upstream)


def tfops(case: Case, threads: int) -> Tasks:
    from tf_custom_ops import ops

    passes = Passes(case, threads)
    sources, rois, upstream = passes.sources, passes.rois, passes.upstream
    # Only a convolution's gradient reads the forward pass's inputs again.
    tasks = {
        **with_limit("inference", passes.inference, [sources, rois]),
        **with_limit("gradient", passes.gradient_to(sources), [upstream, rois or sources]),
    }
    if case.op == "deform_conv2d":
        tasks |= _matrix_products(sources[2], upstream)
    if case.op == "roi_align":
        (level,), gradient_op = case.levels, ops.load().tf_ops_roi_align_grad
        settings = (level.scale, upstream, level.pooled, level.pooled, SAMPLING_RATIO)
        tasks["gradient op"] = lambda: gradient_op(*sources, *rois, *settings)
        tasks |= with_limit(
            "with boxes", passes.gradient_to(sources + rois), [upstream, sources, rois]
        )
    return tasks


def _matrix_products(filters: Any, upstream: Any) -> Tasks:
    """The products in a convolution and in its gradient, for samples that are already there."""
    import tensorflow as tf

    weights, outputs = (tf.reshape(x, [-1, x.shape[-1]]) for x in (filters, upstream))
    samples = tf.random.stateless_normal([len(outputs), len(weights)], [0, 0])
    return {
        "inference product": lambda: tf.matmul(samples, weights),
        "gradient product": lambda: [
            tf.matmul(outputs, weights, transpose_b=True),
            tf.matmul(samples, outputs, transpose_a=True),
        ],
    }


def crop_and_resize(case: Case, threads: int) -> Tasks:
    """Crops at RoIAlign's sample points, then averages them."""
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    (level,), rois, side = case.levels, case.rois(), case.pooled * SAMPLING_RATIO
    near, far = rois[:, [2, 1]] * level.scale - 0.5, rois[:, [4, 3]] * level.scale - 0.5
    inset, extent = (far - near) / side / 2, np.subtract(level.shape[1:3], 1, dtype=np.float32)
    boxes = np.hstack([(near + inset) / extent, (far - inset) / extent])
    inputs = [tf.constant(x) for x in (level.features(), boxes, rois[:, 0].astype(np.int32))]

    def inference() -> Any:
        samples = tf.image.crop_and_resize(*inputs, [side, side])
        return tf.nn.avg_pool2d(samples, SAMPLING_RATIO, SAMPLING_RATIO, "VALID")

    if not case.is_crop():
        return {"inference": inference}
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(inputs[0])
        result = inference()
    upstream = tf.constant(case.output_gradient(result.shape))
    return {"inference": inference, "gradient": lambda: tape.gradient(result, inputs[0], upstream)}


def _in_torch_layout(case: Case) -> list[Any]:
    if case.levels:
        return [peers.nchw(features) for features in case.sources()]
    input, offset, filters, bias, mask = case.sources()
    filters = np.ascontiguousarray(filters.transpose(_FILTERS_TO_OIHW))
    return [peers.nchw(input), peers.nchw(offset), filters, bias, peers.nchw(mask)]


def _torchvision_function(case: Case, torch: Any) -> Callable[..., Any]:
    from torchvision import ops

    if case.op == "deform_conv2d":
        return lambda *inputs: ops.deform_conv2d(*inputs[:4], padding=1, mask=inputs[4])
    rois, finest = torch.from_numpy(case.rois()), case.levels[0]
    if case.op == "multilevel_roi_align":
        names = [str(level.stride) for level in case.levels]
        pooler = ops.MultiScaleRoIAlign(names, case.pooled, SAMPLING_RATIO)
        boxes = [rois[rois[:, 0] == image, 1:] for image in range(finest.shape[0])]
        sizes = [tuple(side * finest.stride for side in finest.shape[1:3])] * len(boxes)
        return lambda *maps: pooler(dict(zip(names, maps)), boxes, sizes)
    rest = {"roi_align": [SAMPLING_RATIO, True], "ps_roi_align": [SAMPLING_RATIO]}.get(case.op, [])
    return lambda features: getattr(ops, case.op)(features, rois, case.pooled, finest.scale, *rest)


def torchvision(case: Case, threads: int) -> Tasks:
    torch = peers.import_torch(threads)
    sources = [torch.from_numpy(array).clone().requires_grad_() for array in _in_torch_layout(case)]
    function = _torchvision_function(case, torch)
    result = function(*sources)
    shape = result.permute(0, 2, 3, 1).shape
    upstream = torch.from_numpy(peers.nchw(case.output_gradient(shape))).clone()
    return {
        "inference": torch.inference_mode()(lambda: function(*sources)),
        "gradient": lambda: torch.autograd.grad(result, sources, upstream, retain_graph=True),
    }


def onnxruntime(case: Case, threads: int) -> Tasks:
    if case.op == "deform_conv2d":
        input, offset, filters, bias, mask = _in_torch_layout(case)
        inputs = {"x": input, "w": filters, "offset": offset, "b": bias, "mask": mask}
        call = peers.onnx_call("DeformConv", inputs, {"pads": [1] * 4}, threads, ["w", "b"])
        return {"inference": call}
    (features,), rois = _in_torch_layout(case), case.rois()
    inputs = {"x": features, "rois": rois[:, 1:].copy(), "images": rois[:, 0].astype(np.int64)}
    attrs = {
        "output_height": case.pooled,
        "output_width": case.pooled,
        "sampling_ratio": SAMPLING_RATIO,
        "spatial_scale": case.levels[0].scale,
        "coordinate_transformation_mode": "half_pixel",
    }
    return {"inference": peers.onnx_call("RoiAlign", inputs, attrs, threads)}


def openvino(case: Case, threads: int) -> Tasks:
    if case.op == "deform_conv2d":
        input, offset, filters, bias, mask = _in_torch_layout(case)

        def convolution(opset: Any, x: Any, offsets: Any, masks: Any) -> Any:
            ones = [[1, 1]] * 4  # The strides, both paddings and the dilations.
            node = opset.deformable_convolution(
                x, offsets, filters, *ones, mask=masks, bilinear_interpolation_pad=True
            )
            return opset.add(node, bias.reshape(1, -1, 1, 1))

        return {"inference": peers.openvino_call(convolution, [input, offset, mask], threads)}

    def align(opset: Any, *inputs: Any) -> Any:
        settings = (case.pooled, case.pooled, SAMPLING_RATIO, case.levels[0].scale)
        return opset.roi_align(*inputs, *settings, "avg", "half_pixel_for_nn")

    (features,), rois = _in_torch_layout(case), case.rois()
    arrays = [features, rois[:, 1:].copy(), rois[:, 0].astype(np.int32)]
    return {"inference": peers.openvino_call(align, arrays, threads)}


def disagreement(case: Case, peer: str, ours: Any, theirs: Any) -> str:
    if peer == "crop_and_resize":  # It gives 0 beyond the outer pixels' centres.
        if ours.shape == case.levels[0].output_shape:
            ours, theirs = ours[case.is_inside()], theirs[case.is_inside()]
    elif ours.ndim == 4:
        is_filters = ours.shape[:2] == (3, 3)
        ours = ours.transpose(_FILTERS_TO_OIHW if is_filters else (0, 3, 1, 2))
    error, size = np.abs(ours - theirs).max(), np.abs(theirs).max()
    tolerance = 1e-3 if case.is_crop() else 1e-4  # Larger coordinates are rounded more coarsely.
    return (
        "" if error <= tolerance * size else f"they differ by {error}, where the largest is {size}"
    )


if __name__ == "__main__":
    serve(
        (tfops, crop_and_resize, torchvision, onnxruntime, openvino),
        lambda setup, name, threads: setup(Case.named(name), threads),
    )
