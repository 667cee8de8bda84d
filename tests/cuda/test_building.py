"""CUDA files through the builder. They include no TensorFlow header, so each takes seconds."""

import json
import shlex
import sys

import pytest
from gpu_support import KERNEL, needs_nvcc
from support import FIXTURES, needs, returning, value_of

import tf_custom_ops as tfops
from tf_custom_ops.builder.recipe import Recipe
from tf_custom_ops.cli import main
from tf_custom_ops.inspection.elf import open_binary
from tf_custom_ops.loading.building import build_recipe
from tf_custom_ops.runtime import tf_private
from tf_custom_ops.toolchain import cuda
from tf_custom_ops.toolchain.installation import find_tensorflow

HOST = returning("Half()", "#if GOOGLE_CUDA\nint Half();\n#else\n#define Half() -1\n#endif")
QUICK = {"cuda_archs": "8.0"}


def half(value):
    return f"{KERNEL}int Half() {{ return {value}; }}\n"


def mismatch():
    return cuda.helper_mismatch(find_tensorflow(), cuda.find_toolkit())


@pytest.mark.slow
@needs_nvcc
@pytest.mark.parametrize("name", ["k.cu", "k.cu.cc"])
def test_it_is_compiled_and_linked_to_its_own_runtime(write, name, caplog):
    library = tfops.build([write("a.cc", HOST), write(name, half(5))], **QUICK)
    assert (value_of(library), caplog.messages) == (5, [])
    with open_binary(library) as binary:
        assert [symbol for symbol in binary.imports() if "cuda" in symbol.lower()] == []
        assert not binary.exports("cudaLaunchKernel")
        assert not any("cuda" in needed for needed in binary.needed())


@pytest.mark.slow
@needs_nvcc
def test_the_cache_follows_headers_of_either_pass_and_flags(write, compiler):
    text = '#ifdef __CUDA_ARCH__\n#include "device.h"\n#else\n#include "host.h"\n#endif\n'
    sources = [write("a.cc", HOST), write("k.cu", text + half("VALUE"))]
    write("host.h", "#define VALUE 1")
    write("device.h", "#define VALUE 0")

    def compiled(**options):
        library = tfops.build(sources, **{**QUICK, **options})
        return value_of(library), compiler.compiled()

    assert compiled()[0] == 1
    assert compiled() == (1, [])
    write("host.h", "#define VALUE 2")
    value, names = compiled()
    assert (value, len(names), "a.cc" in names) == (2, 1, False)
    assert compiled(nvcc_flags="--use_fast_math")[1]
    write("device.h", "#error only for the device")
    with pytest.raises(tfops.BuildError, match="only for the device"):
        compiled()


@pytest.mark.slow
@needs_nvcc
def test_no_path_or_define_reaches_a_shell(write, tmp_path, monkeypatch, empty_cache):
    odd = "a $(touch ran) `touch ran` \"q\" 'r', ; \\ é"
    sources = [write("a.cc", HOST), write(f"{odd}/{odd}.cu", '#include "v.h"\n' + half("V + W"))]
    headers = write(f"{odd}/include/v.h", "#define V sizeof(TEXT)").parent
    empty_cache.root.parent.rename(tmp_path / odd / "cache")
    monkeypatch.setenv("TFOPS_CACHE_DIR", str(tmp_path / odd / "cache"))
    monkeypatch.chdir(tmp_path / odd)
    defines = {"TEXT": '"$(touch ran), `x`"', "W": "(1, 100)"}
    assert value_of(tfops.build(sources, include_dirs=headers, defines=defines, **QUICK)) == 118
    assert list(tmp_path.rglob("ran")) == []


@pytest.mark.slow
@needs_nvcc
@needs("clang++")
def test_clang_is_a_host_compiler_too_and_the_source_may_be_utf16(write, monkeypatch):
    monkeypatch.setenv("CXX", "env clang++")
    sources = [write("a.cc", HOST), write("k.cu", half(7).replace("\n", "\r\n").encode("utf-16"))]
    assert value_of(tfops.build(sources, **QUICK)) == 7


@pytest.mark.slow
@needs_nvcc
def test_an_error_starts_at_the_users_line(write):
    text = "#include <tfops/op.h>\n\n__global__ void K(tfops::Out<float, 2> y) { y(1) = 0; }"
    source = write("k.cu", text)
    with pytest.raises(tfops.BuildError, match=rf"^{source}:3: error: .*one index for each"):
        tfops.build(source, **QUICK)


@pytest.mark.parametrize("options", [{}, {"cuda": False}])
def test_without_cuda_the_cpu_half_is_built_and_one_line_says_so(write, caplog, request, options):
    if not options:
        request.getfixturevalue("no_nvcc")
    sources = [write("a.cc", HOST), write("k.cu", "not even C++")]
    for _ in ("built", "cached"):
        caplog.clear()
        assert value_of(tfops.build(sources, **options)) == -1
        (line,) = caplog.messages
        assert "a is built for the CPU alone, without k.cu" in line
        assert ("cuda=False" if options else "nvcc is not in CUDA_HOME") in line


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["k.cu"], {}, "only CUDA sources, and nvcc is not"),
        (["a.cc", "k.cu"], {"cuda": True}, "cuda=True was given, but nvcc is not"),
        (["a.cc", "k.cu"], {"cuda": "yes"}, "cuda must be True or False"),
        (["a.cc", "k.cu"], {"cuda_archs": "volta"}, "cuda_archs has 'volta'"),
        (["a.cc", "k.cu"], {"nvcc_flags": ["-DA=$(x)"]}, "to a shell"),
        (["a.cc", "k.cu"], {"nvcc_flags": "-rdc=true"}, "not linked across files"),
    ],
)
def test_bad_requests_are_named(write, no_nvcc, names, options, message):
    with pytest.raises(tfops.BuildError, match=message):
        tfops.build([write(name, "") for name in names], **options)


@pytest.mark.slow
@needs_nvcc
def test_a_folder_falls_back_to_the_cpu_until_its_cuda_is_mended(write, tmp_path, caplog):
    write("old/a.cc", HOST)
    source = write("old/k.cu", '#include "k.h"\n' + half("VALUE"))
    write("old/k.h", "#define VALUE gone")
    for _ in ("built", "cached"):
        caplog.clear()
        assert value_of(tfops.build(tmp_path / "old", **QUICK)) == -1
        (line,) = caplog.messages
        assert f"CUDA files left out ({source}:4: error" in line
    with pytest.raises(tfops.BuildError, match="gone"):
        tfops.build(tmp_path / "old", cuda=True, **QUICK)
    write("old/k.h", "#define VALUE 3")
    assert value_of(tfops.build(tmp_path / "old", **QUICK)) == 3


@pytest.mark.slow
@needs_nvcc
@pytest.mark.parametrize("header", ["gpu_kernel_helper.h", "cuda_kernel_helper.h"])
def test_tensorflows_helpers_are_refused_with_another_cuda(write, header):
    if not mismatch():
        pytest.skip("needs an nvcc of another major version than TensorFlow's")
    write("mine.h", f'#if GOOGLE_CUDA\n#include "tensorflow/core/util/{header}"\n#endif')
    with pytest.raises(tfops.BuildError, match=r"k\.cu\.cc includes \w+_kernel_helper") as caught:
        tfops.build(write("k.cu.cc", '#include "mine.h"'), **QUICK)
    assert all(part in str(caught.value) for part in mismatch())


@pytest.mark.slow
@pytest.mark.exhaustive
@needs_nvcc
def test_tensorflows_helpers_build_with_its_own_cuda():
    if mismatch():
        pytest.skip("needs an nvcc of TensorFlow's major version")
    library = tfops.load(sorted((FIXTURES / "helper_style").iterdir()), **QUICK)
    assert library.helped_twice([1.0, 2.5]).numpy().tolist() == [2, 5]
    kernels = tf_private.registered_kernels("HelpedTwice")
    assert sorted(kernel.device_type for kernel in kernels) == ["CPU", "GPU"]


def test_nvcc_is_found_in_cuda_home_then_on_path_then_in_pips_packages(
    write, tmp_path, monkeypatch
):
    script = '#!/bin/sh\n[ "$1" = --version ] && echo "release {}, V" || echo sm_80\n'
    places = {"home": "12.1", "path": "12.2", "site/nvidia/cu13": "13.3", "old": "9.2"}
    for place, version in places.items():
        write(f"{place}/bin/nvcc", script.format(version)).chmod(0o755)
    runtime = write("site/nvidia/cu13/lib/libcudart_static.a", "")
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site")])

    def found(home, path):
        monkeypatch.setenv("CUDA_HOME", str(tmp_path / home))
        monkeypatch.setenv("PATH", str(tmp_path / path / "bin"))
        return cuda.find_toolkit()

    assert found("home", "path").version == (12, 1)
    assert found("none", "path").version == (12, 2)
    assert found("none", "none").library_dirs == [str(runtime.parent)]
    with pytest.raises(tfops.BuildError, match=r"is 9\.2, and CUDA 11\.2 or later"):
        found("old", "path")
    sys.path.clear()
    assert found("none", "none") is None


def test_a_build_without_nvcc_still_carries_the_cuda_half(write, no_nvcc):
    write("k.cuh", "")
    sources = [write("a.cc", HOST), write("k.cu", '#include "k.cuh"')]
    recipe = Recipe.of_paths(sources, {"cuda_archs": [8.6], "nvcc_flags": "-lineinfo"})
    snapshot = build_recipe(recipe).snapshot
    assert (sorted(snapshot.files), snapshot.sources) == (
        ["a.cc", "k.cu", "k.cuh"],
        ["a.cc", "k.cu"],
    )
    assert snapshot.options == {"nvcc_flags": ["-lineinfo"]}


@pytest.mark.slow
@needs_nvcc
def test_the_commands_take_cuda(write, tmp_path, capsys):
    sources = [str(write("a.cc", HOST)), str(write("k.cu", half(9)))]
    more = ["--cuda-archs", "8.0", "--nvcc-flags=-lineinfo", "--compile-commands", str(tmp_path)]
    for arguments, value in [(["--no-cuda"], -1), (more, 9)]:
        assert main(["build", *sources, *arguments]) == 0
        assert value_of(capsys.readouterr().out.strip()) == value
    entries = json.loads((tmp_path / "compile_commands.json").read_text())
    assert [entry["file"] for entry in entries] == sources

    assert main(["flags", "--cuda"]) == 0
    flags = shlex.split(capsys.readouterr().out)
    assert "-DGOOGLE_CUDA=1" in flags
    assert flags.index(f"-l:{cuda.RUNTIME}") < flags.index("-l:libtensorflow_framework.so.2")
