"""The families of built-in ops. Each is one library, which is built on the family's first use."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Family:
    """A group of built-in ops that share their code.

    Attributes:
        name: The name of its folder, in both kernels/ops and tf_custom_ops/ops.
        op_prefixes: How the names of its ops begin, after "TfOps>".
        sources: Its C++ files, relative to kernels/ops. The slowest to compile come first.
        gpu_sources: The files of its GPU kernels, which `tfops.ops.enable_gpu` builds.
    """

    name: str
    op_prefixes: tuple[str, ...]
    sources: tuple[str, ...]
    gpu_sources: tuple[str, ...] = ()

    @property
    def library_name(self) -> str:
        """Saved models store this name, so a family must never be renamed."""
        return f"builtin_{self.name}"

    def defines(self, op_name: str) -> bool:
        return op_name.startswith(tuple(f"TfOps>{prefix}" for prefix in self.op_prefixes))


FAMILIES = (
    Family(
        "roi_pool",
        op_prefixes=("RoiPool",),
        sources=("roi_pool/arithmetic.cc", "roi_pool/ops.cc"),
        gpu_sources=("roi_pool/gpu_ops.cu",),
    ),
    Family(
        "roi_align",
        op_prefixes=("RoiAlign", "MultilevelRoiAlign", "PsRoi"),
        sources=(
            "roi_align/ops.cc",
            "common/sampling.cc",
            "roi_align/gradients.cc",
            "roi_align/boxes.cc",
            "roi_align/average.cc",
        ),
        gpu_sources=("roi_align/gpu_ops.cu",),
    ),
    Family(
        "deform_conv",
        op_prefixes=("DeformConv2D",),
        sources=("deform_conv/ops.cc", "common/sampling.cc"),
    ),
    Family(
        "points",
        op_prefixes=("Neighbour", "FarthestPoint", "Voxel"),
        sources=(
            "points/searches.cc",
            "points/farthest.cc",
            "points/neighbours.cc",
            "points/voxels.cc",
        ),
    ),
    Family(
        "rotated",
        op_prefixes=("Rotated",),
        sources=(
            "rotated/align_box_grad_op.cc",
            "rotated/align_ops.cc",
            "rotated/iou_ops.cc",
            "rotated/nms_op.cc",
            "rotated/overlap.cc",
            "common/sampling.cc",
        ),
    ),
    Family(
        "sampling",
        op_prefixes=("GridSample", "AffineGrid", "Correlation"),
        sources=(
            "sampling/pixels.cc",
            "sampling/taps.cc",
            "sampling/grid_sample.cc",
            "sampling/correlation.cc",
            "sampling/affine_grid.cc",
        ),
    ),
    Family("require", op_prefixes=("Require",), sources=("require/ops.cc",)),
)

# Every family in one file. `tfops build --builtin -o` writes it, and the models that release 0.1
# saved carry it.
COMBINED_NAME = "builtin_ops"
# The families that release 0.1 had in that file. Its models and programs need none of the others.
DETECTION_FAMILIES = tuple(
    family
    for family in FAMILIES
    if family.name in ("roi_pool", "roi_align", "deform_conv", "require")
)
