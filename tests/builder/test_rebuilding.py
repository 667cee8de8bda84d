"""What is compiled again, and what is not."""

import os
import shlex
from dataclasses import replace

import pytest
from support import COMPILERS, needs, returning, run, value_of

import tf_custom_ops as tfops
from tf_custom_ops.builder import inputs, plan

pytestmark = pytest.mark.slow


def test_only_changed_files_recompile(compiler, write):
    header = write("deep/two.h", "#define TWO 2")
    write("one.h", '#include "deep/two.h"')
    main = write("main.cc", returning("TWO + other()", '#include "one.h"\nint other();'))
    other = write("other.cc", "int other() { return 10; }")
    first = tfops.build([main, other])
    assert (value_of(first), compiler.compiled()) == (12, ["main.cc", "other.cc"])

    main.touch()
    assert (tfops.build([main, other]), compiler.compiled()) == (first, [])

    header.write_text("#define TWO 3")
    assert (value_of(tfops.build([main, other])), compiler.compiled()) == (13, ["main.cc"])

    other.write_text("int other() { return 20; }")
    assert (value_of(tfops.build([main, other])), compiler.compiled()) == (23, ["other.cc"])
    assert first.exists()


def test_an_edit_that_keeps_size_and_mtime_is_seen(compiler, write, monkeypatch):
    monkeypatch.setattr(inputs, "_TIMESTAMP_GRANULARITY_NS", 0)  # Trust fresh files' stat too.
    header = write("system/n.h", "#define N 1")
    source = write("a.cc", returning("N", "#include <n.h>"))
    options = {"cflags": ["-isystem", header.parent]}
    assert value_of(tfops.build(source, **options)) == 1
    before = header.stat()
    header.write_text("#define N 2")
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert value_of(tfops.build(source, **options)) == 2


def test_a_new_header_that_hides_another_is_seen(compiler, write, tmp_path):
    write("late/sub/n.h", "#define N 1")
    source = write("src/a.cc", returning("N", '#include "sub/n.h"'))
    folders = [tmp_path / "early", tmp_path / "late"]
    assert value_of(tfops.build(source, include_dirs=folders)) == 1
    write("early/sub/n.h", "#define N 2")
    assert value_of(tfops.build(source, include_dirs=folders)) == 2
    beside = write("src/sub/n.h", "#define N 3")
    assert value_of(tfops.build(source, include_dirs=folders)) == 3
    beside.unlink()
    assert value_of(tfops.build(source, include_dirs=folders)) == 2


def test_an_optional_header_that_appears_is_seen(compiler, write):
    prelude = '#if __has_include("n.h")\n#include "n.h"\n#else\n#define N 1\n#endif'
    source = write("a.cc", returning("N", prelude))
    assert value_of(tfops.build(source)) == 1
    write("n.h", "#define N 2")
    assert value_of(tfops.build(source)) == 2


@pytest.mark.parametrize("edited", ["a.cc", "n.h"])
def test_a_file_saved_during_the_compile_is_not_lost(compiler, write, tmp_path, edited):
    write("n.h", "#define N 1")
    source = write("a.cc", returning("N + 1", '#include "n.h"'))
    target, hook = shlex.quote(str(tmp_path / edited)), shlex.quote(str(compiler.after))
    compiler.after.write_text(f"sed -i s/1/5/ {target}; rm {hook}")
    assert value_of(tfops.build(source)) == 6
    assert compiler.compiled() == ["a.cc", "a.cc"]


def test_a_file_that_never_settles_is_an_error(compiler, write):
    compiler.after.write_text('echo >> "$source"')
    with pytest.raises(tfops.BuildError, match=r"a\.cc changed or vanished"):
        tfops.build(write("a.cc", returning(1)))


def test_flags_from_every_origin_apply_and_are_in_the_key(compiler, write, monkeypatch):
    source = write("a.cc", returning("N", "#ifndef N\n#define N 0\n#endif"))
    assert value_of(tfops.build(source, defines={"N": 1})) == 1
    assert value_of(tfops.build(source, cflags="-O1 -DN=2")) == 2
    monkeypatch.setenv("CXXFLAGS", "-D 'N=(1 + 2)'")
    assert value_of(tfops.build(source)) == 3
    response = write("flags.txt", "-UN -DN=4")
    assert value_of(tfops.build(source, cflags=[f"@{response}"])) == 4
    response.write_text("-UN -DN=5")
    assert value_of(tfops.build(source, cflags=[f"@{response}"])) == 5


@pytest.mark.parametrize("origin", ["cflags", "CXXFLAGS", "CXX", "-Wp"])
def test_response_files_count_at_any_depth(compiler, write, tmp_path, monkeypatch, origin):
    source = write("a.cc", returning("N + M", "#include <m.h>"))
    write("late/m.h", "#define M 10")
    inner = tmp_path / "inner flags.txt"
    outer = write("outer.txt", f'\ufeff"@{inner}"\r\n')
    options = {"cflags": [f"@{outer}"], "-Wp": [f"-Wp,@{outer}"]}.get(origin)
    if not options:
        monkeypatch.setenv(origin, f"{compiler.path} @{outer}" if origin == "CXX" else f"@{outer}")
    for number in (1, 2):
        inner.write_text(f"'-DN=({number} * 1)' -I{tmp_path}/early -I{tmp_path}/late")
        assert value_of(tfops.build(source, cflags=options)) == 10 + number
    write("early/m.h", "#define M 20")
    assert value_of(tfops.build(source, cflags=options)) == 22


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("-D_GLIBCXX_DEBUG", "contradicts TensorFlow"),
        ("@flags.txt", "includes itself"),
        ("@gone.txt", "Response file not found: gone.txt"),
        ('-DN="1', "unclosed quote"),
    ],
)
def test_a_bad_response_file_is_refused(write, monkeypatch, text, message):
    monkeypatch.chdir(write("flags.txt", text).parent)
    with pytest.raises(tfops.BuildError, match=message):
        tfops.build(write("a.cc", returning(1)), cflags="@flags.txt")


@pytest.mark.parametrize("cxx", COMPILERS)
@pytest.mark.parametrize(
    "directive",
    [r'".incbin \"" NAME "\""', r'".macro m f\n.incbin \"\\f\"\n.endm\nm " NAME'],
    ids=["named", "from an assembler macro"],
)
def test_a_file_that_the_assembler_embeds_counts(write, monkeypatch, cxx, directive):
    monkeypatch.setenv("CXX", cxx)
    prelude = f"""#define NAME "table.bin"
        asm(".section .rodata\\n.hidden table\\ntable:\\n" {directive} "\\n.text");
        extern "C" __attribute__((visibility("hidden"))) const char table[];"""
    source = write("a.cc", returning("table[0] - '0'", prelude))
    monkeypatch.chdir(source.parent)
    for number in (1, 2):
        write("table.bin", str(number))
        assert value_of(tfops.build(source)) == number


def test_an_edit_to_a_wrapper_script_counts(write, monkeypatch):
    source = write("a.cc", returning("N"))
    for number in (1, 2):
        script = write("wrapper", f'#!/bin/sh\nexec c++ -DN={number} "$@"\n')
        script.chmod(0o755)
        os.utime(script, (0, 0))
        monkeypatch.setenv("CXX", str(script))
        assert value_of(tfops.build(source)) == number


def test_relative_include_flags_follow_the_working_folder(compiler, write, monkeypatch):
    source = write("a.cc", returning("N", "#include <n.h>"))
    for number in (1, 2):
        monkeypatch.chdir(write(f"{number}/inc/n.h", f"#define N {number}").parent.parent)
        assert value_of(tfops.build(source, cflags=["-Iinc"])) == number


@needs("ar")
def test_a_changed_static_library_relinks(compiler, write, tmp_path, monkeypatch):
    source = write("a.cc", returning("helper()", "int helper();"))
    monkeypatch.setenv("LDFLAGS", shlex.join([f"-L{tmp_path}", "-lhelper"]))
    for number in (1, 2):
        write("helper.cc", f"int helper() {{ return {number}; }}")
        run(["c++", "-fPIC", "-c", "helper.cc"], cwd=tmp_path)
        run(["ar", "rcs", "libhelper.a", "helper.o"], cwd=tmp_path)
        assert value_of(tfops.build(source)) == number
    assert compiler.compiled() == ["a.cc"]


def test_another_compiler_or_tensorflow_build_recompiles(compiler, write, monkeypatch):
    source = write("a.cc", returning(1))
    tfops.build(source)
    compiler.path.write_text(compiler.path.read_text() + "# upgraded\n")
    tfops.build(source)
    other = replace(plan.find_tensorflow(), binary_digest="another build")
    monkeypatch.setattr(plan, "find_tensorflow", lambda: other)
    tfops.build(source)
    assert compiler.compiled() == ["a.cc"] * 3


@pytest.mark.parametrize("jobs", [1, 2])
def test_jobs_bounds_how_many_files_compile_at_once(compiler, write, tmp_path, jobs):
    running, counts = tmp_path / "running", tmp_path / "counts"
    running.mkdir()
    compiler.before.write_text(f"touch {running}/$$; sleep 0.5; ls {running} | wc -l >> {counts}")
    compiler.after.write_text(f"rm {running}/$$")
    tfops.build([write(f"{n}.cc", f"int f{n};") for n in range(4)], jobs=jobs)
    assert max(map(int, counts.read_text().split())) == jobs


def test_a_failed_build_keeps_the_files_that_compiled(compiler, write):
    good, bad = write("good.cc", returning(1)), write("bad.cc", "oops")
    with pytest.raises(tfops.BuildError):
        tfops.build([good, bad])
    compiler.compiled()
    bad.write_text("")
    assert (value_of(tfops.build([good, bad])), compiler.compiled()) == (1, ["bad.cc"])


def test_output_is_replaced_by_rename(compiler, write, tmp_path):
    source, output = write("a.cc", returning(1)), tmp_path / "new folder" / "a.so"
    assert tfops.build(source, output=output) == output
    with open(output, "rb") as old:
        content = output.read_bytes()
        source.write_text(returning(2))
        tfops.build(source, output=output)
        assert old.read() == content
    assert value_of(output) == 2
    assert os.listdir(output.parent) == ["a.so"]
