import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from support import (
    QUICK_LINKER,
    ROOT,
    TFOPS,
    code_blocks,
    needs,
    one_op,
    returning,
    run,
    run_python,
    value_of,
)

import tf_custom_ops as tfops
from tf_custom_ops.cli import main


@pytest.mark.slow
def test_build_takes_every_option(empty_cache, write, tmp_path, capsys):
    header = write("inc/n.h", "#define N 1000")
    source = write("a.cc", returning("N + A + B + C", "#include <n.h>"))
    arguments = [source, "-I", header.parent, "-DA=100", "-D", "B", "--cflags=-O1 -DC=10", "-j1"]
    arguments += ["--ldflags=-lm", "--compile-commands", tmp_path, "-o", tmp_path / "a.so", "-q"]
    assert main(["build", *map(str, arguments)]) == 0
    assert capsys.readouterr() == (f"{tmp_path / 'a.so'}\n", "")
    assert value_of(tmp_path / "a.so") == 1111
    assert "-DA=100" in json.loads((tmp_path / "compile_commands.json").read_text())[0]["arguments"]


@pytest.mark.slow
def test_errors_give_status_1_and_no_traceback(write, capsys):
    source = write("a.cc", "oops")
    assert main(["build", str(source)]) == 1
    assert capsys.readouterr().err.startswith(f"{source}:1:")
    assert main(["build"]) == 1
    assert "either sources or --builtin" in capsys.readouterr().err


def test_build_builtin_makes_the_library_that_ops_use():
    assert run([*TFOPS, "build", "--builtin"]).stdout.strip() == str(tfops.ops.load().path)


def test_flags_come_apart_or_together(capsys):
    for options in (["--cflags"], ["--ldflags"], []):
        assert main(["flags", *options]) == 0
    compiling, linking, both = map(shlex.split, capsys.readouterr().out.splitlines())
    assert "-DNDEBUG" in compiling
    assert "-l:libtensorflow_framework.so.2" in linking
    assert both == compiling + linking


def test_what_only_builds_does_not_import_tensorflow():
    code = """
        import sys, tf_custom_ops as tfops
        from tf_custom_ops.cli import build, cache, flags, migrate
        tfops.build, tfops.BuildOps, tfops.OpExtension
        print("tensorflow" in sys.modules)
    """
    assert run_python(code).stdout == "False\n"


@pytest.mark.slow
def test_building_never_imports_tensorflow(write, tmp_path):
    code = """
        import sys, tf_custom_ops as tfops
        print(tfops.build(sys.argv[1]), "tensorflow" in sys.modules)
    """
    result = run_python(code, write("a.cc", returning(2)), TFOPS_CACHE_DIR=tmp_path / "cache")
    path, imported = result.stdout.split()
    assert (value_of(path), imported) == (2, "False")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("language", "file", "commands"),
    [
        pytest.param("make", "Makefile", ["make"], marks=needs("make")),
        pytest.param(
            "cmake",
            "CMakeLists.txt",
            ["cmake .", "cmake --build ."],
            marks=[needs("cmake"), pytest.mark.exhaustive],
        ),
    ],
)
def test_the_build_files_in_the_manual_work(write, tmp_path, language, file, commands):
    write(file, code_blocks("BUILD_NOTES.md", language)[0])
    source = (ROOT / "examples/scale.cc").read_text()
    write("scale.cc", source.replace('"Scale"', f'"Scale{language.title()}"'))
    path = f"{Path(sys.executable).parent}:{Path(shutil.which(language)).parent}:/usr/bin:/bin"
    for command in commands:
        run(command.split(), cwd=tmp_path, PATH=path, LDFLAGS=" ".join(QUICK_LINKER))
    library = tfops.load_library(tmp_path / "scale.so")
    assert getattr(library, f"scale_{language}")([2.0], factor=4) == 8
    assert b"tfops_built_for_tensorflow" in library.path.read_bytes()


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_declared_op_builds_by_hand_with_the_runtimes_sources(write, tmp_path, capsys):
    for option in ("--cflags", "--sources", "--ldflags"):
        assert main(["flags", option]) == 0
    compiling, runtime, linking = map(shlex.split, capsys.readouterr().out.splitlines())
    command = ["c++", "-shared", *compiling, "-O0", write("a.cc", one_op("ByHand"))]
    run([*command, *runtime, *linking, *QUICK_LINKER, "-o", tmp_path / "whole.so"])
    assert tfops.load_library(tmp_path / "whole.so").by_hand() == 1
