"""Each cause of a failed load that the doctor knows, on a library really built that way."""

import importlib.metadata
import json
import os
import platform
import shutil

import pytest
import tensorflow as tf
from support import QUICK_LINKER, ROOT, needs, returning, run

import tf_custom_ops as tfops
from tf_custom_ops.cli import main
from tf_custom_ops.inspection.releases import release_by_symbols
from tf_custom_ops.toolchain.installation import find_tensorflow

# The lightest of TensorFlow's headers that has a function with a std::string.
USES_TENSORFLOW = """
#include "tensorflow/core/platform/host_info.h"
int size = tensorflow::port::Hostname().size();
"""
PAGE = (ROOT / "docs" / "troubleshooting.md").read_text()


@pytest.fixture
def gxx(write, tmp_path):
    def build(text, *words, name="op.so", compiler="g++"):
        source = write(f"{name}.cc", text)
        run([compiler, "-w", "-shared", "-fPIC", source, "-o", tmp_path / name, *words])
        return tmp_path / name

    return build


@pytest.fixture
def diagnose(capsys):
    """Checks that the doctor and `load_library` agree, and returns what they say."""

    def explain(path, *causes):
        assert main(["doctor", "--json", str(path)]) == 1
        report = json.loads(capsys.readouterr().out)
        assert not report["ok"]
        assert [finding["cause"] for finding in report["findings"]] == list(causes)
        with pytest.raises(tfops.LoadError) as caught:
            tfops.load_library(path)
        for finding in report["findings"]:
            assert f"`{finding['cause']}`" in PAGE
            assert finding["fix"]
            for part in (finding["message"], finding["fix"], *finding["symbols"]):
                assert part in str(caught.value)
        return str(caught.value)

    return explain


def failure_of_build(source, **options):
    with pytest.raises(tfops.BuildError) as caught:
        tfops.build(source, **options)
    return str(caught.value)


def test_a_sound_library_is_described_and_not_loaded(build_op, capsys):
    path = build_op("Examined")
    assert main(["doctor", str(path)]) == 0
    assert "Examined (CPU)" in capsys.readouterr().out
    with open("/proc/self/maps", "rb") as maps:
        assert path.name.encode() not in maps.read()


@pytest.mark.slow
def test_tensorflow_is_not_linked(gxx, diagnose):
    message = diagnose(gxx(USES_TENSORFLOW, *tf.sysconfig.get_compile_flags()), "not-linked")
    assert "is not linked to TensorFlow" in message
    assert "tsl::port::Hostname" in message
    assert "undefined symbol: _ZN" in message


@pytest.mark.slow
def test_tensorflow_is_linked_in_the_wrong_order(write, tmp_path, diagnose):
    early = ["-Wl,--as-needed", *tf.sysconfig.get_link_flags(), *tf.sysconfig.get_compile_flags()]
    path = tmp_path / "op.so"
    run(["g++", "-w", "-shared", "-fPIC", *early, write("a.cc", USES_TENSORFLOW), "-o", path])
    assert "in the wrong order" in diagnose(path, "not-linked")


@pytest.mark.slow
def test_tensorflows_second_library_is_not_linked(write):
    source = write("a.cc", returning("*TF_Version()", 'extern "C" const char* TF_Version();'))
    assert "Add -l:libtensorflow_cc.so.2" in failure_of_build(source, fixes=False)
    advised = tfops.build(
        source, fixes=False, ldflags=["-Wl,--as-needed", "-l:libtensorflow_cc.so.2"]
    )
    assert b"libtensorflow_cc.so.2\0" in advised.read_bytes()


@pytest.mark.slow
def test_the_old_string_abi(gxx, diagnose):
    old = [flag.replace("ABI=1", "ABI=0") for flag in tf.sysconfig.get_compile_flags()]
    message = diagnose(
        gxx(USES_TENSORFLOW, *old, *tf.sysconfig.get_link_flags(), *QUICK_LINKER), "string-abi"
    )
    assert "compiled with -D_GLIBCXX_USE_CXX11_ABI=0, and TensorFlow with the C++11" in message


@pytest.mark.slow
def test_the_new_string_abi(gxx, write, tmp_path, diagnose):
    """No supported TensorFlow has the old one, so another library takes its place."""
    declared = "#include <string>\nint Length(const std::string& text)"
    gxx(f"{declared} {{ return 1; }}", "-D_GLIBCXX_USE_CXX11_ABI=0", name="libold.so")
    text = returning('Length("a")', f"{declared};")
    link = [f"-L{tmp_path}", f"-Wl,-rpath,{tmp_path}", "-Wl,--no-as-needed", "-lold"]
    expected = "compiled with the C++11 string ABI, and libold.so with the old one"
    assert expected in diagnose(gxx(text, *link), "string-abi")
    assert expected in failure_of_build(write("a.cc", text), ldflags=link)


@pytest.mark.slow
def test_an_older_standard(gxx, diagnose):
    """Today's Abseil refuses C++14, so this declares what it did while it still had a choice."""
    text = """
        #include "absl/base/options.h"
        namespace absl { inline namespace ABSL_OPTION_INLINE_NAMESPACE_NAME {
        class string_view { const char* data = ""; unsigned long size = 0; };
        }}
        namespace tensorflow { enum DataType {};
        bool DataTypeFromString(absl::string_view, DataType*); }
    """
    text = returning("tensorflow::DataTypeFromString({}, nullptr)", text)
    path = gxx(text, "-std=c++14", f"-I{tf.sysconfig.get_include()}")
    assert "older C++ standard than TensorFlow's --std=c++17" in diagnose(path, "c++-standard")


def test_another_tensorflow_is_named(diagnose):
    try:
        files = importlib.metadata.files("tensorflow-addons")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("tensorflow-addons has no wheel for this Python")
    if tf.__version__.startswith("2.15"):
        pytest.skip("tensorflow-addons was built for this TensorFlow")
    (path,) = [file.locate() for file in files if file.name == "_beam_search_ops.so"]
    message = diagnose(path, "tensorflow-version")
    assert "built for TensorFlow 2.13 to 2.15" in message
    assert f"this is TensorFlow {tf.__version__}" in message


@pytest.mark.slow
def test_tensorflow_1_is_told_by_its_library(gxx, tmp_path, diagnose):
    old = gxx("", "-Wl,-soname,libtensorflow_framework.so.1", name="libtensorflow_framework.so.1")
    path = gxx("", "-Wl,--no-as-needed", old, f"-Wl,-rpath,{tmp_path}")  # So it would load.
    assert "TensorFlow 1.14 or 1.15" in diagnose(path, "tensorflow-version")


@pytest.mark.parametrize(
    ("symbol", "release"),
    [
        ("_ZN10tensorflow6Status12SlowCopyFromEPKNS0_5StateE", "2.10 or older"),
        ("_ZN10tensorflow15OpKernelContext10CtxFailureEPKciRKNS_6StatusE", "2.10 or older"),
        ("_ZN10tensorflow15OpKernelContext10CtxFailureEPKciRKN3tsl6StatusE", "2.11 or 2.12"),
        ("_ZN3tsl11StatusGroup6UpdateEv", "None"),
    ],
)
def test_a_release_is_told_by_its_status_class(symbol, release):
    assert str(release_by_symbols([symbol], find_tensorflow())).startswith(release)


@pytest.mark.slow
def test_a_stale_declaration(write):
    text = "namespace tensorflow { void SetPerThreadMaxParallelism(long long); }"
    text += "void f() { tensorflow::SetPerThreadMaxParallelism(1); }"
    assert "has these with other parameters" in failure_of_build(write("a.cc", text))


@pytest.mark.slow
def test_a_symbol_that_is_declared_but_not_exported(gxx, write, diagnose):
    """As tensorflow/core/platform/test.h declares it. That header needs GoogleTest's."""
    declared = (
        "namespace tensorflow { int Normalize(); } namespace tsl::testing { int RandomSeed(); }"
    )
    text = returning("tsl::testing::RandomSeed() + tensorflow::Normalize()", declared)
    message = diagnose(gxx(text, "-std=c++17"), "not-exported", "missing-symbol")
    assert "do not export:\n  tsl::testing::RandomSeed()\n" in message
    assert "do not export:\n  tsl::testing::RandomSeed()\n" in failure_of_build(write("a.cc", text))


@pytest.mark.slow
def test_a_missing_launcher(gxx, diagnose):
    diagnose(gxx(returning("launch_threads()", "int launch_threads();")), "missing-symbol")
    path = gxx(returning("PoolForwardLaucher(0)", "int PoolForwardLaucher(float*);"))
    assert "lacks its own CUDA code" in diagnose(path, "cuda-launcher")


@pytest.mark.slow
@needs("nvcc")
def test_a_missing_cuda_runtime(write, tmp_path, build_op, diagnose, capsys):
    kernel = write("k.cu", "__global__ void K() {}\nvoid Launch() { K<<<1, 1>>>(); }")
    run(["nvcc", "-c", "-Xcompiler", "-fPIC", kernel, "-o", tmp_path / "k.o"])
    run(["g++", "-shared", tmp_path / "k.o", "-o", tmp_path / "op.so"])
    assert "-lcudart_static" in diagnose(tmp_path / "op.so", "cuda-runtime")

    if tf.test.is_built_with_cuda():  # Then its stubs satisfy the dynamic linker.
        path = build_op("Stubbed", ldflags=[tmp_path / "k.o"])
        assert main(["doctor", str(path)]) == 1
        assert "not linked to the CUDA runtime" in capsys.readouterr().out
        with pytest.warns(UserWarning, match="not linked to the CUDA runtime"):
            tfops.load_library(path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "cause"), [("libhelper.so.3", "missing-library"), ("libcudart.so.9.0", "cuda-runtime")]
)
def test_a_missing_library(gxx, diagnose, name, cause):
    helper = gxx("int Help() { return 1; }", f"-Wl,-soname,{name}", name="helper.so")
    assert name in diagnose(gxx(returning("Help()", "int Help();"), helper), cause)


@pytest.mark.slow
def test_a_newer_system(gxx, write, tmp_path, diagnose):
    def helper(version):
        script = write("versions", f"{version} {{ global: *; }};")
        return gxx("int Help() { return 1; }", f"-Wl,--version-script={script}", name="helper.so")

    path = gxx(returning("Help()", "int Help();"), helper("HELPER_2"))
    helper("HELPER_1")
    assert "needs HELPER_2" in diagnose(path, "system-library")


@pytest.mark.slow
@needs("aarch64-linux-gnu-g++")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="builds for Arm")
def test_another_architecture(gxx, diagnose):
    path = gxx(returning(1), compiler="aarch64-linux-gnu-g++")
    assert "built for AArch64, and this machine's architecture is x86-64" in diagnose(
        path, "architecture"
    )


@pytest.mark.slow
def test_files_that_are_no_library(gxx, write, tmp_path, diagnose):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 5\n"
    assert "git lfs pull" in diagnose(write("a.so", pointer), "git-lfs-pointer")
    assert "macOS" in diagnose(write("a.so", b"\xcf\xfa\xed\xfe\x0c\0\0\x01"), "architecture")
    assert "web page" in diagnose(write("a.so", "<!DOCTYPE html>"), "not-a-library")
    assert "tfops.load" in diagnose(write("a.cc", returning(1)), "not-a-library")
    assert "an object file" in diagnose(gxx(returning(1), "-c"), "not-a-library")
    run(["objcopy", "--only-keep-debug", gxx(returning(1), "-g", name="g.so"), tmp_path / "d.so"])
    assert "only debug symbols" in diagnose(tmp_path / "d.so", "not-a-library")
    run(["ar", "rc", tmp_path / "a.a", tmp_path / "op.so"])
    assert "a static one" in diagnose(tmp_path / "a.a", "not-a-library")


def test_a_truncated_library(build_op, write, diagnose):
    whole = build_op("Damaged").read_bytes()
    for size in (0, 3, 40, 5000, len(whole) - 1):
        diagnose(write("a.so", whole[:size]), "truncated")


def test_a_path_that_cannot_be_read(tmp_path, capsys):
    os.mkfifo(tmp_path / "pipe.so")
    assert main(["doctor", str(tmp_path / "gone.so"), str(tmp_path / "pipe.so")]) == 1
    output = capsys.readouterr().out
    assert "gone.so cannot be read: No such file" in output
    assert "pipe.so is not a regular file" in output


@pytest.mark.slow
def test_a_name_that_is_taken(build_op, tmp_path, diagnose, capsys):
    assert "which TensorFlow has already registered" in diagnose(build_op("Fine Erf"), "name-taken")
    first = shutil.copy(build_op("Taken", value=1), tmp_path)
    assert main(["doctor", first, first]) == 0
    assert main(["doctor", first, str(build_op("Innocent Taken", value=2))]) == 1
    assert f"the op Taken, which {first} has already registered" in capsys.readouterr().out
