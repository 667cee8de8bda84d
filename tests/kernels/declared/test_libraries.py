"""The files that TFOPS_OP sources become: self-contained, debuggable, and free of each other."""

import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import tensorflow as tf
from elftools.elf.elffile import ELFFile
from forking import run_forked
from support import COMPILERS, FIXTURES, ROOT, needs, one_op, run, run_tests

import tf_custom_ops as tfops
from tf_custom_ops.toolchain import flags
from tf_custom_ops.toolchain.installation import find_tensorflow

EXAMPLE = ROOT / "examples" / "bin_mean.cc"


OUT_OF_BOUNDS = {
    "x(1, 3)": "x(1, 3) is out of bounds: x is [2, 3]",
    "x(-1, 0)": "x(-1, 0) is out of bounds",
    "x[6]": "x[6] is out of bounds",
    "x.dim(-3)": "x.dim(-3) is out of bounds",
    "x.dim(2)": "x.dim(2) is out of bounds",
    "ctx.Scratch<float>(4)(4)": "scratch(4) is out of bounds: scratch is [4]",
}


def test_debug_views_name_the_tensor_and_index():
    cases = "".join(f"if (k == {k}) y() = {access};" for k, access in enumerate(OUT_OF_BOUNDS))
    source = f"""#include <tfops/op.h>
        void Run(tfops::Context& ctx, tfops::In<float, 2> x, tfops::Out<float, 0> y, int k) {{
          y() = x(1, 2) + x[5] + x.dim(-2);
          ctx.Shard(64, 1000000, [&](int64_t start, int64_t) {{ if (!start) {{ {cases} }} }});
        }}
        TFOPS_OP("Peek").Input("x: float[2, 3]").Output("y: float[]").Attr("k: int").Cpu(Run);"""
    peek = tfops.load_inline(source, debug=True).peek
    for k, message in enumerate(OUT_OF_BOUNDS.values()):
        with pytest.raises(tf.errors.InvalidArgumentError, match=re.escape(f"Peek: {message}")):
            peek(tf.ones([2, 3]), k)


@pytest.mark.slow
@needs("gdb")
def test_gdb_finds_lines_and_variables():
    commands = ["break bin_mean.cc:12", "info scope bin_mean.cc:12"]
    arguments = [word for command in commands for word in ("-ex", command)]
    output = run(["gdb", "-nx", "-batch", *arguments, tfops.build(EXAMPLE, debug=True)]).stdout
    assert "Breakpoint 1 at" in output
    assert "Symbol sum is " in output


def test_a_library_exports_nothing_of_the_toolkit(declared):
    for path in (declared.path, tfops.build(FIXTURES / "declared_ops.cc", debug=True)):
        with open(path, "rb") as file:
            symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
            names = [symbol.name for symbol in symbols]
        assert any("OpKernel" in name for name in names)
        assert [name for name in names if re.match(r"_Z(GV|T.)?Z?NK?5tfops|__wrap", name)] == []


@pytest.mark.slow
def test_two_versions_of_the_headers_share_a_bare_process(write, tmp_path):
    for name in ("tf_custom_ops", "kernels"):
        shutil.copytree(ROOT / name, tmp_path / name)
    for name, old, new in [
        ("include/tfops/abi.h", "TFOPS_MAX_DIMS 8", "TFOPS_MAX_DIMS 5"),
        ("include/tfops/abi.h", "TFOPS_ABI_VERSION 2", "TFOPS_ABI_VERSION 3"),
        ("include/tfops/internal/views.h", "  T* data_;", "  char added_[24] = {};\n  T* data_;"),
        ("core/signature.h", "struct Signature {", "struct Signature {\n  char added[40];"),
        ("core/shapes.cc", '"fails"', '"is untrue"'),
    ]:
        text = (tmp_path / "kernels" / name).read_text()
        assert old in text
        write(f"kernels/{name}", text.replace(old, new))
    write(
        "other.cc",
        EXAMPLE.read_text().replace("BinMean", "Other").replace("/ width;", "/ -width;"),
    )
    run(
        [sys.executable, "-m", "tf_custom_ops", "build", "other.cc", "-o", "other.so"],
        cwd=tmp_path,
        CXXFLAGS="-O0",
    )

    code = """
        import ctypes, sys, tensorflow as tf
        first = tf.load_op_library(sys.argv[1])
        ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)  # Lets it capture the other's symbols.
        for op in (first.bin_mean, tf.load_op_library(sys.argv[2]).other):
            try:
                op([[1.0]], 2)
            except tf.errors.InvalidArgumentError as error:
                verb = error.message.split('" ')[1].split(" for")[0]
                print(op([[1.0, 3.0]], 2).numpy().item(), verb)
        print("tf_custom_ops" in sys.modules)
    """
    output = run_forked(code, tfops.build(EXAMPLE), tmp_path / "other.so").stdout
    assert output.splitlines() == ["2.0 fails", "-2.0 is untrue", "False"]


@pytest.mark.slow
@pytest.mark.parametrize("cxx", COMPILERS)
@pytest.mark.parametrize("defines", [[], ["-DTFOPS_DEBUG"]])
def test_the_headers_raise_no_warning(cxx, defines, write):
    holder = write(
        "a.cc",
        one_op("A", "ctx.Require(y.size(), 1);")
        + "struct Mine { tfops::In<tfops::Float16, 1> x; tfops::Context c; };",
    )
    options = ["-Wall", "-Wextra", "-Wshadow", "-Werror", "-fsyntax-only", *defines]
    result = run([cxx, *flags.compile_flags(find_tensorflow()), *options, EXAMPLE, holder])
    assert result.stderr == ""


@pytest.mark.slow
@needs("clang++")
@pytest.mark.exhaustive
def test_clang_passes_the_same_tests():
    tests = [f"kernels/declared/test_{name}.py" for name in ("values", "shapes")]
    tests.append("runtime/test_reloading.py")
    run_tests("-m", "not slow", *tests, CXX="clang++")


@pytest.mark.slow
def test_an_edit_compiles_one_file_whatever_its_options(write, monkeypatch):
    def unseen(name):
        return one_op(name, f"y() = {time.time_ns()};")

    def record(command, *args, **kwargs):
        commands.append([Path(word).name for word in map(str, command)])
        return start(command, *args, **kwargs)

    source = write("a.cc", unseen("Counted"))
    tfops.build(source)
    commands, start = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", record)
    source.write_text(unseen("Counted"))
    tfops.build(source, debug=True, defines={"N": 1}, cflags="-O3")
    tfops.build(write("b.cc", unseen("Other")))
    words = [word for command in commands for word in command]
    assert [word for word in words if word.endswith(".cc")] == ["a.cc", "b.cc"]
    assert sum(word.endswith("with_tensorflow.o") for word in words) == 2
