"""The arithmetic alone, built with no TensorFlow header in reach."""

from pathlib import Path

import pytest
from roi_reference import instruction_sets
from support import ROOT, needs, run

from tf_custom_ops.loading.own_recipes import EXACT_FLAGS

pytestmark = [pytest.mark.slow, needs("g++")]

SOURCES = [
    Path(__file__).with_name("arithmetic_check.cc"),
    ROOT / "kernels/ops/roi_pool/arithmetic.cc",
]
FLAGS = ["-std=c++17", "-Wall", "-Wextra", "-Werror"]
FLAGS += ["-I", ROOT / "kernels/include", "-iquote", ROOT / "kernels/ops/roi_pool"]


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    program = tmp_path_factory.mktemp("arithmetic") / "check"
    sanitizers = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    run(["g++", *FLAGS, "-O0", *sanitizers, *SOURCES, "-o", program])
    return {isa: run([program], TFOPS_ISA=isa).stdout.split() for isa in instruction_sets()}


def test_every_instruction_set_is_clean_under_sanitizers_and_agrees(sanitized):
    assert [name for name, _ in sanitized.values()][1:] == instruction_sets()[1:]
    assert len({checksum for _, checksum in sanitized.values()}) == 1


@needs("aarch64-linux-gnu-g++", "qemu-aarch64")
def test_neon_agrees(sanitized, tmp_path):
    run(["aarch64-linux-gnu-g++", *FLAGS, "-O2", "-static", *SOURCES, "-o", tmp_path / "check"])
    output = run(["qemu-aarch64", tmp_path / "check"], TFOPS_ISA="").stdout
    assert output.split() == ["neon", sanitized["baseline"][1]]


@needs("aarch64-linux-gnu-g++", "qemu-aarch64")
def test_sampling_gives_the_same_bits_on_neon(tmp_path):
    sources = [
        Path(__file__).with_name("sampling_check.cc"),
        ROOT / "kernels/ops/common/sampling.cc",
    ]
    flags = [*FLAGS[:-1], sources[1].parent, *EXACT_FLAGS, "-static", *sources]
    run(["g++", *flags, "-O0", "-o", tmp_path / "here"])
    run(["aarch64-linux-gnu-g++", *flags, "-O2", "-o", tmp_path / "arm"])
    expected = run(["qemu-aarch64", tmp_path / "arm"], TFOPS_ISA="").stdout
    assert int(expected, 16) != 0
    for isa in instruction_sets():
        assert run([tmp_path / "here"], TFOPS_ISA=isa).stdout == expected
