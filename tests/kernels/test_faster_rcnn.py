"""The roi_pooling.so that scripts/compile_roi_pooling.sh builds, under bare TensorFlow."""

import shlex
import sys

import numpy as np
import pytest
import roi_reference as reference
import tensorflow as tf
from roi_reference import assert_same_bits, random_case
from support import QUICK_LINKER, ROOT, TFOPS, run

import tf_custom_ops as tfops

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faster rcnn")
    run(
        [ROOT / "scripts/compile_roi_pooling.sh"],
        cwd=folder,
        PYTHON=sys.executable,
        CXXFLAGS="-O0",
        LDFLAGS=" ".join(QUICK_LINKER),
    )
    assert [file.name for file in folder.iterdir()] == ["roi_pooling.so"]
    return folder / "roi_pooling.so"


@pytest.fixture(scope="module")
def module(path):
    tfops.ops.load()  # The two libraries must live side by side.
    return tf.load_op_library(str(path))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_argmax_and_gradient(module, dtype):
    for seed in range(25):
        features, rois, size, scale, upstream = random_case(seed, dtype)
        scale = float(np.float32(scale))  # An attribute has 32 bits.
        pooled, pixels = reference.roi_pool(features, rois, size, scale)
        channels = features.shape[3]
        argmax = np.where(pixels < 0, -1, pixels * channels + np.arange(channels)).astype(np.int32)

        outputs = module.roi_pool(features, rois, *size, scale)
        assert_same_bits(outputs.top_data, pooled)
        assert_same_bits(outputs.argmax, argmax)
        gradient = module.roi_pool_grad(
            bottom_data=features,
            bottom_rois=rois,
            argmax=argmax,
            grad=upstream,
            pooled_height=size[0],
            pooled_width=size[1],
            spatial_scale=scale,
        )
        assert_same_bits(
            gradient, reference.roi_pool_gradient(features.shape, rois, pixels, upstream)
        )


@pytest.mark.parametrize("channels", [3, 64])
def test_an_argmax_from_another_channel_is_refused(module, channels):
    features, rois = tf.ones([1, 4, 4, channels]), [[0.0, 0, 0, 3, 3]]
    pooled, argmax = module.roi_pool(features, rois, 1, 1, 1.0)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"argmax\[0, 0, 0, 0\] is 1"):
        module.roi_pool_grad(features, rois, argmax + 1, pooled, 1, 1, 1.0)


def test_load_library_takes_a_library_built_by_other_means(module, path):
    assert tfops.load_library(path).op_names == ("RoiPool", "RoiPoolGrad")


def test_a_profile_sees_a_library_that_the_toolkit_never_touched(module):
    features, rois = tf.ones([1, 32, 32, 64]), [[0.0, 0, 0, 31, 31]] * 50
    profile = tfops.profile(
        module.roi_pool, features, rois, 7, 7, 1.0, threads=[3], recommend=False
    )
    (call,) = profile.calls
    assert (call.op, call.total, call.shards[-1].limit) == ("RoiPool", 3, 3)


def test_the_c_program_infers_the_shape_and_pools(path, tmp_path):
    flags = shlex.split(run([*TFOPS, "flags", "--c-api"]).stdout)
    program, source = tmp_path / "program", ROOT / "examples/run_roi_pooling.c"
    strict = ["-std=c11", "-Wall", "-Wextra", "-Werror"]
    run(["cc", *strict, source, *flags, *QUICK_LINKER, "-o", program])
    assert run([program, path]).stdout == "inferred shape: -1 2 2 1\npooled: 9 11 25 27\n"
    missing = run([program, tmp_path / "absent.so"], check=False)
    assert missing.returncode == 1
    assert "Cannot load the library" in missing.stderr
