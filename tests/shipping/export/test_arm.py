"""Libraries that were built with compiler= for Arm Linux, in its real runtimes under QEMU."""

import pickle

import numpy as np
import pytest
import tensorflow as tf
from elftools.elf.elffile import ELFFile
from support import FIXTURES, ROOT, needs, run

import tf_custom_ops as tfops

COMPILER = "aarch64-linux-gnu-g++"
ARM_PYTHON = ROOT / ".venv-arm" / "python"
# It runs a format's own runner, and shows that it is on Arm and has no TensorFlow.
PROGRAM = """
import importlib.util, pickle, platform, runpy, sys
assert platform.machine() == "aarch64" and not importlib.util.find_spec("tensorflow")
runner, question, answer = sys.argv[1:]
model, libraries, calls, refused = pickle.load(open(question, "rb"))
run = runpy.run_path(runner)["run"]
try:
    run(model, libraries, [refused])
except Exception as error:
    pickle.dump((run(model, libraries, calls), str(error)), open(answer, "wb"))
"""

pytestmark = [pytest.mark.slow, needs(COMPILER, "qemu-aarch64")]


def test_a_host_sets_the_subnormal_mode_on_arm(write, tmp_path):
    source = """
        #include <cstdio>
        #include "subnormals.h"
        using tfops::internal::ScopedSubnormalMode;

        __attribute__((noinline)) void Report() {
          volatile float tiny = 1e-40f;
          std::puts(tiny * 2 > 0 ? "kept" : "flushed");
        }
        int main() {
          {
            const ScopedSubnormalMode flushing(false);
            Report();
            const ScopedSubnormalMode keeping(true);
            Report();
          }
          Report();
        }
    """
    flags = ["-std=c++17", "-O2", "-static", "-I", ROOT / "kernels/hosts/common"]
    run([COMPILER, *flags, write("main.cc", source), "-o", tmp_path / "main"])
    assert run(["qemu-aarch64", tmp_path / "main"]).stdout.split() == ["flushed", "kept", "kept"]


def inputs(images, columns):
    rng = np.random.default_rng(images)
    features = rng.standard_normal([images, 20, 24, 16], np.float32)
    corners = np.sort(rng.uniform(0, 40, [30, 2, 2]), axis=1).reshape(30, 4)
    rois = np.column_stack([rng.integers(images, size=30), corners]).astype(np.float32)
    rows = rng.standard_normal([100 * images, columns], np.float32)
    rows[0] = 1e-40  # TensorFlow reads a subnormal number as zero.
    return {"features": features, "rois": rois, "rows": rows}


@pytest.mark.exhaustive
@pytest.mark.timeout(1200)
@pytest.mark.skipif(not ARM_PYTHON.exists(), reason="needs scripts/make_arm_python.sh")
@pytest.mark.parametrize(("format", "package"), [("onnx", "tf2onnx"), ("litert", "ai_edge_litert")])
def test_it_gives_tensorflows_bits_and_errors(format, package, bin_mean, tmp_path):
    pytest.importorskip(package)
    varied = tfops.load(FIXTURES / "varied_ops.cc")

    def model(features, rois, rows):
        means = bin_mean(rows, 2)
        return {
            "pooled": tfops.ops.roi_align(features, rois, 3, 0.5, 2),
            "means": means,
            "images": varied.without_repeats(rois[:, 0]).values,
        }

    shapes = {"features": [None, 20, 24, 16], "rois": [None, 5], "rows": [None, None]}
    calls = [inputs(1, 8), inputs(3, 600)]
    made = tfops.export(
        model,
        tmp_path / f"model.{format}",
        format,
        [tf.TensorSpec(shape, name=name) for name, shape in shapes.items()],
        library=True,
        compiler=COMPILER,
        samples=calls,
    )
    assert len(made.libraries) == 3
    for library in made.libraries:
        with open(library, "rb") as file:
            assert ELFFile(file).get_machine_arch() == "AArch64"

    *keyed, refused = [("serving_default", call) for call in [*calls, inputs(1, 7)]]
    question, answer = tmp_path / "question", tmp_path / "answer"
    question.write_bytes(
        pickle.dumps((str(made.path), [*map(str, made.libraries)], keyed, refused))
    )
    runner = ROOT / "tf_custom_ops/shipping/export" / f"to_{format}" / "runner.py"
    run([ARM_PYTHON, "-I", "-c", PROGRAM, runner, question, answer], TFOPS_ISA="")

    results, error = pickle.loads(answer.read_bytes())
    assert 'BinMean: x is [100, 7], so cols = 7, but "cols % width == 0" fails' in error
    for call, result in zip(calls, results):
        for name, expected in model(**call).items():
            np.testing.assert_array_equal(result[name], expected, strict=True)
