"""No false alarm, with every check on."""

import numpy as np
import pytest
import tensorflow as tf
from checking import X, normal
from forking import run_forked
from roi_reference import roi_pool as reference_roi_pool

import tf_custom_ops as tfops
from tf_custom_ops.toolchain.package import KERNELS

pytestmark = pytest.mark.slow

ROIS = np.float32([[0, 0, 0, 3, 3], [1, 1, 2, 5, 5], [1, -4, 3.2, 20, 3.6]])


@pytest.mark.parametrize(
    "arguments",
    [
        (tf.nn.relu, np.round(X)),
        (tf.raw_ops.Softmax, X),
        (tf.matmul, X, normal(4, 5)),
        (lambda x: tf.math.top_k(x, 2), np.round(X)),
        (lambda x: tf.math.unsorted_segment_sum(x, [0, 2, 0], 3), X),
    ],
    ids=["relu", "softmax", "matmul", "top_k", "segment_sum"],
)
def test_tensorflows_own_ops_pass(arguments):
    report = tfops.check(*arguments)
    assert report.findings == []
    skipped = {r.name for r in report if r.status == "skipped"}
    assert skipped <= {"reference", "sharding", "xla", "gpu"}


def test_max_pooling_passes_though_all_is_a_tie():
    report = tfops.check(lambda x: tf.nn.max_pool2d(x, 2, 2, "VALID"), np.ones((2, 4, 4, 2), "f"))
    assert (report["gradient"].status, report["sharding"].status) == ("passed", "passed")
    # In some releases, MaxPoolGrad really does go out of bounds on a window of size 0.
    assert all(finding.check == "bad input" for finding in report.findings)


def test_roi_pool_passes_every_check_with_sanitizers(impossible_checks):
    features = np.maximum(normal(2, 6, 6, 19), 0)  # With ties, and a vector's remainder.
    report = tfops.check(
        tfops.ops.roi_pool,
        features,
        ROIS,
        output_size=2,
        reference=lambda x, rois: reference_roi_pool(x, rois, (2, 2), 1.0)[0],
        sanitize=True,
    )
    assert [result.name for result in report if result.status != "passed"] == impossible_checks
    assert "TfOps>RoiPoolGrad" in report["sanitizers"].covered[1]


def test_the_gradient_of_roi_pools_gradient_passes_too():
    library, features = tfops.ops.load(), normal(2, 6, 6, 19)
    argmax = library.tf_ops_roi_pool(features, ROIS, 1.0, 2, 2).argmax
    op = library.tf_ops_roi_pool_grad_grad
    report = tfops.check(op, features, ROIS, argmax, 1.0, 2, 2, sanitize=True)
    assert (report.findings, report["sanitizers"].status) == ([], "passed")


@pytest.mark.exhaustive
def test_the_ops_for_faster_rcnn_pass_with_sanitizers(impossible_checks):
    code = """
        import sys, numpy as np, tf_custom_ops as tfops
        from tf_custom_ops.loading.own_recipes import EXACT_FLAGS
        lib = tfops.load(sys.argv[1:], cflags=EXACT_FLAGS)  # The built-in library's objects.
        attrs = {"pooled_height": 2, "pooled_width": 3, "spatial_scale": 1.0}
        tfops.gradient(lib.roi_pool)(
            lambda op, dy, _: [lib.roi_pool_grad(*op.inputs, op.outputs[1], dy, **attrs), None]
        )
        features = np.random.default_rng(0).random((2, 6, 6, 5), np.float32)
        rois = np.float32([[0, 0, 0, 3, 3], [1, 1, 2, 5, 5]])
        report = tfops.check(lib.roi_pool, features, rois, sanitize=True, **attrs)
        print(*(result.name for result in report if result.status != "passed"))
    """
    sources = [KERNELS / "ops/roi_pool" / name for name in ("faster_rcnn_op.cc", "arithmetic.cc")]
    assert run_forked(code, *sources).stdout.split() == ["reference", *impossible_checks]
