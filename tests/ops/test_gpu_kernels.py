"""The built-in GPU kernels: on the host inside TensorFlow, compiled, and on a GPU if any."""

import pickle
import sys

import numpy as np
import pytest
from forking import run_forked
from gpu_support import needs_gpu, needs_nvcc
from roi_reference import assert_same_bits
from support import FIXTURES, ROOT, needs, run

import tf_custom_ops as tfops
from tf_custom_ops.loading.own_recipes import EXACT_FLAGS
from tf_custom_ops.toolchain import cuda
from tf_custom_ops.toolchain.package import HEADERS

pytestmark = pytest.mark.slow

TOLERANCES = {"float64": 1e-12, "float32": 1e-5, "float16": 2e-3, "bfloat16": 2e-2, "int32": 0}
MODES = pytest.mark.parametrize("mode", ["atomic", "deterministic"])


@pytest.fixture(scope="module", params=["host", pytest.param("gpu", marks=[needs_gpu, needs_nvcc])])
def found(request, tmp_path_factory):
    output, library = tmp_path_factory.mktemp("answers") / "found", []
    if request.param == "host":
        source = FIXTURES / "gpu_kernels_on_host.cc"
        library = [tfops.build(source, cflags=[*EXACT_FLAGS, "-O0"])]
    tfops.ops.load()
    hidden = {"CUDA_VISIBLE_DEVICES": -1} if library else {}
    run_forked(ROOT / "tests/gpu_cases.py", output, *library, **hidden)
    return pickle.loads(output.read_bytes())


@MODES
def test_values_and_gradients_are_the_cpu_kernels(found, mode):
    assert len(found["cpu"]) == 74
    for case, answers in found["cpu"].items():
        assert len(found[mode][case]) == len(answers) >= 2
        for number, (actual, expected) in enumerate(zip(found[mode][case], answers)):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            tolerance = TOLERANCES[answers[0].dtype.name] * (expected.dtype.kind != "i")
            scale = np.abs(np.float64(expected)).max(initial=1, where=np.isfinite(expected))
            np.testing.assert_allclose(
                np.float64(actual), np.float64(expected), 0, tolerance * scale, True, (case, number)
            )


def test_deterministic_pooling_has_the_cpus_very_bits(found):
    def differences(mode):
        pairs = [zip(found[mode][c], found["cpu"][c]) for c in found["cpu"] if c[0] == "roi_pool"]
        return sum(a.tobytes() != b.tobytes() for pair in pairs for a, b in pair)

    # The atomics sum in another order, which shows that the switch reaches the kernels.
    assert differences("deterministic") == 0 < differences("atomic")


@MODES
@pytest.mark.parametrize("op", ["roi_pool", "roi_align"])
def test_a_bad_box_gives_nan_and_no_gradient(found, mode, op):
    (y, dx, *boxes), (good_y, good_dx, *good_boxes) = found[mode, op]
    assert np.isnan(y[1:]).all() and len(y) == 7
    assert_same_bits(y[:1], good_y)
    np.testing.assert_allclose(dx, good_dx, atol=1e-6)
    assert np.abs(dx).max() > 0.1
    if op == "roi_align":
        assert np.isnan(boxes[0][1:]).all()
        assert_same_bits(boxes[0][:1], good_boxes[0])


def test_a_bad_box_gives_nan_in_the_second_order_too(found):
    assert np.isfinite(found["picked"][0]).all() and np.isnan(found["picked"][1:]).all()


@MODES
def test_subnormal_numbers_are_treated_as_on_the_cpu(found, mode):
    assert len(found[mode, "subnormal"]) == 8
    for case, answers in found["cpu", "subnormal"].items():
        # The GPU's atomic addition of floats always flushes.
        flushed = (mode, *case) == ("atomic", "roi_pool", "float32", "grad")
        for actual, expected in zip(found[mode, "subnormal"][case], answers):
            np.testing.assert_allclose(actual, expected, 1e-5, 2.0**-126 * flushed, err_msg=case)
        if case[2] == "features":
            assert answers[0].any() == (case[0] == "roi_pool")


def test_what_the_host_can_see_is_refused(found):
    words = [
        *("must have rank 4", "[boxes, 5]", "must have rank 0", "positive and finite"),
        *("pooled_height is 0", "<= 1024", "derivative", "at most 16777216", "grad is", "grad is"),
        *("only 65535 pixels", "features_shape is [3]", "argmax is [4]", "argmax is [4]"),
    ]
    assert [word for word, message in zip(words, found["refusals"]) if word in message] == words


@needs("g++")
def test_no_box_leads_out_of_bounds(tmp_path):
    """The program that runs under compute-sanitizer, with no TensorFlow header in reach."""
    flags = [
        "-std=c++17",
        "-Wall",
        "-Wextra",
        "-Werror",
        f"-I{HEADERS}",
        "-fno-sanitize-recover=all",
    ]
    flags.append("-fsanitize=address,undefined,float-cast-overflow")
    run(["g++", *flags, ROOT / "benchmarks/gpu/check.cc", "-o", tmp_path / "check"])
    mistakes, _, _, compared, _ = run([tmp_path / "check", 20]).stdout.split()
    assert (int(mistakes), int(compared) > 1e6) == (0, True)


@needs_nvcc
def test_they_register_only_when_asked_and_stay_out_of_saved_models(tmp_path):
    code = """
        import json, sys, tensorflow as tf, tf_custom_ops as tfops
        from tf_custom_ops.runtime.tf_private import registered_kernels
        def on_gpu():
            kernels = [k for op in tfops.ops.load().op_names for k in registered_kernels(op)]
            return [k.op.partition(">")[2] for k in kernels if k.device_type == "GPU"]
        print(on_gpu())
        tfops.ops.enable_gpu()
        tfops.ops.enable_gpu()
        print(len(on_gpu()), *sorted(set(on_gpu())))
        model = tf.Module()
        model.run = tf.function(lambda: tfops.ops.roi_pool([[[[3.0]]]], [[0, 0, 0, 0, 0]], 1), [])
        tfops.save(model, sys.argv[1])
        manifest = json.load(open(sys.argv[1] + "/assets.extra/tfops/manifest.json"))
        print(model.run().numpy().item(), *(entry["name"] for entry in manifest["libraries"]))
    """
    tfops.ops.load()
    result = run_forked(code, tmp_path / "model", TFOPS_CUDA_ARCHS="8.0")
    assert result.stdout.splitlines() == [
        "[]",
        "36 RoiAlign RoiAlignBoxGrad RoiAlignGrad RoiPool RoiPoolGrad RoiPoolGradGrad",
        "3.0 builtin_roi_pool",
    ]
    assert "warning" not in result.stderr.lower().replace("warning: all log messages", "")


def test_without_nvcc_asking_for_them_is_an_error(monkeypatch):
    monkeypatch.setattr(cuda, "_places", lambda: [])
    with pytest.raises(tfops.BuildError, match="nvcc is not in CUDA_HOME"):
        tfops.ops.enable_gpu()


@pytest.mark.exhaustive
@needs_nvcc
def test_the_command_for_a_gpu_builds_and_fails_without_one():
    command = [sys.executable, "-S", ROOT / "benchmarks/gpu_kernels.py", "--arch", "sm_80"]
    result = run(command, check=False, CUDA_VISIBLE_DEVICES=-1)
    assert "CUDA reports cudaError" in result.stdout
    assert (result.returncode, result.stderr) == (1, "The check failed\n")
