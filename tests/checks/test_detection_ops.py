"""The detection ops pass every check, with sanitizers."""

import numpy as np
import pytest
from checking import normal

import tf_custom_ops as tfops

pytestmark = pytest.mark.slow

ROIS = np.float32([[0, 0.2, 0.4, 3.1, 3.3], [1, 1.1, 2.3, 5.4, 4.8], [1, -4.2, 3.2, 19.7, 3.9]])
ops = tfops.ops


# Boxes that matter but get no gradient would be a warning, so those are bound.
@pytest.mark.parametrize(
    ("function", "inputs", "gradient_ops"),
    [
        (
            lambda x, corners: ops.roi_align(x, corners, (2, 3)),
            [normal(2, 5, 6, 19), ROIS[:2, None, 1:]],
            ["RoiAlignGrad", "RoiAlignBoxGrad"],
        ),
        (
            lambda *maps: ops.multilevel_roi_align(
                maps, ROIS, 2, [1, 0.5], 2, False, canonical_scale=3.5, canonical_level=1
            ),
            [normal(2, 5, 6, 3), normal(2, 3, 3, 3)],
            ["MultilevelRoiAlignGrad"],
        ),
        (
            lambda x: ops.ps_roi_pool(x, ROIS, 2) + 3 * ops.ps_roi_align(x, ROIS, 2),
            [normal(2, 5, 6, 12)],
            ["PsRoiPoolGrad", "PsRoiAlignGrad"],
        ),
        (
            lambda x, offset, filters, bias, mask: ops.deform_conv2d(
                x, offset, filters, bias, padding=1, mask=mask
            ),
            [normal(*s) for s in [(2, 7, 8, 6), (2, 8, 10, 8), (2, 1, 3, 4), (4,), (2, 8, 10, 4)]],
            ["DeformConv2DInputGrad", "DeformConv2DFilterGrad"],
        ),
    ],
    ids=["roi_align", "multilevel", "position_sensitive", "deform_conv2d"],
)
def test_every_check_passes(function, inputs, gradient_ops, impossible_checks):
    report = tfops.check(function, *inputs, sanitize=True)
    assert report.findings == []
    unproved = [result.name for result in report if result.status != "passed"]
    assert unproved == ["reference", *impossible_checks]
    for name in gradient_ops:
        assert any(f"TfOps>{name}" in covered for covered in report["sanitizers"].covered)
