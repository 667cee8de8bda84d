"""Which GPUs a library is compiled for, and what is said when they are not the machine's."""

import json
import re

import pytest
from gpu_support import KERNEL, needs_nvcc
from support import one_op

import tf_custom_ops as tfops
from tf_custom_ops.builder.recipe import Recipe
from tf_custom_ops.cli import main
from tf_custom_ops.cli.doctor.cuda import examine_cuda
from tf_custom_ops.inspection.elf import open_binary
from tf_custom_ops.inspection.fatbin import codes_in
from tf_custom_ops.loading.bundles.rebuilding import choose_or_rebuild
from tf_custom_ops.shipping.packing import write_bundle
from tf_custom_ops.shipping.wheels.building import build_extension
from tf_custom_ops.toolchain import architecture_names, architectures, cuda
from tf_custom_ops.toolchain.cuda import Toolkit, Version
from tf_custom_ops.toolchain.driver import Driver, Gpu, find_driver
from tf_custom_ops.toolchain.installation import find_tensorflow

TOOLKIT = Toolkit("nvcc", Version(12, 5), [50, 60, 61, 70, 75, 80, 86, 89, 90], [], [], "")


def codes_of(library):
    with open_binary(library) as binary:
        return codes_in(binary.content(".nv_fatbin"))


@pytest.mark.parametrize(
    "given", ["8.6 9.0a 12.0", "12.0+PTX;sm_86,sm_90a", [8.6, "90a", 120, "compute_86"]]
)
def test_the_usual_spellings(given):
    assert architecture_names.parse(given, "") == ["86", "90a", "120"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("names", "gpus", "codes"),
    [
        ([], [], ["60:[sm_60,sm_70,sm_80,sm_90,compute_60]"]),
        (["all"], [86], ["60:[sm_60,sm_70,sm_80,sm_90,compute_60]"]),
        ([], [86, 75, 86], ["75:sm_75", "86:sm_86", "86:compute_86"]),
        ([], [120], ["90:sm_90", "90:compute_90"]),
        (["90a"], [75], ["90a:sm_90a", "90:compute_90"]),
    ],
)
def test_the_choice(driver, names, gpus, codes):
    driver(12050, *gpus)
    expected = [f"-gencode=arch=compute_{code.replace(':', ',code=')}" for code in codes]
    assert architectures.gencode_flags(names, TOOLKIT) == expected


@pytest.mark.slow
def test_what_the_toolkit_cannot_serve_is_refused(driver):
    driver(12050, 37)
    with pytest.raises(tfops.BuildError, match=r"Card 0 \(sm_37\) is older"):
        architectures.gencode_flags([], TOOLKIT)
    with pytest.raises(tfops.BuildError, match="89, 90, and not for sm_100"):
        architectures.gencode_flags(["100"], TOOLKIT)


@pytest.mark.parametrize(
    ("codes", "built_with", "gpu", "words"),
    [
        (["sm_80"], (12, 9), 86, None),
        (["sm_86"], None, 80, "none of which runs"),
        (["sm_80"], None, 90, "none of which runs"),
        (["sm_100a"], None, 103, "none of which runs"),
        (["sm_80", "compute_80"], (12, 4), 90, None),
        (["sm_80", "compute_80"], (12, 5), 90, "only PTX of CUDA 12.5"),
        (["sm_90"], (13, 0), 90, "the driver stops at CUDA 12.4"),
    ],
)
def test_what_runs_where(codes, built_with, gpu, words):
    driver = Driver(Version(12, 4), [Gpu("Card", gpu)])
    reason = architectures.misfit(codes, built_with and Version(*built_with), driver)
    assert words in reason if words else reason is None


@pytest.mark.slow
def test_the_driver_is_asked_about_every_gpu(driver):
    driver(12040, 86, 90)
    assert find_driver() == Driver(Version(12, 4), [Gpu("Card 0", 86), Gpu("Card 1", 90)])


@pytest.mark.slow
@needs_nvcc
def test_a_library_holds_the_chosen_code(write, driver, monkeypatch):
    source = write("k.cu", KERNEL)
    driver(13000, 86)
    assert codes_of(tfops.build(source)) == ["sm_86", "compute_86"]
    monkeypatch.setenv("TFOPS_CUDA_ARCHS", "7.5,8.0")
    library = tfops.build(source)
    assert codes_of(library) == ["sm_75", "sm_80", "compute_80"]
    assert codes_of(tfops.build(source, nvcc_flags="-gencode=arch=compute_80,code=sm_80")) == [
        "sm_80"
    ]

    with open_binary(library) as binary:
        section = binary.content(".nv_fatbin")
    for length in range(0, len(section), 37):
        assert set(codes_in(section[:length])) <= {"sm_75", "sm_80", "compute_80"}


@pytest.mark.slow
@needs_nvcc
def test_other_gpus_get_a_warning_a_diagnosis_and_from_a_wheel_a_rebuild(
    write, tmp_path, driver, capsys
):
    sources = [write("a.cc", one_op("ForOtherGpus")), write("k.cu", KERNEL)]
    packed = build_extension("a", Recipe.of_paths(sources, {"cuda_archs": 8.6}), [])
    bundle = write_bundle(tmp_path / "bundle", packed)
    shipped = choose_or_rebuild(bundle, bundle.entries[0]).path
    driver(99000, 75)
    assert main(["doctor", "--json", str(shipped)]) == 1
    (finding,) = json.loads(capsys.readouterr().out)["findings"]
    assert finding["cause"] == "gpu-architecture"
    assert "sm_86, compute_86, none of which runs on Card 0 (sm_75)" in finding["message"]
    with pytest.warns(UserWarning, match="launches will fail"):
        assert tfops.load_library(shipped).for_other_gpus() == 1
    assert codes_of(choose_or_rebuild(bundle, bundle.entries[0]).path)[0] == "sm_75"


def examine():
    findings = {finding.name: finding for finding in examine_cuda(find_tensorflow())}
    assert all(f.status == "ok" or (f.status == "warning" and f.fix) for f in findings.values())
    return findings


@pytest.mark.slow
@needs_nvcc
def test_the_doctor_on_a_machine_that_fits(driver):
    driver(99000, 80)
    found, toolkit = examine(), cuda.find_toolkit()
    assert found["GPU code"].message == "a tiny kernel builds, to sm_80, compute_80"
    assert "Card 0 (sm_80)" in found["GPU driver"].message
    wanted = cuda.tensorflows_version(find_tensorflow())
    is_other = bool(wanted) and wanted.major != toolkit.version.major
    assert ("gpu_kernel_helper.h" in found["CUDA"].message) == is_other


@pytest.mark.slow
@needs_nvcc
@pytest.mark.parametrize(
    ("machine", "status", "chosen", "row", "words"),
    [
        ((10020, 80), 0, "", "GPU driver", "too old for|cannot use a GPU"),
        ((10020, 80), 0, "", "GPU code", "the driver stops at CUDA 10.2"),
        ((99000, 30), 0, "", "GPU code", r"\(sm_30\) is older"),
        ((99000, 75), 0, "8.0", "GPU code", "none of which runs"),
        ((99000, 80), 803, "8.0", "GPU driver", "cuInit gives error 803"),
    ],
)
def test_the_doctor_names_a_mismatch(driver, monkeypatch, machine, status, chosen, row, words):
    driver(*machine, status=status)
    monkeypatch.setenv("TFOPS_CUDA_ARCHS", chosen)
    finding = examine()[row]
    assert finding.status == "warning"
    assert re.search(words, finding.message)


@pytest.mark.slow
def test_the_doctor_on_a_gpu_with_no_toolkit(driver, no_nvcc):
    driver(99000, 80)
    found = examine()
    assert (list(found), found["CUDA"].status) == (["CUDA", "GPU driver"], "warning")
