"""The C interface between an op and its host, and the layers of kernels/ that rest on it."""

import re
from pathlib import Path

import pytest
from support import COMPILERS, FIXTURES, ROOT, needs, run

KERNELS, HERE = ROOT / "kernels", Path(__file__).parent
INCLUDE = ["-I", KERNELS / "include"]


@pytest.mark.slow
@pytest.mark.parametrize("compiler", COMPILERS)
def test_the_header_is_valid_c(compiler):
    strict = ["-x", "c", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
    assert run([compiler, *strict, *INCLUDE, HERE / "c_op.c"]).stderr == ""


@pytest.mark.slow
@needs("g++")
def test_a_host_without_tensorflow_runs_ops_in_c_and_cpp(link_with_core):
    host = link_with_core(HERE / "plain_host.cc", HERE / "c_op.c", ROOT / "examples/bin_mean.cc")
    *steps, mismatch, mean = run([host, "2"]).stdout.splitlines()
    assert steps == ["create", "prepare 4", "Scale 2 4 6 8", "destroy"]
    assert (
        "compiled for version 3 of this interface, but is linked to a host for version 2"
        in mismatch
    )
    assert mean == "BinMean 1.5 3.5"

    *steps, _, mean = run([host, "3"]).stdout.splitlines()
    assert steps == ["create", "prepare 4", "destroy", "error: not 3"]
    assert '"cols % width == 0" fails for width = 3' in mean


@pytest.mark.slow
@needs("g++", "nm")
def test_an_ops_object_file_needs_nothing_of_a_host(write, tmp_path):
    source = f"""#include "{FIXTURES / "list_ops.cc"}"
        void Launch(tfops::GpuContext& ctx, Out<float, 0>) {{
          ctx.Require(true, "");
          ctx.Check(ctx.deterministic() && ctx.stream() && ctx.Scratch<float>(1).data());
        }}
        TFOPS_OP("Launch").Output("y: float[]").Gpu(Launch);"""
    options = ["-std=c++17", "-DGOOGLE_CUDA=1", "-DTFOPS_DEBUG", *INCLUDE]
    run(["g++", *options, "-c", write("a.cc", source), "-o", tmp_path / "a.o"])
    listed = run(["nm", "--undefined-only", "--demangle", tmp_path / "a.o"]).stdout
    names = {line.split(maxsplit=1)[1] for line in listed.splitlines()}
    of_the_language = r"_|std::|operator |vtable for __cxxabi|mem|str|realloc$"
    # These C functions come from the core, which knows no host either.
    assert {name for name in names if not re.match(of_the_language, name)} == {
        *("tfops_status_of_exception", "tfops_throw_status", "tfops_throw_invalid"),
        *("tfops_keep_exception", "tfops_throw_out_of_bounds", "tfops_chosen_isa"),
        *("tfops_matmul_float", "tfops_matmul_double"),
    }


def may_include(file, name):
    layer, family = file.relative_to(KERNELS).parts[:2]
    target = (file.parent / name).resolve()
    if target.is_file():
        own = {
            "ops": [f"ops/{family}", "ops/common"],
            "hosts": [f"hosts/{family}", "hosts/common", "core"],
        }
        return any(target.is_relative_to(KERNELS / folder) for folder in own.get(layer, [layer]))
    # Only a hand-written OpKernel, and the header that helps to write one, may see TensorFlow.
    if re.match(r"(tensorflow|absl|xla|tsl)/|tfops/op_kernel.h", name):
        return layer in ("hosts", "tools", "ops") or file.name == "op_kernel.h"
    return not name.startswith("..")


def test_each_layer_includes_only_what_it_may():
    includes = [
        (file, name)
        for file in KERNELS.rglob("*")
        if file.suffix in (".h", ".cc", ".inc", ".cu", ".cuh")
        for name in re.findall(r'^#include [<"](.+)[>"]', file.read_text(), re.MULTILINE)
    ]
    assert len(includes) > 100
    assert [f"{file}: {name}" for file, name in includes if not may_include(file, name)] == []
